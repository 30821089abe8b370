"""Solves block diagrams, whose netlist is their signal equations, from the input R to the output C.

    G1 = 2/(s + 3)
    x1 = R - H1*C
    C = G1*x1

A line that names only `s` defines a block. A block without such a line stays a symbol.
"""

import ast
import operator
import re
from collections.abc import Mapping

from environments.circuits.exact.algebra import RationalFunction, Unsolvable, solve, symbols
from environments.circuits.exact.netlist import MOST_PARTS

INPUT, OUTPUT = "R", "C"
_EQUATION = re.compile(r"([A-Za-z]\w*)\s*=([\w\s()*/^+-]{1,200})", re.ASCII)
_NAME = re.compile(r"[A-Za-z]\w*")
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def is_diagram(text: str) -> bool:
    return bool(re.search(rf"^\s*{OUTPUT}\s*=", text, re.MULTILINE))


def read_equations(text: str) -> dict[str, str]:
    equations: dict[str, str] = {}
    for line in filter(None, (line.partition("#")[0].strip() for line in text.splitlines())):
        if not (found := _EQUATION.fullmatch(line)) or found[1] in (*equations, INPUT, "s"):
            raise Unsolvable(f"cannot read the netlist's line {line[:80]!r}")
        if len(equations) == MOST_PARTS:
            raise Unsolvable(f"the netlist has more than {MOST_PARTS} equations")
        equations[found[1]] = found[2].strip()
    return equations


def names_in(formula: str) -> list[str]:
    return _NAME.findall(formula)


def value_of(formula: str, known: Mapping[str, RationalFunction]) -> RationalFunction:
    """Evaluates the right side of an equation. `known` holds the value of `s` and of every other name."""

    def value(node: ast.expr) -> RationalFunction:
        match node:
            case ast.Name(name) if name in known:
                return known[name]
            case ast.Constant(int(whole)):
                return RationalFunction.of(known["s"].top * 0 + int(whole))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return -value(operand) if isinstance(sign, ast.USub) else value(operand)
            case ast.BinOp(ast.Name("s"), ast.Pow(), ast.Constant(int(power))) if power < 10:
                return RationalFunction.of(known["s"].top ** power)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                result: RationalFunction = _OPERATORS[type(sign)](value(left), value(right))
                return result
        raise SyntaxError

    try:
        return value(ast.parse(formula.replace("^", "**"), mode="eval").body)
    except SyntaxError:
        raise Unsolvable(f"cannot read {formula[:80]!r} in the netlist") from None


def transfer(equations: Mapping[str, str]) -> RationalFunction:
    """The transfer function C/R, found by solving the equations together."""
    names = symbols([INPUT, *equations, *(name for formula in equations.values() for name in names_in(formula))])
    known = {name: RationalFunction.of(symbol) for name, symbol in names.items()}
    blocks = {name: formula for name, formula in equations.items() if set(names_in(formula)) <= {"s"}}
    known |= {name: value_of(formula, known) for name, formula in blocks.items()}
    signals = [name for name in equations if name not in blocks]
    if OUTPUT not in signals:
        raise Unsolvable(f"no signal leads to the output {OUTPUT}")
    rows, columns = [], [*signals, INPUT]
    for signal in signals:
        balance = known[signal] - value_of(equations[signal], known)
        row = [balance.top.derivative(name) for name in columns]
        rest = balance.top - sum(weight * names[name] for weight, name in zip(row, columns, strict=True))
        if rest != 0 or any(balance.bottom.derivative(name) != 0 for name in columns):
            raise Unsolvable(f"the equation of {signal} is not linear in the signals")
        rows.append([*row[:-1], -row[-1]])
    return RationalFunction.of(*solve(rows, [names["s"] * 0 + int(name == OUTPUT) for name in signals]))
