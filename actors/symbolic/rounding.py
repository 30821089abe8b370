"""Tells whether two formulas that differ could be one formula with its numbers rounded."""

from actors.symbolic import impulses, sampling, tree
from actors.symbolic.balls import Evaluator, ball, precision
from actors.symbolic.tree import Expression, Node

_POINTS = 60
_TYPICAL_ERROR = 0.05


def _literals(expression: Expression) -> frozenset[Node]:
    """The numbers that have enough digits to be a rounding: two in a decimal, three in an integer."""
    return frozenset(
        node
        for node in tree.walk(expression.tree)
        if (type(node) is int and node >= 100) or (type(node) is tuple and node[0] == "decimal" and node[1] >= 10)
    )


def ratio(reference: Expression, answer: Expression) -> int:
    """1 if they are equal but for rounding, -1 if opposite but for rounding, otherwise 0."""
    if (reference.names ^ answer.names) - tree.CONSTANTS:
        return 0
    wanted, given = _literals(reference), _literals(answer)
    # A number that both sides have was copied, not rounded. Blurring one side at a time keeps 4.7 apart from 4.8.
    for rounded, other in ((given, wanted), (frozenset(n for n in wanted if type(n) is tuple), given)):
        copied = {tree.constant(node) for node in other}
        blurred = frozenset(node for node in rounded if tree.constant(node) not in copied)
        if blurred and (sign := _within(reference, answer, blurred)):
            return sign
    return 0


def _within(reference: Expression, answer: Expression, blurred: frozenset[Node]) -> int:
    signs, errors = {1, -1}, []
    points = sampling.samples(reference, answer, count=_POINTS)
    with precision(256):
        for index, point in enumerate(points):
            values = {name: ball(value) for name, value in point.items()}
            loosely, exactly = Evaluator(values, blurred=blurred), Evaluator(values)
            wanted, given = loosely(reference.tree), loosely(answer.tree)
            signs = {sign for sign in signs if wanted.overlaps(sign * given)}
            if not signs:
                return 0
            if index % 4 < 2:
                wanted, given = exactly(reference.tree), exactly(answer.tree)
                if not wanted.contains(0):
                    errors.append({sign: float(abs(sign * given / wanted - 1)) for sign in signs})
    signs &= impulses.signs(reference.tree, answer.tree, points, 256, blurred) or set()
    # Wide balls overlap anything, so the values themselves must also be close at a fair share of the points.
    close = [sign for sign in signs if 3 * sum(error[sign] <= _TYPICAL_ERROR for error in errors) >= len(errors) > 0]
    return max(close, default=0)
