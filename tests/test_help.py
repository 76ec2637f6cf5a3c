"""What `help` and an editor show for each public call."""

import inspect
import re

import pytest

import gaussjax as gj
from gaussjax import plot

# Their methods are for a user to define, and the class's docstring shows how.
INTERFACES = (gj.Covariance, gj.Solver)
KERNEL_HOOKS = re.compile("evaluate|profile|_features|check_inputs|scaled_to_data|_terms|_kernels")


def public_calls():
    calls = {}
    for module in (gj, gj.kernels, gj.basis, plot):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == plot.__name__]
        for name in getattr(module, "__all__", [name for name in own if name[0] != "_"]):
            value = getattr(module, name)
            if inspect.isfunction(value):
                calls[value] = name
            elif inspect.isclass(value) and value not in INTERFACES:
                for label, method in inspect.getmembers(value, inspect.isfunction):
                    shown = label == "__call__" or not label.startswith("_")
                    hook = issubclass(value, gj.kernels.Kernel) and KERNEL_HOOKS.search(label)
                    if shown and not hook and method.__module__.startswith("gaussjax"):
                        calls[method] = method.__qualname__
    return [pytest.param(call, id=f"{call.__module__}.{name}") for call, name in calls.items()]


def built_by_users():
    distributions = gj.Gaussian, gj.StudentT, gj.Wishart, gj.InverseWishart, gj.NormalInverseWishart
    combined = {
        "Kernel",
        "Stationary",
        "Sum",
        "Product",
        "OnColumns",
        "Warped",
        "positive",
        "static",
    }
    kernels = [getattr(gj.kernels, name) for name in gj.kernels.__all__ if name not in combined]
    bases = [kind for kind in vars(gj.basis).values() if inspect.isclass(kind)]
    kinds = [*distributions, *kernels, gj.GP, gj.SparseGP, gj.Trend]
    kinds += [kind for kind in bases if not inspect.isabstract(kind)]
    return [pytest.param(kind, id=f"{kind.__module__}.{kind.__name__}") for kind in kinds]


@pytest.mark.parametrize("call", public_calls() + built_by_users())
def test_a_call_shows_real_types_its_arguments_and_an_example(call):
    text, parameters = call.__doc__ or "", inspect.signature(call).parameters
    assert ">>>" in text
    for name, parameter in parameters.items():
        if name not in ("self", "cls"):
            assert re.search(rf"^ +\**{name}:|``{name}``", text, re.MULTILINE), name
            assert not re.match(r"(typing\.)?(Any|Annotated)\b", str(parameter.annotation)), name
