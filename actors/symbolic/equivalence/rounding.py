"""Tells whether two formulas that differ could be one formula with its numbers rounded."""

import cmath

from actors.symbolic.equivalence import impulses, sampling
from actors.symbolic.equivalence.balls import Ball, BallEvaluator, ball, precision
from actors.symbolic.equivalence.sampling import Sample
from actors.symbolic.parsing import tree
from actors.symbolic.parsing.tree import Expression, Node

_POINTS = 60
_BITS = sampling.LEAST_BITS
_TYPICAL_ERROR = 0.05


def _literals(expression: Expression) -> frozenset[Node]:
    """The numbers in a formula that may have been rounded.

    They are the integers of 100 or more, and the decimals with at least two significant digits.
    """
    return frozenset(
        node
        for node in tree.walk(expression.tree)
        if (type(node) is int and node >= 100) or (type(node) is tuple and node[0] == "decimal" and node[1] >= 10)
    )


def ratio(reference: Expression, answer: Expression) -> int:
    """Compares two unequal formulas, allowing for rounding: 1 if they are then equal, -1 if opposite, otherwise 0.

    The result is 0 if their symbols differ, or if neither has a number of its own that may have been rounded.
    """
    if (reference.names ^ answer.names) - tree.CONSTANTS:
        return 0
    wanted, given = _literals(reference), _literals(answer)
    # A number that both sides have was copied, not rounded. Blurring one side at a time keeps 4.7 apart from 4.8.
    for rounded, other in ((given, wanted), (frozenset(n for n in wanted if type(n) is tuple), given)):
        copied = {tree.constant(node) for node in other} if rounded - other else set()
        blurred = frozenset(node for node in rounded - other if tree.constant(node) not in copied)
        if blurred and (sign := _within(reference, answer, blurred)):
            return sign
    return 0


def _within(reference: Expression, answer: Expression, blurred: frozenset[Node]) -> int:
    """Compares two formulas when each `blurred` number may be any that rounds to it: 1 if equal, -1 if opposite.

    The result is 0 if they are neither, if they are too large to evaluate, or if their values as written are seldom
    within `_TYPICAL_ERROR` of each other.
    """
    signs = {1, -1}
    # Most wrong answers fail at the first point, so the rest are drawn only afterwards.
    for count in (1, _POINTS):
        points = sampling.samples(reference, answer, count=count)
        for point in points:
            wanted, given = _values(reference, answer, point, blurred)
            with precision(_BITS):
                signs = {sign for sign in signs if wanted.overlaps(sign * given)}
            if not signs:
                return 0
        if not sampling.affordable(_POINTS, _BITS, reference, answer):
            return 0
    signs &= impulses.signs(reference.tree, answer.tree, points, _BITS, blurred) or set()
    # Wide balls overlap anything, so the values themselves must also be close at a fair share of the points.
    pairs = [_values(reference, answer, point, frozenset()) for index, point in enumerate(points) if index % 4 < 2]
    with precision(_BITS):
        ratios = [complex(given / wanted) for wanted, given in pairs if not wanted.contains(0)]
    close = [
        s for s in signs if 3 * sum(cmath.isclose(r, s, rel_tol=_TYPICAL_ERROR) for r in ratios) >= len(ratios) > 0
    ]
    return max(close, default=0)


def _values(reference: Expression, answer: Expression, point: Sample, blurred: frozenset[Node]) -> tuple[Ball, Ball]:
    with precision(_BITS):
        evaluate = BallEvaluator({name: ball(value) for name, value in point.items()}, blurred=blurred)
        return evaluate(reference.tree), evaluate(answer.tree)
