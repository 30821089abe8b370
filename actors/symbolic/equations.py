"""Whether two equations, each given as its left side less its right, are rearrangements of one another."""

from typing import Any

from flint import nmod_poly

from actors.symbolic import exact, limits, sampling
from actors.symbolic.balls import Ball, Evaluator, ball, precision
from actors.symbolic.limits import Unreadable
from actors.symbolic.tree import Expression, Node

_POINTS = 48


def exactly(reference: Expression, answer: Expression, unknowns: list[str]) -> bool:
    """Along a random line through the unknowns, both must have the same zeros, modulo a large prime."""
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
    one = nmod_poly([1], point.prime)
    match node:
        case str() if node in line:
            return line[node], one
        case ("+" | "*" as tag, first, second):
            top, bottom = one * int(tag == "*"), one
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
    if bottom.is_zero():
        raise ZeroDivisionError
    if max(top.degree(), bottom.degree()) * power > limits.EQUATION_DEGREE:
        raise Unreadable(f"the equation's degree is beyond {limits.EQUATION_DEGREE:,}")


def numerically(reference: Expression, answer: Expression, unknowns: list[str]) -> bool | str:
    """Equal if their ratio is free of the unknowns. Otherwise each one's solutions are tried in the other."""
    points = sampling.samples(reference, answer, count=_POINTS)
    with precision(2 * sampling.bits_needed(reference, answer)):
        values = [{name: ball(value) for name, value in point.items()} for point in points]
        if unknowns and _proportional(reference.tree, answer.tree, values, unknowns):
            return True
        forwards = _solutions_satisfy(reference.tree, answer.tree, values, unknowns)
        backwards = _solutions_satisfy(answer.tree, reference.tree, values, unknowns)
        if forwards and _vanishes(answer.tree, values):
            return False
    if forwards is False or backwards is False:
        return False
    return True if forwards and backwards else "the equations are not proportional, and cannot both be solved"


def _vanishes(equation: Node, points: list[dict[str, Ball]]) -> bool:
    return all(Evaluator(point)(equation).contains(0) for point in points)


def _proportional(reference: Node, answer: Node, points: list[dict[str, Ball]], unknowns: list[str]) -> bool:
    settled = 0
    for point, other in zip(points, points[1:], strict=False):
        here, there = Evaluator(point), Evaluator(point | {name: other[name] for name in unknowns})
        left, right = here(reference) * there(answer), there(reference) * here(answer)
        if not left.overlaps(right):
            return False
        settled += left.rel_accuracy_bits() > 100 and right.rel_accuracy_bits() > 100 and not left.contains(0)
    return 4 * settled >= len(points)


def _solutions_satisfy(solved: Node, other: Node, points: list[dict[str, Ball]], unknowns: list[str]) -> bool | None:
    """None if `solved` is linear in no unknown, or if too few of its solutions can be tried."""
    for name in unknowns:
        settled = 0
        for point in points:
            at_one, at_two = (Evaluator(point | {name: ball(place)})(solved) for place in (1, 2))
            root = 1 + at_one / (at_one - at_two)
            evaluate = Evaluator(point | {name: root})
            residue, rest = evaluate(solved), evaluate(other)
            if not (
                root.rel_accuracy_bits() > 100 and residue.is_finite() and residue.contains(0) and rest.is_finite()
            ):
                continue
            if not rest.contains(0):
                return False
            settled += 1
        if 4 * settled >= len(points):
            return True
    return None
