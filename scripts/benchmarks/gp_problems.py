"""Regression problems on which the evidence of a GP has several peaks."""

from typing import NamedTuple

import numpy as np
from sklearn import datasets
from statsmodels.api import datasets as shipped


class Problem(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray
    lengthscale: np.ndarray | None = None  # about that of the function behind y, if it is known
    least_noise: float = 0.0  # the variance of y's rounding


def cycle_on_a_trend(rng, n, d):
    x, period = rng.uniform(0, n, (n, d)), rng.uniform(6, 24)
    x[:, 0] = np.arange(n)
    f = rng.uniform(3, 30) * x[:, 0] / n + np.sin(2 * np.pi * x[:, 0] / period)
    return x, f, 0.3, {0: period / 2}


def spells(rng, n, d):
    x, period = rng.uniform(0, 30, (n, d)), rng.uniform(3, 8)
    f = np.sin(2 * np.pi * x[:, 0] / period)
    x[:, 0] += 10 ** rng.uniform(2.5, 5) * (x[:, 0] // rng.choice([10, 15]))
    return x, f, 0.2, {0: period / 3}


def stray_input(rng, n, d):
    x = rng.uniform(0, 10, (n, d))
    f = np.sin(1.5 * x[:, 0]) + 0.3 * x[:, -1]
    x[0, 0] = rng.choice([999, 99999])
    return x, f, 0.15, {d - 1: 15, 0: 1.5}


def weak_beside_strong(rng, n, d):
    x = rng.uniform(0, 10, (n, d))
    f = rng.uniform(3, 30) * x[:, 0] + np.sin(rng.uniform(0.7, 2) * x[:, -1])
    return x, f, 0.05, {0: 200, d - 1: 15}


def one_fast_column(rng, n, d):
    x, cycles = rng.uniform(size=(n, d)), rng.uniform(0.5, 1) * min(n / 12, 30)
    f = np.sin(2 * np.pi * cycles * x[:, -1]) + rng.choice([0, 1]) * x[:, 0]
    return x, f, 0.2, {0: 5, d - 1: 0.4 / cycles}


def two_scales(rng, n, d):
    x, cycles = rng.uniform(size=(n, d)), rng.uniform(0.5, 1) * n / 10
    f = 3 * np.sin(5 * x[:, 0]) + rng.uniform(0.2, 1) * np.sin(2 * np.pi * cycles * x[:, 0])
    return x, f, 0.15, {0: 0.7 / cycles}


def interaction(rng, n, d):
    x = rng.uniform(size=(n, d))
    a, b, c, e = (x[:, k % d] for k in range(4))
    f = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * e
    return x, f, 1.0, {k % d: 1.5 for k in range(4)}


def prior_draw(rng, n, d):
    x, live = rng.normal(size=(n, d)), min(d, rng.integers(1, 6))
    scales = np.sqrt(live) * 10 ** rng.uniform(-0.7, 0.7, live)
    waves = (x[:, :live] / scales) @ rng.standard_t(5, (live, 200)) + rng.uniform(0, 7, 200)
    return x, np.cos(waves).sum(1) / 10, 10 ** rng.uniform(-2, -0.3), dict(enumerate(scales))


def skewed_columns(rng, n, d):
    x = np.exp(1.5 * rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1)))
    return x, np.sin(np.log(x[:, 0])) + np.log(x[:, -1]) / 2, 0.2, {d - 1: 10, 0: 2}


def step(rng, n, d):
    x = rng.uniform(size=(n, d))
    return x, (x[:, 0] > rng.uniform(0.3, 0.7)) + x[:, -1] / 2, 0.1, {d - 1: 3, 0: 0.15}


def noisy_plane(rng, n, d):
    x = rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    return x, x @ rng.normal(size=d) / np.sqrt(d), 1.0, dict.fromkeys(range(d), 20)


def ratings(rng, n, d):
    x = rng.integers(1, 6, (n, d)).astype(float)
    return x, 0.6 * x[:, 0] + np.sin(2 * x[:, -1]) + 1, 0.6, {0: 5, d - 1: 1.5}


KINDS = [
    *(cycle_on_a_trend, spells, stray_input, weak_beside_strong, one_fast_column, two_scales),
    *(interaction, prior_draw, skewed_columns, step, noisy_plane, ratings),
]
# Every kind has each small shape, and a quarter of the large ones.
SMALL = [(10, 1), (15, 2), (30, 1), (30, 3), (40, 6), (60, 2), (60, 10), (100, 1), (100, 4)]
SMALL += [(100, 20), (150, 8), (200, 2), (250, 12), (400, 1), (400, 5)]
LARGE = [(600, 20), (800, 1), (800, 10), (1000, 3), (1200, 2), (1500, 1)]
HUGE = {cycle_on_a_trend: (3000, 1), one_fast_column: (2000, 6)}


def generated(seed):
    for k, kind in enumerate(KINDS):
        large = [shape for i, shape in enumerate(LARGE) if (i + k) % 4 == 0]
        for n, d in SMALL + large + ([HUGE[kind]] if kind in HUGE else []):
            rng = np.random.default_rng([seed, k, n, d])
            x, f, noise, scales = kind(rng, n, d)
            y = f + noise * rng.normal(size=n)
            y = np.clip(np.round(y), 1, 5) if kind is ratings else y
            lengthscale = np.array([scales.get(j, 100 * x[:, j].std()) for j in range(d)])
            units, unit = 10 ** rng.uniform(-2, 3, d), 10 ** rng.uniform(-2, 3)
            rows = (x + rng.choice([0, 2000], d)) * units, unit * y
            least = (kind is ratings) * unit**2 / 12
            yield Problem(f"{kind.__name__} {n} x {d}", *rows, lengthscale * units, least)


def real():
    """Tables that statsmodels and scikit-learn ship."""

    def table(name, target, *columns):
        frame = getattr(shipped, name).load_pandas().data.dropna().select_dtypes("number")
        x = frame[list(columns)] if columns else frame.drop(columns=target)
        return Problem(f"{name}: {target}", x.to_numpy(float), frame[target].to_numpy(float))

    def series(name, y):
        y = np.ravel(y).astype(float)
        seen = np.flatnonzero(np.isfinite(y))
        return Problem(name, seen[:, None].astype(float), y[seen])

    def column_of(name, load, target):
        data = load().data
        return Problem(name, np.delete(data, target, 1), data[:, target])

    co2 = shipped.co2.load_pandas().data
    yield series("co2, monthly", co2.resample("MS").mean())
    yield series("co2, weekly", co2[-1000:])
    yield series("elnino", shipped.elnino.load_pandas().data.drop(columns="YEAR"))
    yield table("sunspots", "SUNACTIVITY")
    yield table("nile", "volume")
    yield table("longley", "TOTEMP")
    yield table("stackloss", "STACKLOSS")
    yield table("engel", "foodexp")
    yield table("macrodata", "unemp")
    yield table("statecrime", "murder")
    yield table("ccard", "AVGEXP")
    yield table("copper", "WORLDCONSUMPTION")
    yield table("committee", "BILLS104")
    yield table("scotland", "YES")
    yield table("grunfeld", "invest")
    yield table("interest_inflation", "Dp")
    yield table("star98", "PERSPENK", "LOWINC", "PERASIAN", "PERBLACK", "PERHISP", "AVSALK")
    yield Problem("diabetes", *datasets.load_diabetes(return_X_y=True, scaled=False))
    yield column_of("wine: alcohol", datasets.load_wine, 0)
    yield column_of("iris: sepal length", datasets.load_iris, 0)
