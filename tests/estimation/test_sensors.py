import jax
import numpy as np
import pytest
from oracles import assert_close
from scipy import integrate, signal, stats

import gaussjax as gj

READINGS, SENSORS = np.array([1.1, 1.9, 2.9, 4.1]), np.array([0, 0, 1, 1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_two_sensors_that_disagree_give_two_modes(dtype):
    fusion = gj.fuse_sensors(READINGS.astype(dtype), SENSORS)
    assert_close(
        (fusion.estimate, 1 / fusion.precisions), (1.5788, np.array([0.1662, 4.0509])), 0, 5e-5
    )
    assert_close(fusion.mean, 2.300, 0, 5e-4)
    if dtype == "float64":
        grid = np.arange(0, 5, 1e-4)
        modes = grid[signal.find_peaks(fusion.log_prob(grid))[0]]
        assert_close(modes, np.array([1.5788, 3.2824]), 0, 5e-5)


def test_the_interval_holds_its_mass():
    fusion = gj.fuse_sensors(READINGS, SENSORS)
    lower, upper = fusion.interval(0.9)
    tails = [
        integrate.quad(lambda at: np.exp(fusion.log_prob(at)), *ends)[0]
        for ends in [(-np.inf, lower), (upper, np.inf)]
    ]
    assert_close(tails, [0.05, 0.05], 1e-7)


@pytest.mark.parametrize("n", [2, 5, 100_000])
def test_one_sensor_gives_students_t(n, rng):
    readings = 1e6 + 1e-3 * rng.normal(size=n)
    fusion = gj.fuse_sensors(readings, np.ones(n, int))
    t = stats.t(n - 1, readings.mean(), stats.sem(readings))
    assert fusion.precisions[0] == 0
    assert_close(np.array(fusion.interval(0.99)) - 1e6, np.array(t.interval(0.99)) - 1e6, 1e-4)
    assert_close(fusion.log_prob(readings[:2]), t.logpdf(readings[:2]), 1e-4)


def test_the_highest_mode_wins_even_far_from_the_average(rng):
    readings = np.r_[rng.normal(0, 1, 50), rng.normal(100, 1e-4, 20)]
    fusion = gj.fuse_sensors(readings, np.repeat([0, 1], [50, 20]))
    assert_close((fusion.estimate, fusion.mean), (100.0, 100.0), 1e-5)


def test_two_modes_that_are_about_to_merge():
    """The peak is so flat that a plain step goes a millionth of the way to it."""
    half = 1 + 1e-6
    fusion = gj.fuse_sensors(np.array([-half - 1, -half + 1, half - 1, half + 1]), SENSORS)
    assert_close(abs(fusion.estimate), (half**2 - 1) ** 0.5, 1e-3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gj.fuse_sensors(READINGS, [0, 0, 0, 1]), "Sensor 1 has no two readings"),
        (lambda: gj.fuse_sensors(READINGS, [0, 0, -1, -1]), "`sensors` must hold whole numbers"),
        (lambda: gj.fuse_sensors(READINGS, [0, 0, 0.5, 0.5]), "`sensors` must hold whole numbers"),
        (lambda: gj.fuse_sensors(READINGS, [0, 0]), "`sensors` has shape"),
        (lambda: gj.fuse_sensors([1, 2], [0, 0]).mean, "no mean"),
        (lambda: jax.jit(gj.fuse_sensors)(READINGS, SENSORS), "`sensors` is traced"),
    ],
)
def test_impossible_fusions_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
