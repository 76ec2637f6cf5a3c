"""A function's own code as text, in two forms that ignore comments, layout and docstrings."""

import ast
import copy
import dis
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from typing import Any

# Whether a call uses these depends on how its module was imported, or on the layout.
_SKIPPED = ("NOP", "PUSH_NULL", "EXTENDED_ARG")


def nested(code: types.CodeType) -> Iterator[types.CodeType]:
    """``code``, and that of the functions defined within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested(constant)


def global_names(code: types.CodeType) -> set[str]:
    steps = (step for inner in nested(code) for step in dis.get_instructions(inner))
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def bytecode(code: types.CodeType) -> str:
    """What runs. It is always there, but differs between versions of Python."""
    steps = list(dis.get_instructions(code))
    kept = [step for step in steps if step.opname not in _SKIPPED]

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return sum(other.offset < step.argval for other in kept)
        if step.opname == "KW_NAMES":
            return code.co_consts[step.arg or 0]
        if isinstance(step.argval, types.CodeType):
            return bytecode(step.argval)
        return sorted(map(repr, step.argval)) if type(step.argval) is frozenset else step.argval

    listed = [(step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(step)) for step in kept]
    return repr((code.co_varnames, code.co_argcount, code.co_kwonlyargcount, listed))


def source(function: types.FunctionType) -> str | None:
    """What was written, if it can be found and has not been edited since it was compiled."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    nodes, compiled = _parsed(text)
    twins = [other for other in compiled if other.co_firstlineno == code.co_firstlineno]
    if bytecode(code) not in map(bytecode, twins):
        return None
    # Of the functions that start on its line, it is the innermost around all its steps.
    spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]
    around = [
        node
        for node in nodes
        if _first_line(node) == code.co_firstlineno and all(_holds(node, span) for span in spans)
    ]
    if not around or (len(around) > 1 and not spans):
        return None
    return _normalised(max(around, key=lambda node: node.col_offset))


@functools.lru_cache(maxsize=8)
def _parsed(text: str) -> tuple[list[Any], list[types.CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            module = compile(tree, "", "exec", dont_inherit=True)
    except SyntaxError:
        return [], []
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    return nodes, list(nested(module))


def _first_line(node: Any) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _holds(node: Any, span: Any) -> bool:
    if isinstance(node, ast.FunctionDef):
        return True
    body, (line, end_line, column, end_column) = node.body, span
    whole = (line, column) == (node.lineno, node.col_offset)
    starts = whole or (body.lineno, body.col_offset) <= (line, column)
    return starts and (end_line, end_column) <= (node.end_lineno, node.end_col_offset)


def _normalised(function: Any) -> str:
    function = copy.deepcopy(function)
    if isinstance(function, ast.FunctionDef):
        function.name, function.decorator_list = "f", []
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.body, node.returns = node.body[ast.get_docstring(node) is not None :], None
    return ast.unparse(function)
