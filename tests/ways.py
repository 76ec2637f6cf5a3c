"""The three ways in which data reach a call."""

import dataclasses

import numpy as np


@dataclasses.dataclass
class Way:
    """``default`` is float64 with x64 off, ``x64`` has it on, and ``float32`` rounds the data."""

    name: str

    @property
    def single(self):
        return self.name == "float32"

    def __call__(self, array):
        """The array as gaussjax is to get it."""
        return np.asarray(array, "float32" if self.single else "float64")

    def exact(self, array):
        """The same numbers in float64, for an independent answer."""
        return self(array).astype(float)

    def rtol(self, double=1e-9, single=1e-6):
        return single if self.single else double
