"""Decides whether two equations, each given as its left side less its right, are rearrangements of one another."""

from itertools import pairwise
from typing import Any

from flint import nmod_poly

from actors.symbolic.equivalence import exact, sampling
from actors.symbolic.equivalence.balls import Ball, BallEvaluator, ball, precision
from actors.symbolic.parsing import limits
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.parsing.tree import Expression, Node

_POINTS = 48
_SHARP_BITS = 100
"""A point counts as settled only if its values are known to more bits than this."""


def exactly(reference: Expression, answer: Expression, unknowns: list[str]) -> bool:
    """Whether two rational equations have the same zeros along a random line through the unknowns, modulo a prime.

    An equation with no unknown left must equal the other, but for the sign. Raises `ZeroDivisionError` if one has no
    value, and `Unreadable` if its degree is too high.
    """
    for attempt in range(3):
        point = exact.point_for(reference.tree, answer.tree, attempt=attempt)
        line = {name: nmod_poly([point[name], point[name + " slope"]], point.prime) for name in unknowns}
        try:
            (a, b), (c, d) = _along(reference.tree, line, point), _along(answer.tree, line, point)
        except ZeroDivisionError:
            continue
        wanted, given = a // a.gcd(b), c // c.gcd(d)
        if wanted.degree() < 1 or given.degree() < 1:
            # With no unknown left there is nothing to rearrange, and only the same statement will do.
            return bool(a * d in (c * b, -c * b))
        return bool(wanted * given.leading_coefficient() == given * wanted.leading_coefficient())
    raise ZeroDivisionError


def _along(node: Node, line: dict[str, Any], point: exact.Point) -> tuple[Any, Any]:
    """A tree's numerator and denominator, as polynomials in t modulo `point.prime`.

    `line` gives each unknown as a + b·t, and `point` gives the other names' values. Raises `ZeroDivisionError` for a
    zero denominator, and `Unreadable` if the degree is too high.
    """
    one = nmod_poly([1], point.prime)
    match node:
        case str() if node in line:
            return line[node], one
        case ("+" | "*" as tag, first, second):
            top, bottom = one * (1 if tag == "*" else 0), one
            for index, child in enumerate((*first, *second)):
                a, b = _along(child, line, point)
                if tag == "+":
                    top = top * b + (a if index < len(first) else -a) * bottom
                else:
                    a, b = (a, b) if index < len(first) else (b, a)
                    top *= a
                bottom *= b
                _check(top, bottom, 1)
            return top, bottom
        case ("^", base, exponent):
            top, bottom = _along(base, line, point)[:: 1 if exponent >= 0 else -1]
            _check(top, bottom, abs(exponent))
            return top ** abs(exponent), bottom ** abs(exponent)
    over, under = exact.evaluate(node, point, point.prime)
    return one * over, one * under


def _check(top: Any, bottom: Any, power: int) -> None:
    """Raises `ZeroDivisionError` if `bottom` is 0, and `Unreadable` if (top/bottom)^power has too high a degree."""
    if bottom.is_zero():
        raise ZeroDivisionError
    if max(top.degree(), bottom.degree()) * power > limits.EQUATION_DEGREE:
        raise Unreadable(f"the equation's degree is beyond {limits.EQUATION_DEGREE:,}")


def numerically(reference: Expression, answer: Expression, unknowns: list[str]) -> bool | str:
    """Whether two equations have the same solutions, judged at sample points; or a text that says why it cannot tell.

    They do if their ratio is free of the unknowns. Failing that, each is solved for each unknown where it can be, and
    its solutions are tried in the other.
    """
    points = sampling.samples(reference, answer, count=_POINTS)
    wanted, given = reference.tree, answer.tree
    bits = sampling.bits_needed(reference, answer)
    if not sampling.affordable(len(points) * 10 * (len(unknowns) + 1), bits, reference, answer):
        return "the equations are too large to evaluate at the precision that they need"
    with precision(bits):
        values = [{name: ball(value) for name, value in point.items()} for point in points]
        if unknowns and _proportional(wanted, given, values, unknowns):
            return True
        for held in ({}, *({name: ball(0)} for name in unknowns)):
            if {_vanishes(side, values, held) for side in (wanted, given)} == {True, False}:
                return False
        forwards = {name: _solutions_satisfy(wanted, given, values, name) for name in unknowns}
        backwards = {name: _solutions_satisfy(given, wanted, values, name) for name in unknowns}
    if False in (*forwards.values(), *backwards.values()):
        return False
    # If both can be solved for one unknown but only one for another, an extra factor may be hiding solutions.
    shared = any(forwards[name] and backwards[name] for name in unknowns)
    if any(forwards.values()) and any(backwards.values()) and (forwards == backwards or not shared):
        return True
    return "the equations are not proportional, and cannot both be solved"


def _vanishes(equation: Node, points: list[dict[str, Ball]], held: dict[str, Ball]) -> bool | None:
    """Whether `equation`, a left side less its right, may be zero at every point at which it is finite.

    The values in `held` replace those of each point. None if the equation is finite at no point.
    """
    at_points = (BallEvaluator(point | held)(equation) for point in points)
    values = [value for value in at_points if value.is_finite()]
    return all(value.contains(0) for value in values) if values else None


def _proportional(reference: Node, answer: Node, points: list[dict[str, Ball]], unknowns: list[str]) -> bool:
    """Whether the ratio of the two equations stays the same when only the unknowns change.

    Also False if fewer than a quarter of the points give precise, non-zero values to show that.
    """
    settled = 0
    for point, other in pairwise(points):
        here, there = BallEvaluator(point), BallEvaluator(point | {name: other[name] for name in unknowns})
        left, right = here(reference) * there(answer), there(reference) * here(answer)
        if not left.overlaps(right):
            return False
        if left.rel_accuracy_bits() > _SHARP_BITS and right.rel_accuracy_bits() > _SHARP_BITS and not left.contains(0):
            settled += 1
    return 4 * settled >= len(points)


def _solutions_satisfy(solved: Node, other: Node, points: list[dict[str, Ball]], name: str) -> bool | None:
    """Whether the solutions of the equation `solved` for the unknown `name` also satisfy the equation `other`.

    None if too few points tell, as when `solved` is linear in neither that unknown nor its reciprocal.
    """
    for power in (1, -1):
        settled = 0
        for point in points:
            one, two, far = (BallEvaluator(point | {name: ball(place) ** power})(solved) for place in (1, 2, 8))
            root = (1 + one / (one - two)) ** power
            rest = BallEvaluator(point | {name: root})(other)
            if far.overlaps(7 * two - 6 * one) and root.rel_accuracy_bits() > _SHARP_BITS and rest.is_finite():
                if not rest.contains(0):
                    return False
                settled += 1
        if 4 * settled >= len(points):
            return True
    return None
