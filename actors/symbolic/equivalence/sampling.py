"""Chooses the points at which formulas are compared.

Parameters are positive, t is real and s is complex. The scales come from the numbers in the formulas.
"""

import cmath
import math
import random
from itertools import pairwise
from typing import TypeAlias

from actors.symbolic.equivalence.balls import Ball, BallEvaluator, ball, precision
from actors.symbolic.parsing import limits, tree
from actors.symbolic.parsing.tree import CONSTANTS, Expression, Node

Sample: TypeAlias = dict[str, complex]
POINTS = 100
LEAST_BITS = 320
_MOST_BITS = 80_000
_MOST_DECADES = 250
_MOST_EDGES = 24


def _magnitudes(trees: list[Node]) -> list[float]:
    """The decimal logarithm of each number in the trees, and of each integer power of an integer."""
    found = []
    for node in (node for root in trees for node in tree.walk(root)):
        if type(node) is int:
            found += [math.log10(node)] if node > 0 else []
        elif type(node) is tuple and node[0] == "decimal":
            found += [math.log10(node[1]) + node[2]] if node[1] else []
        elif type(node) is tuple and node[0] == "^" and type(node[1]) is int and node[1] > 0:
            found.append(math.log10(node[1]) * node[2])
    return found


def bits_needed(*expressions: Expression) -> int:
    """The precision in bits at which to evaluate the formulas, from `LEAST_BITS` up to a cap of `_MOST_BITS`.

    It grows with their numbers' sizes and digits, so that below the cap a tiny number still shows beside a huge one.
    """
    trees = [expression.tree for expression in expressions]
    decades = [abs(decade) for decade in _magnitudes(trees)]
    digits = [n[1].bit_length() for root in trees for n in tree.walk(root) if type(n) is tuple and n[0] == "decimal"]
    return min(LEAST_BITS + int(7 * max(decades, default=0)) + max(digits, default=0), _MOST_BITS)


def affordable(points: int, bits: int, *expressions: Expression) -> bool:
    """Whether evaluating the formulas at that many points and bits stays within `limits.NUMERIC_WORK`."""
    nodes = [node for expression in expressions for node in tree.walk(expression.tree)]
    operations = sum(10 if type(node) is tuple and node[0] in ("call", "pow") else 1 for node in nodes)
    return bool(points * operations * (bits / LEAST_BITS) ** 1.5 <= limits.NUMERIC_WORK)


def samples(*expressions: Expression, count: int = POINTS) -> list[Sample]:
    """The sample points for the formulas, each a value for every symbol. They are the same on every run.

    There are `count` random ones, and more round the places where a formula jumps or peaks. Formulas with no symbol get
    a single, empty point.
    """
    names = sorted(frozenset().union(*(expression.names for expression in expressions)) - CONSTANTS)
    if not names:
        return [{}]
    trees = [expression.tree for expression in expressions]
    decades = sorted({round(max(-_MOST_DECADES, min(_MOST_DECADES, d)), 2) for d in _magnitudes(trees)} | {0})
    scales = sorted({*decades, *(-decade for decade in decades)})
    reach = max(12, scales[-1] + 1)
    draw = random.Random(0).random
    points = []
    for index in range(count):
        point: Sample = {}
        for name in names:
            variable = name in ("s", "t", "omega") or len(names) == 1
            if index % 4 == 0 or (index % 4 < 3 and not variable):
                decade = 2 * draw() - 1
            elif index % 4 == 2:
                decade = (2 * draw() - 1) * reach
            elif index % 4 == 1 or draw() < 0.5:
                decade = scales[int(draw() * len(scales))] + draw() - 0.5
            else:
                decade = 12 * draw() - 6
            size = 10**decade
            value = (
                cmath.rect(size, math.tau * draw()) if name == "s" else -size if name == "t" and draw() < 0.25 else size
            )
            # Keeping 30 bits hides the last-place differences between maths libraries.
            point[name] = complex(_short(value.real), _short(value.imag))
        points.append(point)
    return points + _around_edges(trees, points[:8], "t" if "t" in names else names[0])


def _short(value: float) -> float:
    """The value rounded to 30 significant bits."""
    mantissa, exponent = math.frexp(value)
    return math.ldexp(round(mantissa * 2**30), exponent - 30)


def crossing(argument: Node, point: Sample, variable: str) -> Ball | None:
    """The value of `variable` at which the tree `argument` is zero, with the other symbols as in `point`.

    The tree is assumed to be linear in the variable, which is not checked. None if the value is not finite and real.
    """
    values = {name: ball(value) for name, value in point.items()}
    at_zero, at_one = (BallEvaluator({**values, variable: ball(place)})(argument) for place in (0, 1))
    root = at_zero / (at_zero - at_one)
    return root if root.is_finite() and root.imag.contains(0) else None


def _around_edges(trees: list[Node], points: list[Sample], variable: str) -> list[Sample]:
    """New points, between and beside the places where the trees' steps switch and their bumps peak.

    Each is one of `points` with only `variable` changed. Random points would miss a narrow or late feature.
    """
    arguments = [argument for root in trees for argument in tree.arguments(root, "step", "sign", "abs")]
    for exponent in (argument for root in trees for argument in tree.arguments(root, "exp")):
        arguments += [node[1] for node in tree.walk(exponent) if type(node) is tuple and node[0] == "^"]
    arguments = list({repr(argument): argument for argument in arguments}.values())[: 8 * _MOST_EDGES]
    found: list[Sample] = []
    with precision(256):
        for point in points[: 8 if len(arguments) < _MOST_EDGES else 1]:
            roots = (crossing(argument, point, variable) for argument in arguments)
            edges = sorted({complex(root).real for root in roots if root is not None})
            places = [(a + b) / 2 for a, b in pairwise(edges)]
            places += [edge + (abs(edge) or 1e-9) * step for edge in edges for step in (-1e-9, 1e-9, 0.5)]
            allowed = [place for place in places if math.isfinite(place) and (place > 0 or variable in "st")]
            found += [{**point, variable: complex(place)} for place in allowed]
            if len(point) == 1:
                break
    return found
