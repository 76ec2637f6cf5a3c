"""The examples in the docstrings, the README and the manual run."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_and_its_links_resolve(page, x64_off):
    text = page.read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": __name__})
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
