import numpy as np
import pytest
import pywt
from oracles import assert_close
from scipy import interpolate

import gaussjax as gj
from gaussjax import basis

KINDS = [
    basis.Polynomial,
    basis.CubicSpline,
    basis.NaturalSpline,
    basis.Radial,
    basis.Fourier,
    basis.Wavelet,
]


def assert_same_span(features, others):
    features = np.column_stack([np.ones(len(features)), features])
    assert np.linalg.matrix_rank(features) == features.shape[1] == others.shape[1]
    assert_close(features @ np.linalg.lstsq(features, others)[0], others)


@pytest.mark.quick
def test_splines_span_what_scipys_do_beyond_the_ends_too():
    knots, x = np.array([0, 0.5, 2, 2.2, 5]), np.linspace(-1, 7, 81)
    cubic = interpolate.BSpline(np.pad(knots, 3, "edge"), np.eye(7), 3)
    assert_same_span(basis.CubicSpline(knots)(x), cubic(x))
    natural, inside = interpolate.CubicSpline(knots, np.eye(5), bc_type="natural"), x.clip(0, 5)
    straight = natural(inside) + (x - inside)[:, None] * natural(inside, 1)
    assert_close(basis.NaturalSpline(knots)(x), straight[:, 1:])


def test_polynomials_and_waves_span_what_they_should():
    x = 1990 + np.arange(24.0)
    assert_same_span(basis.Polynomial.from_data(x, 4)(x), np.vander((x - 2000) / 10, 5))
    waves = basis.Fourier.from_data(x, 6)(x)
    assert_close(waves.T @ waves, 12 * np.eye(6))
    assert_close(basis.Fourier(12.0, 2)([3.0]), np.array([[1.0, 0.0]]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_basis_keeps_its_placement_and_fits_a_curve(rng, kind):
    x = rng.uniform(0, 1, 256)
    placed = kind.from_data(1e9 + 1e3 * x, 15)
    features = placed(1e9 + 1e3 * x)
    assert features.shape == (256, 15)
    assert_close(placed(1e9 + 1e3 * x[:3]), features[:3])
    assert gj.ols(features, np.sin(2 * np.pi * x)).r_squared > 0.98


def test_columns_are_expanded_apart_and_tied_values_give_distinct_knots(rng):
    x = np.column_stack([rng.normal(size=50), np.arange(50) > 46])
    both = basis.CubicSpline.from_data(x, 5)
    assert_close(both.knots[:, 0], np.quantile(x[:, 0], [0, 1 / 3, 2 / 3, 1]))
    assert_close(both(x)[:, 5:], basis.CubicSpline(np.linspace(0, 1, 4))(x[:, 1]))
    with pytest.raises(ValueError, match="Column 1 has no range"):
        basis.CubicSpline.from_data(x * [1, 0], 5)
    with pytest.raises(ValueError, match="`knots` must increase"):
        basis.NaturalSpline([0, 2, 1])


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("order", [1, 2, 5, 20])
def test_wavelets_match_pywavelets(rng, order):
    y = rng.normal(size=32)
    expected = np.concatenate(pywt.wavedec(y, f"db{order}", "periodization", level=5))
    assert_close(basis.wavelet_transform(y, order), expected)
    assert_close(basis.inverse_wavelet_transform(expected, order), y)


def test_smoothing_is_the_lasso_in_the_wavelet_basis(rng):
    x, y = np.arange(32.0), rng.normal(size=32)
    features = basis.Wavelet.from_data(x, 31, order=2)(x)
    assert_close(basis.wavelet_smooth(y, 2, 0.8), gj.lasso(features, y, 1.6).predict(features))


def test_the_default_threshold_denoises_a_signal_of_any_length(rng):
    truth = 4.0 * (np.arange(200) > 77)
    smooth = basis.wavelet_smooth(truth + 0.3 * rng.normal(size=200), 1, rule="hard")
    assert np.std(smooth - truth) < 0.1


def test_timestamps_that_float32_blurs_are_refused(x64_off):
    with pytest.raises(ValueError, match=r"too far apart.*float64"):
        basis.Fourier(3600.0, 4)(np.float32(1.7e9 + np.arange(10.0)))


def test_values_that_differ_only_by_rounding_are_ties(rng):
    first, second = rng.integers(4, size=(2, 300))
    clean, shift = (first + second) / 10, rng.normal(size=300)
    knots = gj.basis.NaturalSpline.from_data(clean, 11).knots
    for dirty in (
        first / 10 + second / 10,
        clean + shift - shift,
        np.float32(first / 10) + np.float32(second / 10),
    ):
        assert_close(gj.basis.NaturalSpline.from_data(dirty, 11).knots, knots, 1e-6)
    dense = 1.7e18 + 1000 * np.arange(1001)
    assert_close(
        gj.basis.NaturalSpline.from_data(dense, 2).knots[:, 0] - dense[0], dense[::500] - dense[0]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_levels_that_differ_by_rounding_give_the_curve_of_clean_ones(rng, way, kind):
    clean, third = rng.integers(1, 6, 200) / 10, np.arange(200) % 3 == 0
    y, new = way(np.sin(9 * clean) + 0.01 * rng.normal(size=200)), way(np.linspace(0.1, 0.5, 200))

    def curve(doses):
        placed = kind.from_data(doses, 6)
        return gj.ols(placed(doses), y).predict(placed(new))

    given, expected = way(clean), curve(way(clean))
    for dirty in (
        (given + 0.7) - 0.7,
        way((clean + 1000) - 1000),
        way(clean.astype("float32")),
    ):
        # The levels themselves move by up to 1e-7, on curves that may be steep and cross 0.
        assert_close(curve(np.where(third, dirty, given)), expected, 1e-3, atol=1e-4)


def test_levels_far_below_the_largest_stay_distinct():
    doses = np.tile([0, 1e-6, 1e-3, 1], 50)
    assert_close(basis.NaturalSpline.from_data(doses, 3).knots[:, 0], doses[:4])


@pytest.mark.parametrize(("step", "period"), [(1, 12.0), (1 / 12, 1.0)])
def test_a_wave_that_vanishes_on_the_rows_is_exactly_zero(way, step, period):
    waves = basis.Fourier(period, 12)(way(24 + step * np.arange(120)))
    assert not waves[:, 10].any()


@pytest.mark.parametrize("kind", [basis.Polynomial, basis.NaturalSpline, basis.Fourier])
def test_a_column_that_varies_only_by_rounding_has_no_range(kind):
    with pytest.raises(ValueError, match="no range"):
        kind.from_data(np.tile([0.3, 0.1 + 0.2], 100), 6)
