"""Generated data with the shapes that real tables have. All have one size, and so one program."""

import dataclasses

import numpy as np

N, D = 120, 5


@dataclasses.dataclass
class Table:
    x: np.ndarray
    y: np.ndarray
    labels: np.ndarray
    rank: int = D  # The columns after so many are determined by those and a constant.

    def exact(self, way):
        """With the numbers that gaussjax gets in that way, in float64."""
        return dataclasses.replace(self, x=way.exact(self.x), y=way.exact(self.y))

    @property
    def free(self):
        return self.x[:, : self.rank]


def years(rng, z):
    year = rng.integers(1967, 2016, N) * 1.0
    t = (year - 1990) / 20
    return [year, year**2, year**3, *z[:2]], t**3 - t + z[0] + 0.3 * z[2], D


def money(rng, z):
    income, wealth = np.round(rng.lognormal([[10.5], [12]], [[0.6], [1.5]], (2, N)), 2)
    age, rate = rng.integers(18, 80, N), 0.05 + 0.01 * z[0]
    return [income, wealth, age, rate, z[1]], 0.2 * income + 4e5 * rate + 900 * z[2], D


def dummies(rng, z):
    region = np.eye(3)[rng.permutation(N) % 3].T
    return [*z[:2], *region], 50 + z[0] + 2 * region[1] + z[2], D - 1


def totals(rng, z):
    parts = np.round(rng.lognormal([[8], [6.5], [3]], 0.5, (3, N)), 2)
    return [z[0], *parts, parts.sum(0)], parts[0] / 1e3 + parts[2] / 9 + z[0] + z[1], D - 1


def ratings(rng, z):
    scores = np.clip(np.round(3 + 0.7 * z[0] + rng.normal(size=(D, N))), 1, 5)
    return scores, np.clip(np.round(scores[:2].mean(0) + 0.7 * z[1]), 1, 5), D


def codes(rng, z):
    columns, y = z.copy(), 1 + z[0] - z[1] + rng.normal(size=N)
    columns[0, 7], columns[3, [20, 21]] = 99999, -9999
    return columns, y, D


def trend(rng, z):
    t = np.sort(rng.uniform(0, 30, N))
    return [t, np.sin(t), *z[:3]], 300 * t + np.sin(t) + 0.05 * z[3], D


def timestamps(rng, z):
    days = np.sort(rng.uniform(0, 365, N))
    return [1.7e9 + np.round(86400 * days), *z[:4]], 1e3 + days / 99 + z[0] + z[4] / 2, D


KINDS = years, money, dummies, totals, ratings, codes, trend, timestamps


def make(kind, seed):
    rng = np.random.default_rng(seed)
    columns, y, rank = kind(rng, rng.normal(size=(D, N)))
    blurred = np.argsort(np.argsort(y + 1.5 * y.std() * rng.normal(size=N)))
    return Table(np.column_stack(columns) * 1.0, y, blurred * 3 // N, rank)
