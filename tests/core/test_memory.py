"""Work that memory cannot hold is an error, not a wait."""

import subprocess
import sys

import numpy as np
import pytest

import gaussjax as gj
from gaussjax.core.checks import memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 10**8}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 10**8}),
        ("5:cpu:/\n4:memory:/not/mounted", {"memory/memory.limit_in_bytes": 10**8}),
    ],
)
def test_a_containers_limit_counts(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    with pytest.raises(ValueError, match=r"0\.1 GB\. Use at most 1,767 rows"):
        gj.GP(gj.kernels.RBF(), 0.1).condition(np.arange(2003), np.zeros(2003))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_running_out_of_memory_raises():
    program = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
import jax, numpy as np, gaussjax as gj
x = np.linspace(0, 9, 60_000)
for call in (lambda: gj.kernels.RBF()(x), lambda: gj.Gaussian(x, 1.0).cov):
    try:
        call()
    except jax.errors.JaxRuntimeError as error:
        print("memory" in str(error).lower())
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=300)
    assert said.stdout.split() == [b"True", b"True"]
