"""Compares the Dirac impulses of two formulas, which no sample point would land on."""

from actors.symbolic.equivalence import sampling
from actors.symbolic.equivalence.balls import BallEvaluator, ball, precision
from actors.symbolic.equivalence.sampling import Sample
from actors.symbolic.parsing import tree
from actors.symbolic.parsing.tree import Node

_MOST = 64


def signs(
    reference: Node, answer: Node, points: list[Sample], bits: int, blurred: frozenset[Node] = frozenset()
) -> set[int] | None:
    """The signs, of 1 and -1, for which each impulse of the reference may have that sign times the answer's area.

    Both if there is no impulse, and neither if the areas differ. None if there are too many impulses, or if one cannot
    be located, as when its argument is not linear in t. The first few `points` give the other symbols their values,
    `bits` is the precision, and each number in `blurred` stands for any that rounds to it.
    """
    possible = {1, -1}
    arguments = {repr(inner): inner for root in (reference, answer) for inner in tree.arguments(root, "impulse")}
    if len(arguments) > _MOST:
        return None
    with precision(bits):
        for argument in arguments.values():
            for point in points[:4]:
                if "t" not in point or (instant := sampling.crossing(argument, point, "t")) is None:
                    return None
                values = {name: ball(value) for name, value in point.items()} | {"t": instant}
                firing, quiet = (
                    BallEvaluator(values, blurred=blurred, impulses=True),
                    BallEvaluator(values, blurred=blurred),
                )
                wanted, given = (firing(root) - quiet(root) for root in (reference, answer))
                if not (quiet(argument).contains(0) and wanted.is_finite() and given.is_finite()):
                    return None
                possible = {sign for sign in possible if wanted.overlaps(sign * given)}
    return possible
