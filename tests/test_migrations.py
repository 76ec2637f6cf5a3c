"""Files stay readable as the classes change."""

import collections
import json

import jax
import numpy as np
import pytest
from oracles import assert_close
from saved_models import FOLDER, X, Y

import gaussjax as gj

Box = collections.namedtuple("Box", "a b c")


def box():
    sparse = gj.SparseGP(gj.kernels.RBF(), 0.2, X[:3]).condition(X, Y)
    exact = gj.GP(gj.kernels.RBF(), 0.2).condition(X, Y)
    return Box(exact, sparse, gj.Gaussian([0, 0], np.eye(2)))


def answers(values):
    def each(function, name):
        return jax.vmap(function)(values[name])

    return [
        values["diag"].log_prob(X),
        *(each(lambda one: one.log_prob(X), name) for name in ("bdiag", "bt")),
        values["bw"].mean,
        values["niw"].log_evidence(X),
        *(values[name].predict_proba(X) for name in ("nb", "qda", "lda", "dl")),
        *(each(lambda one: one.predict_proba(X), name) for name in ("bnb", "blda")),
        each(lambda posterior: posterior.add(X[:1] + 1, Y[:1]).loo().mean[:12], "post"),
        values["box"].a.predict(X).latent_var,
        values["box"].b.loo().latent_var,
        values["box"].c.cov,
    ]


def test_each_form_that_format_1_told_apart_by_shape_opens(tmp_path):
    """Gaussjax 0.1.0 wrote these values and answers: diagonal, dense, tied, batched and boxed."""
    saved = gj.load(FOLDER / "forms_of_format_1.npz", like=box())
    gj.save(tmp_path / "again", saved)
    for values in saved["v"], gj.load(tmp_path / "again", like=box())["v"]:
        assert_close(answers(values), saved["a"])
        assert gj.explain(values["bad"].status) == saved["w"]
        assert values["user"] == {"type": "distributions.Gaussian", "fields": {"dict": {}}}


def test_a_result_in_a_users_container_keeps_its_own_structure(tmp_path):
    diagonal = gj.Gaussian([1, 2], [3, 4])
    gj.save(tmp_path / "file", Box(diagonal, 1.0, 2.0))
    loaded = gj.load(tmp_path / "file", like=Box(gj.Gaussian([0, 0], np.eye(2)), 0.0, 0.0))
    assert_close(loaded.a.cov, np.diag([3, 4]))


def test_a_class_may_move(monkeypatch, tmp_path):
    gj.save(tmp_path / "file", gj.kernels.RBF(2.0))
    monkeypatch.setattr(gj.kernels.RBF, "__module__", "gaussjax.elsewhere.kernels")
    assert gj.load(tmp_path / "file").lengthscale == 2


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda node: node.update(type="kernels.Later"), "kernels.Later"),
        (lambda node: node["fields"]["dict"].update(later=1.0), "later"),
    ],
)
def test_what_a_later_version_added_asks_for_an_upgrade(edit, words, tmp_path):
    gj.save(file := tmp_path / "file.npz", gj.kernels.RBF())
    with np.load(file) as archive:
        arrays = dict(archive)
    edit((header := json.loads(arrays["__gaussjax__"].item()))["value"])
    np.savez(file, **arrays | {"__gaussjax__": json.dumps(header).encode()})
    with pytest.raises(ValueError, match=f"{words}.*Upgrade"):
        gj.load(file)
