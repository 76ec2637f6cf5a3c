import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gaussjax

LAYERS = [
    {"core"},
    {"distributions", "kernels", "optim"},
    {"basis", "estimation", "gp", "regression"},
    {"bias_variance", "discriminant"},
    {"plot", "sklearn", "storage"},
]


def test_a_folder_imports_only_from_lower_layers():
    root = Path(gaussjax.__file__).parent
    layer = {n: k for k, names in enumerate(LAYERS) for n in names}
    for file in set(root.rglob("*.py")) - {root / "__init__.py"}:
        own = file.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gaussjax."):
                other = node.module.split(".")[1]
                assert other == own or layer[other] < layer[own], f"{file} imports {other}"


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
