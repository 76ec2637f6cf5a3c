"""Bringing the description in an older file up to the current format.

To change a saved class, raise ``FORMAT`` and add a step. A step changes the description of one
value in place, after those of the values inside it. It names tags and fields, and never a class.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

FORMAT = 2

Node = dict[str, Any]
Arrays = dict[str, np.ndarray]


def migrate(description: object, arrays: Arrays, version: int) -> None:
    """Change a description of that ``version`` into one of the current format."""
    for older in range(version, FORMAT):
        _visit(description, arrays, _STEPS[older])


def _visit(node: object, arrays: Arrays, step: Callable[[Node, Arrays], None]) -> None:
    match node:
        case {"type": str(), "fields": fields}:
            _visit(fields, arrays, step)
            step(cast(Node, node), arrays)
        case {"dict": dict(content)}:  # Its keys are a user's, and may be "type" and "fields" too.
            _visit(list(content.values()), arrays, step)
        case dict():
            _visit(list(node.values()), arrays, step)
        case list():
            for part in node:
                _visit(part, arrays, step)


def _value(tag: str, **fields: object) -> Node:
    return {"type": tag, "fields": {"dict": fields}}


def _from_format_1(node: Node, arrays: Arrays) -> None:
    """Covariances have a type for each structure, and posteriors have their solver's state."""
    fields = node["fields"]["dict"]

    def axes(array: Node) -> int:
        return arrays[array["array"]].ndim

    def covariance(factor: Node, batch_axes: int) -> Node:
        tag = {1: "covariance.Diagonal", 2: "covariance.Dense"}[axes(factor) - batch_axes]
        return _value(tag, factor=factor)

    match node["type"]:
        case "distributions.Gaussian":
            fields["_cov"] = covariance(fields.pop("_factor"), axes(fields["mean"]) - 1)
        case (
            "distributions.StudentT"
            | "distributions.Wishart"
            | "distributions.InverseWishart"
            | "estimation.NormalInverseWishart"
        ):
            fields["_scale"] = covariance(fields.pop("_factor"), axes(fields["df"]))
        case "discriminant.LowRank":
            node["type"] = "covariance.LowRank"
        case "gp.ExactPosterior":
            state = _value("gp.Cholesky", order=fields.pop("_order"), factor=fields.pop("_factor"))
            fields |= {"_coefficients": fields.pop("_alpha"), "_state": state}
            node["type"] = "gp.Posterior"
        case "gp.SparsePosterior":
            parts = {name: fields.pop(f"_{name}") for name in ("factor", "inner", "sums")}
            state = _value("gp.InducingFactors", **parts)
            fields |= {"_coefficients": fields.pop("_alpha"), "_state": state}
            node["type"] = "gp.Posterior"
    match fields.get("_cov"):
        case {"type": "discriminant.Factored", "fields": {"dict": {"factor": factor}}}:
            class_axes = 0 if fields["tied"] else 1
            fields["_cov"] = covariance(factor, axes(fields["means"]) - 2 + class_axes)


_STEPS = {1: _from_format_1}  # by the format that each starts from
