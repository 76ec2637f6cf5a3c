import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gaussjax

ROOT = Path(gaussjax.__file__).parent
LAYERS = [
    {"core.transforms"},
    {"core.checks"},
    {"core.numerics"},
    {"core.calls"},
    {"distributions", "folds", "kernels", "optim"},
    {"basis", "estimation", "regression"},
    {"bias_variance", "discriminant", "gp"},
    {"plot", "sklearn", "storage"},
]
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in ROOT.rglob("*.py")
    if file != ROOT / "__init__.py"
}


def imported_by(module):
    """Also inside functions, and for type checkers alone."""
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gaussjax."):
            source = node.module.removeprefix("gaussjax.")
            for name in node.names:
                yield f"{source}.{name.name}" if f"{source}.{name.name}" in FILES else source


def test_a_folder_imports_only_from_lower_layers():
    layer = {name: k for k, names in enumerate(LAYERS) for name in names}

    def folder(module):
        return next(name for name in layer if f"{module}.".startswith(f"{name}."))

    for module in FILES:
        for other in map(folder, imported_by(module)):
            own = folder(module)
            assert other == own or layer[other] < layer[own], f"{module} imports {other}"


def test_no_imports_go_in_a_circle():
    graph = {module: set(imported_by(module)) for module in FILES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(FILES)


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (r"\bjax\.(_src|core|extend|interpreters)\b|make_jaxpr|\.jaxpr\b", "internals"),
        (r"default_backend|default_device", "tuning"),
    ],
)
def test_jax_internals_and_backend_choices_have_one_module_each(pattern, home):
    users = [module for module, file in FILES.items() if re.search(pattern, file.read_text())]
    assert users == [f"core.transforms.{home}"]


@pytest.mark.quick
def test_the_core_needs_no_extra_and_the_others_name_theirs():
    program = """
import importlib, sys
sys.modules.update(matplotlib=None, sklearn=None, pandas=None)
import gaussjax
for name in ("plot", "sklearn"):
    try:
        importlib.import_module(f"gaussjax.{name}")
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "gaussjax[plot]" in printed
    assert "gaussjax[sklearn]" in printed
