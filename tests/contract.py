"""A row of the contract suite, and the inputs that rows choose from by name."""

import dataclasses
import inspect
from collections.abc import Callable

import numpy as np
from oracles import random_cov

ROWS = ("x", "y", "weights")  # the inputs that have one entry for each training row


def inputs(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (24, 2))
    return {
        "x": x,
        "y": np.sin(2 * x[:, 0]) + x[:, 1] ** 2 / 2 + 0.2 * rng.normal(size=24),
        "weights": rng.uniform(0.5, 2, 24),
        "x_new": rng.normal(size=(3, 2)),
        "lengthscale": rng.uniform(1, 2, 2),
        "noise": np.array(rng.uniform(0.1, 0.2)),
        "mean": rng.normal(size=2),
        "cov": random_cov(rng, 2),
        "matrix": rng.normal(size=(2, 2)),
    }


@dataclasses.dataclass
class Row:
    function: Callable
    rtol: float  # how closely two routes to the same answer agree in float64
    rtol32: float  # and float32 with float64
    slow: bool  # too slow to compile for every run

    @property
    def name(self):
        return self.function.__name__

    @property
    def arguments(self):
        return list(inspect.signature(self.function).parameters)[1:]

    def inputs(self, seed=0):
        return {name: inputs(seed)[name] for name in self.arguments}

    def __call__(self, inputs, unit=1.0):
        return self.function(unit, **inputs)


TABLE = []


def row(function=None, *, rtol=1e-9, rtol32=1e-4, slow=False):
    if function is None:
        return lambda function: row(function, rtol=rtol, rtol32=rtol32, slow=slow)
    TABLE.append(Row(function, rtol, rtol32, slow))
    return function
