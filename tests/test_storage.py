import json
import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import joblib
import numpy as np
import pytest
from oracles import assert_close
from saved_models import FOLDER, KINDS, X, Y

import gaussjax as gj
from gaussjax import storage


def assert_identical(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.quick
@pytest.mark.parametrize(
    "file", sorted(FOLDER.glob("*/*.npz")), ids=lambda f: f"{f.parent.name}-{f.stem}"
)
def test_files_of_every_format_open_and_survive_another_round(file, tmp_path):
    saved = gj.load(file)
    assert_close(KINDS[file.stem][1](saved["value"]), saved["answer"])
    gj.save(tmp_path / "again", saved)
    joblib.dump(saved, tmp_path / "dump")
    for copy in (
        gj.load(tmp_path / "again"),
        pickle.loads(pickle.dumps(saved)),
        joblib.load(tmp_path / "dump"),
    ):
        assert_identical(copy, saved)


def test_every_exported_kind_has_a_file():
    headers = "".join(
        np.load(file)["__gaussjax__"].item().decode() for file in FOLDER.glob("v1/*.npz")
    )
    exported = {
        getattr(module, name) for module in (gj, gj.kernels, gj.basis) for name in module.__all__
    }
    kinds = {
        name
        for name, kind in storage._known_types().items()
        if kind in exported and not kind.__subclasses__()
    }
    # A warp is user code, and has its own test.
    assert {name for name in kinds if f'"{name}"' not in headers} <= {"kernels.Warped"}


class Bump(gj.kernels.Kernel):
    width: float = gj.kernels.positive(1.0)

    def evaluate(self, a, b):
        return jnp.exp(-jnp.sum((a - b) ** 2) / self.width)


def test_user_code_comes_from_like(tmp_path):
    def model(seed):
        network = eqx.nn.MLP(2, 2, 4, 1, key=jax.random.key(seed))
        return gj.GP(Bump(seed + 1.0) + gj.kernels.RBF().warped(network), 0.1, mean=jnp.sum)

    posterior, file = model(0).condition(X, Y), tmp_path / "posterior.npz"
    gj.save(file, posterior)
    assert_identical(gj.load(file, like=model(1)).predict(X), posterior.predict(X))
    for like in (None, model(1).replace(mean=jnp.prod)):
        with pytest.raises(ValueError, match=r"your own code.*`like`"):
            gj.load(file, like)


def test_bad_files_are_named(tmp_path):
    good, file = FOLDER / "v1/ridge.npz", tmp_path / "bad.npz"
    for length in (0, 100, good.stat().st_size - 30):
        file.write_bytes(good.read_bytes()[:length])
        with pytest.raises(ValueError, match="truncated"):
            gj.load(file)
    for header, words in [
        ({"format": 2, "value": None}, "format 2.*Upgrade"),
        ({"format": 1, "value": {"type": "os.system", "fields": {"dict": {}}}}, "damaged"),
    ]:
        np.savez(file, __gaussjax__=json.dumps(header).encode())
        with pytest.raises(ValueError, match=words):
            gj.load(file)


def test_float64_is_never_narrowed_in_silence(tmp_path):
    pickled = pickle.dumps(gj.load(FOLDER / "v1/ridge.npz")["value"])
    with jax.enable_x64(False):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            gj.load(FOLDER / "v1/ridge.npz")
        with pytest.raises(ValueError, match="jax_enable_x64"):
            pickle.loads(pickled).predict(X)
        gj.save(tmp_path / "gp", gj.GP(gj.kernels.RBF(), 0.1))
        assert gj.load(tmp_path / "gp").noise == 0.1


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    gj.save(tmp_path / "model", [1, "one"])

    def full_disk(_):
        raise OSError("no space")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        gj.save(tmp_path / "model", [2])
    assert [gj.load(file) for file in tmp_path.iterdir()] == [[1, "one"]]
