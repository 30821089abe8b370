"""Evaluates the formulas over signals in a task's checks. A formula is read as a tree, and never run as code."""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from environments.simulink.signals import Signal

LONGEST = 1000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 1): getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "sign")},
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
}
_OVER_TIME = {("ddt", 1), ("integral", 1)}
_KEYWORD = re.compile(rf"\b({'|'.join(keyword.kwlist)})\b")


def _tree(formula: str) -> ast.expr:
    if len(formula) > LONGEST:
        raise ValueError(f"a formula has at most {LONGEST} characters")
    # A signal may be named `lambda` or `in`, which Python's parser would not take for a name.
    text = _KEYWORD.sub(r"_\1", " ".join(formula.replace("^", "**").split()))
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, RecursionError):
        raise ValueError(f"cannot read the formula {formula!r}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and keyword.iskeyword(node.id[1:]):
            node.id = node.id.removeprefix("_")
        elif isinstance(node, ast.Attribute) and keyword.iskeyword(node.attr[1:]):
            node.attr = node.attr.removeprefix("_")
    return tree


def _names(node: ast.expr) -> Iterator[tuple[str | None, str]]:
    match node:
        case ast.Constant(int() | float()):
            pass
        case ast.Name(name):
            yield None, name
        case ast.Attribute(ast.Name(scenario), name):
            yield scenario, name
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            yield from (*_names(left), *_names(right))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            yield from _names(operand)
        case ast.Call(ast.Name(name), arguments, []) if (name, len(arguments)) in {*_FUNCTIONS, *_OVER_TIME}:
            yield from (found for argument in arguments for found in _names(argument))
        case _:
            raise ValueError(f"{ast.unparse(node)!r} is not allowed in a formula")


def names(formula: str) -> set[tuple[str | None, str]]:
    """The (scenario or None, name) pairs that a formula refers to. Raises `ValueError` if it is not a valid formula."""
    return set(_names(_tree(formula)))


def evaluate(formula: str, scenario: str, values: Mapping[str, Mapping[str, Any]]) -> Signal:
    """A formula's values on the scenario's time grid. `values` has each scenario's signals and parameters, and `t`."""
    t = values[scenario]["t"]

    def walk(node: Any) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return np.float64(number)
            case ast.Name(name):
                return np.asarray(np.pi if name == "pi" else values[scenario][name], dtype=np.float64)
            case ast.Attribute(ast.Name(other), name):
                return np.interp(t, values[other]["t"], np.broadcast_to(values[other][name], values[other]["t"].shape))
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](walk(left), walk(right))
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](walk(operand))
        arguments = [np.broadcast_to(walk(argument), t.shape) for argument in node.args]
        if node.func.id == "ddt":
            return np.gradient(arguments[0], t)
        if node.func.id == "integral":
            return np.concatenate([[0], np.cumsum((arguments[0][1:] + arguments[0][:-1]) / 2 * np.diff(t))])
        return _FUNCTIONS[node.func.id, len(arguments)](*arguments)

    with np.errstate(all="ignore"):
        return np.broadcast_to(walk(_tree(formula)), t.shape)
