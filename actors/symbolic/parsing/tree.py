"""Parsed formulas. Nodes are plain tuples, which are quick to build and travel as JSON.

"R1"                          a symbol, or one of the constants j, pi and e
7                             an integer
("decimal", 47, -1)           47e-1, which remembers how many digits were written
("+", added, subtracted)      two lists of nodes
("*", over, under)            two lists of nodes; if `over` is a tuple, it is names and digits, with no `under`
("^", base, 3)                an integer power
("pow", base, exponent)       any other power
("call", "sin", argument)
("unit", dimension)           has the value 1
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from actors.symbolic.parsing import limits
from actors.symbolic.parsing.limits import Unreadable

Node: TypeAlias = Any
CONSTANTS = frozenset({"j", "pi", "e"})
_MOST_BITS = 40_000


@dataclass(slots=True)
class Expression:
    """A formula's tree, with the facts about it that choose the method of comparison."""

    tree: Node
    names: frozenset[str]
    """The symbols and constants in the tree."""
    rational: bool
    """Whether the formula uses only arithmetic and integer powers."""
    plain: bool
    """True if the formula is known to have no decimals, units, large integers or high powers.

    Checks for those can then be skipped. False promises nothing: `of` always gives False.
    """

    @classmethod
    def of(cls, tree: Node) -> "Expression":
        nodes = list(walk(tree))
        rational = not any(type(node) is tuple and node[0] in ("call", "pow") for node in nodes)
        return cls(tree, frozenset(node for node in nodes if type(node) is str), rational, plain=False)


def negative(node: Node) -> Node:
    return ("+", [], [node])


def difference(left: Node, right: Node) -> Node:
    return ("+", [left], [right])


def product(*factors: Node) -> Node:
    return ("*", list(factors), [])


def reciprocal(node: Node) -> Node:
    return ("*", [], [node])


def children(node: Node) -> Sequence[Node]:
    tag = node[0]
    if tag == "*" or tag == "+":
        return [*node[1], *node[2]]
    return (node[1],) if tag == "^" else (node[2],) if tag == "call" else node[1:] if tag == "pow" else ()


def walk(tree: Node) -> Iterator[Node]:
    pending = [tree]
    while pending:
        node = pending.pop()
        yield node
        if type(node) is tuple:
            pending.extend(children(node))


def arguments(tree: Node, *functions: str) -> list[Node]:
    """The argument of each call, anywhere in the tree, of one of the named functions."""
    return [node[2] for node in walk(tree) if type(node) is tuple and node[0] == "call" and node[1] in functions]


def substitute(node: Node, values: Mapping[str, Node]) -> Node:
    match node:
        case str():
            return values.get(node, node)
        case ("+" | "*" as tag, first, second):
            return (tag, [substitute(n, values) for n in first], [substitute(n, values) for n in second])
        case ("^", base, exponent):
            return ("^", substitute(base, values), exponent)
        case ("pow", base, exponent):
            return ("pow", substitute(base, values), substitute(exponent, values))
        case ("call", function, argument):
            return ("call", function, substitute(argument, values))
    return node


def check_size(tree: Node) -> None:
    """Raises `Unreadable` if a tree has too many nodes, is too deep, or has too large a product of nested exponents."""
    pending = [(tree, 0, 1)]
    for _ in range(limits.NODES):
        if not pending:
            return
        node, depth, power = pending.pop()
        if type(node) is not tuple:
            continue
        if node[0] == "^":
            power *= max(1, abs(node[2]))
        if power > limits.EXPONENT:
            raise Unreadable(f"its powers multiply to more than {limits.EXPONENT:,}")
        if depth > 2 * limits.DEPTH + 2:
            raise Unreadable(f"it is nested more than {limits.DEPTH} deep")
        pending.extend((child, depth + 1, power) for child in children(node))
    raise Unreadable(f"it has more than {limits.NODES:,} parts when written out")


def constant(node: Node) -> Fraction | None:
    """The exact value of a node that is arithmetic on numbers alone.

    None if it has a symbol, a call or a unit, divides by zero, is 0^0, or is too large to work out.
    """
    match node:
        case int():
            return Fraction(node)
        case ("decimal", digits, exponent):
            return Fraction(digits * Fraction(10) ** exponent)
        case ("^", base, exponent):
            value = constant(base)
            if value is None or (not value and exponent <= 0) or _bits(value) * abs(exponent) > _MOST_BITS:
                return None
            return Fraction(value**exponent)
        case ("+" | "*" as tag, first, second):
            total = Fraction(1 if tag == "*" else 0)
            for index, child in enumerate([*first, *second]):
                value = constant(child)
                if value is None or _bits(total) > _MOST_BITS:
                    return None
                if tag == "+":
                    total += value if index < len(first) else -value
                elif index < len(first):
                    total *= value
                elif value:
                    total /= value
                else:
                    return None
            return total
    return None


def _bits(value: Fraction) -> int:
    return value.numerator.bit_length() + value.denominator.bit_length()
