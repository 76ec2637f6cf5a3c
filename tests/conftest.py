import contextlib
import gc
import json
import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from ways import Way

gc.set_threshold(100_000, 20, 100)  # Tracing makes many objects, and few are garbage.
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture(autouse=True, scope="module")
def _free_programs():
    """Each program takes several of the 65,530 memory maps that Linux allows a process."""
    yield
    jax.clear_caches()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x64_off():
    """JAX as it is by default."""
    with jax.enable_x64(False):
        yield


@pytest.fixture(params=["default", "x64", "float32"])
def way(request):
    """Run a test in each of the three ways."""
    with jax.enable_x64(request.param == "x64"):
        yield Way(request.param)


class Reference:
    """Public data sets, and the results that were published for them."""

    def __init__(self, folder):
        self.folder = folder
        self.published = json.loads((folder / "published.json").read_text())

    def table(self, name, part=0):
        file = self.published[name]["files"][part]
        return pd.read_csv(self.folder / file)

    def expected(self, name, check):
        entry = self.published[name]["checks"][check]
        return entry["expected"], entry["tolerance"]

    def check(self, name, check, value):
        expected, tolerance = self.expected(name, check)
        np.testing.assert_allclose(value, expected, **tolerance)


@pytest.fixture(scope="session")
def reference():
    if not (folder := os.environ.get("GAUSSJAX_REFERENCE_DATA")):
        pytest.skip("GAUSSJAX_REFERENCE_DATA does not name a folder of reference data")
    return Reference(Path(folder))


@pytest.fixture
def compilations(caplog):
    """A context that lists what is compiled inside it."""

    @contextlib.contextmanager
    def watch():
        caplog.clear()
        with jax.log_compiles():
            yield (names := [])
        names += [
            record.message for record in caplog.records if record.message.startswith("Compiling")
        ]

    return watch
