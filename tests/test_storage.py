import collections
import functools
import io
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zipfile

import equinox as eqx
import jax
import jax.numpy as jnp
import joblib
import numpy as np
import pytest
from oracles import assert_close
from saved_models import FOLDER, KINDS, X, Y

import gaussjax as gj
from gaussjax.core.calls.pytree import SAVED_TYPES
from gaussjax.core.transforms.float64 import HostArray
from gaussjax.storage import listing


def assert_identical(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.quick
@pytest.mark.parametrize(
    "file", sorted(FOLDER.glob("*/*.npz")), ids=lambda f: f"{f.parent.name}-{f.stem}"
)
def test_files_of_every_format_open_and_survive_another_round(file, tmp_path):
    for x64 in (False, True):
        with jax.enable_x64(x64):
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
        np.load(file)["__gaussjax__"].item().decode() for file in FOLDER.glob("*/*.npz")
    )
    exported = {
        getattr(module, name) for module in (gj, gj.kernels, gj.basis) for name in module.__all__
    }
    kinds = {
        name for name, kind in SAVED_TYPES.items() if kind in exported and not kind.__subclasses__()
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
        ({"format": 99, "value": None}, "format 99.*Upgrade"),
        ({"format": 1, "value": {"type": "os.system", "fields": {"dict": {}}}}, "damaged"),
    ]:
        np.savez(file, __gaussjax__=json.dumps(header).encode())
        with pytest.raises(ValueError, match=words):
            gj.load(file)


def test_float64_is_never_narrowed_in_silence(tmp_path):
    fit = gj.load(FOLDER / "v1/ridge.npz")["value"]
    pickled, expected = pickle.dumps(fit), fit.predict(X)
    with jax.enable_x64(False):
        for copy in gj.load(FOLDER / "v1/ridge.npz")["value"], pickle.loads(pickled):
            assert_close(copy.predict(X), expected, 1e-14)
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


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o664])
def test_saving_keeps_permissions_and_the_draft_has_no_more(mode, tmp_path, monkeypatch):
    (file := tmp_path / "model.npz").touch()
    file.chmod(mode)
    drafts = []
    monkeypatch.setattr("os.fsync", lambda number: drafts.append(os.fstat(number).st_mode & 0o777))
    gj.save(file, 1)
    assert file.stat().st_mode & 0o777 == mode
    assert [draft & ~mode for draft in drafts] == [0]


AWKWARD = {
    "names": {
        name: np.full(1, k) for k, name in enumerate(["z", "a", "a.npy", "", "/", "\0", "\ud800"])
    },
    "paths": {
        "a.b": np.ones(1),
        "a": {"b": np.zeros(1)},
        "array": "type",
        "x" * 70_000: np.ones(2),
    },
    "keys": {2: "a", "2": "b", (1, None): "c", 0.5: "d", np.int64(7): "e"},
    "mappings": [collections.OrderedDict(b=1, a=2), collections.defaultdict(list, a=[1])],
    "numbers": (float("nan"), -float("inf"), -0.0, 2**64, True, np.float32(0.1), np.float64(0.1)),
    "arrays": [np.ones((0, 3)), np.array(0.1), np.array([0.1]).view(HostArray), np.array(["é"])],
    "masked": np.ma.array([1.0, 2.0], mask=[True, False], fill_value=-1),
}


def typed(value):
    if isinstance(value, dict | list | tuple):
        return type(value), [*map(typed, value.items() if isinstance(value, dict) else value)]
    return type(value), repr(value)


@pytest.mark.parametrize("value", AWKWARD.values(), ids=AWKWARD)
def test_awkward_values_come_back_as_they_were(value, tmp_path, x64_off):
    gj.save(tmp_path / "file", value)
    assert typed(gj.load(tmp_path / "file")) == typed(value)


def test_keys_short_floats_and_huge_integers_come_back(tmp_path):
    value = jax.random.key(1), jax.random.key(2, impl="rbg"), jnp.bfloat16(1.5), -(10**5000)
    gj.save(tmp_path / "file", value)
    for got, want in zip(gj.load(tmp_path / "file"), value, strict=True):
        assert got == want
        assert getattr(got, "dtype", None) == getattr(want, "dtype", None)


def test_what_cannot_come_back_is_refused(tmp_path):
    cycle = []
    cycle.append(cycle)
    for value in cycle, {1}, np.array([None]), np.ones(2).view(np.recarray), {object(): 1}:
        with pytest.raises(ValueError, match=r"`value.*saved"):
            gj.save(tmp_path / "file", value)
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileNotFoundError):
        gj.load(tmp_path / "file")


def test_flipped_and_cut_bytes_are_harmless_or_refused(tmp_path):
    gj.save(file := tmp_path / "file", value := gj.Gaussian([1.0, 2.0], [[2, 1], [1, 3]]))
    good = file.read_bytes()
    for k in range(len(good)):
        for bad in good[:k], good[:k] + bytes([good[k] ^ 1 << k % 8]) + good[k + 1 :]:
            file.write_bytes(bad)
            try:
                loaded = gj.load(file)
            except ValueError as error:
                if "damaged" not in str(error):
                    raise
            else:
                assert_identical(loaded, value)


@pytest.mark.parametrize(
    "edit",
    [
        lambda fields, arrays: fields.pop("mean"),
        lambda fields, arrays: fields.update(colums=fields.pop("columns")),
        lambda fields, arrays: fields.update(mean="text"),
        lambda fields, arrays: fields.update(allow_singular={"list": []}),
        lambda fields, arrays: fields.update(columns=3),
        lambda fields, arrays: fields.update(mean=fields["_factor"]),
        lambda fields, arrays: fields.update(mean={"tuple": 1, "list": 2}),
        lambda fields, arrays: arrays.update({"value.value.mean": np.ones((12, 3))}),
        lambda fields, arrays: arrays.update({"value.value._factor": np.ones((12, 2, 2), int)}),
    ],
)
def test_fields_that_do_not_suit_their_type_are_damage(edit, tmp_path):
    with np.load(FOLDER / "v1/gaussians.npz") as archive:
        arrays = dict(archive)
    header = json.loads(arrays["__gaussjax__"].item())
    edit(header["value"]["dict"]["value"]["fields"]["dict"], arrays)
    np.savez(tmp_path / "bad.npz", **arrays | {"__gaussjax__": json.dumps(header).encode()})
    with pytest.raises(ValueError, match="damaged"):
        gj.load(tmp_path / "bad.npz")


def declares_a_huge_array(file):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("value.npy", stream.getvalue())


def nests_deeply(file):
    np.savez(file, __gaussjax__=b'{"format": 1, "value": ' + b'{"list": [' * 10**4)


@pytest.mark.parametrize(
    "make",
    [declares_a_huge_array, nests_deeply, lambda f: np.savez_compressed(f, value=np.zeros(10**6))],
)
def test_a_small_file_cannot_ask_for_much_memory(make, tmp_path):
    make(file := tmp_path / "bad.npz")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged"):
            gj.load(file)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def scaled_by(constant):
    return lambda point: constant * point


def typed_in(text):
    """The kernel that ``text`` defines, with no source to be found, as at a prompt."""
    exec(text, names := {"gj": gj, "jax": jax, "jnp": jnp, "__name__": "prompt"})
    return names["kernel"]


def warped(function):
    return gj.kernels.RBF().warped(function)


def network(**options):
    return warped(eqx.nn.MLP(2, 2, 4, 1, key=jax.random.key(0), **options))


OWN = """
RATE = {rate}
def helper(gap):
    return jnp.{function}(RATE * gap)
class Own(gj.kernels.Kernel):
    def evaluate(self, a, b):
        return helper(jnp.sum((a - b) ** {power}))
kernel = Own()
"""


def own(**changes):
    return typed_in(OWN.format(**{"rate": -1, "function": "exp", "power": 2} | changes))


@pytest.mark.parametrize(
    ("make", "other"),
    [
        (lambda: warped(lambda p: p + 2), lambda: warped(lambda p: p * 2)),
        (lambda: warped(scaled_by(2.0)), lambda: warped(scaled_by(3.0))),
        (lambda: warped(scaled_by(np.ones(2))), lambda: warped(scaled_by(np.arange(2.0)))),
        (lambda: warped(jax.jit(scaled_by(2))), lambda: warped(jax.jit(scaled_by(3)))),
        (lambda: warped(jax.vmap(jnp.sin)), lambda: warped(jax.vmap(jnp.cos))),
        (
            lambda: warped(functools.partial(jnp.add, 1)),
            lambda: warped(functools.partial(jnp.multiply, 1)),
        ),
        (network, lambda: network(activation=jnp.tanh)),
        (network, lambda: network(final_activation=lambda x: -x)),
        (own, lambda: own(power=4)),
        (own, lambda: own(rate=-2)),
        (own, lambda: own(function="cos")),
    ],
)
def test_like_must_hold_the_same_code(make, other, tmp_path):
    gj.save(file := tmp_path / "kernel", make())
    gj.load(file, like=make())
    with pytest.raises(ValueError, match="`like` has other code"):
        gj.load(file, like=other())
    gj.load(file, like=other(), check_code=False)


PROGRAM = """
import sys, equinox as eqx, jax, jax.numpy as jnp, gaussjax as gj
class Own(gj.kernels.Kernel):
    def evaluate(self, a, b):
        '''About it.'''
        return jnp.exp(-sum([gap**2 for gap in a - b]))  # A comment.
network = eqx.nn.MLP(2, 2, 4, 1, key=jax.random.key(0))
gp = gj.GP(Own().warped(network).warped(lambda p: 2 * p), 0.1, mean=lambda p: p[0])
"""


def test_the_same_code_is_known_in_another_process_by_either_form(tmp_path, monkeypatch):
    (tmp_path / "first.py").write_text(PROGRAM + "gj.save(sys.argv[1], gp)")
    subprocess.run([sys.executable, tmp_path / "first.py", file := tmp_path / "gp"], check=True)
    edited = "\n\n" + PROGRAM.replace("About it", "More").replace("A comment", "Another")
    (second := tmp_path / "second.py").write_text(edited)
    exec(edited, without_source := {"__name__": "prompt"})
    gj.load(file, like=without_source["gp"])
    exec(compile(edited, second, "exec"), with_source := {"__name__": "second"})
    bytecode = listing.bytecode  # as another version of Python would compile it
    monkeypatch.setattr(listing, "bytecode", lambda code: bytecode(code) + "newer")
    gj.load(file, like=with_source["gp"])


def test_a_file_without_fingerprints_opens(tmp_path):
    gj.save(file := tmp_path / "kernel.npz", Bump(2.0))
    with np.load(file) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["__gaussjax__"].item())
    del header["value"]["code"]
    np.savez(file, **arrays | {"__gaussjax__": json.dumps(header).encode()})
    assert gj.load(file, like=Bump()).width == 2
