"""The examples in the docstrings, the README and the manual run."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gaussjax as gj

ROOT = Path(__file__).parents[1]
MODULES = [module.name for module in pkgutil.walk_packages(gj.__path__, "gaussjax.")]
PAGES = [pytest.param(ROOT / "README.md", marks=pytest.mark.quick), *sorted(ROOT.glob("docs/*.md"))]


def test_docstring_examples(x64_off):
    names = {"gj": gj, "jax": jax, "jnp": jnp, "np": np}
    results = [doctest.testmod(importlib.import_module(m), extraglobs=names) for m in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def run(page):
    """Run a page's `python` blocks, and give their names. A `py` block is a fragment."""
    names = {"__name__": __name__}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    return SimpleNamespace(**names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_and_its_links_resolve(page, x64_off):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
    if page.name != "composing.md":
        run(page)


def test_the_compositions_give_right_answers(x64_off):
    page = run(ROOT / "docs/composing.md")
    # The truth, by quadrature on a grid that covers the posterior.
    axis = np.linspace(-6, 6, 17)
    steps = np.stack(np.meshgrid(axis, axis, axis), -1).reshape(-1, 3)
    grid = page.laplace.mean + steps @ page.laplace.cholesky.T
    density = jax.jit(jax.vmap(lambda vector: page.log_density(page.unravel(vector))))(grid)
    truth = gj.fit_gaussian(grid, weights=jnp.nan_to_num(jnp.exp(density - jnp.nanmax(density))))
    assert (grid[jnp.nanargmax(density)] == page.laplace.mean).all()
    for k, (path, name) in enumerate(zip(page.free, page.NAMES, strict=True)):
        for logs in (np.log(page.numpyro_draws[name]), page.blackjax_draws[path][100:]):
            assert abs(logs.mean() - truth.mean[k]) < 0.3 * truth.std[k]
            assert 0.75 < logs.std() / truth.std[k] < 1.25
    point = np.float32([0.1, 0.2])
    np.testing.assert_allclose(page.as_numpyro.log_prob(point), page.belief.log_prob(point), 1e-4)
    assert page.deep.log_evidence > 15 > -page.losses[0]
    np.testing.assert_allclose(page.shares[-1], [0.75, 0.25], atol=0.01)
    np.testing.assert_allclose(page.means[-1], [[0, 0], [4, 4]], atol=0.2)
