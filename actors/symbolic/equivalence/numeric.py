"""Compares any two formulas at sample points.

NumPy evaluates every point in doubles, which finds the likeliest difference at once. Doubles can both invent a
difference and hide one, so only ball arithmetic settles a point, and agreement must hold there at all of them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from actors.symbolic.equivalence import impulses, sampling
from actors.symbolic.equivalence.balls import Ball, BallEvaluator, ball, precision
from actors.symbolic.equivalence.sampling import Sample
from actors.symbolic.parsing import tree
from actors.symbolic.parsing.tree import Expression, Node

_UFUNCS = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "sqrt", "log", "abs")},
    **{"a" + name: getattr(np, "arc" + name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "arg": np.angle,
    "sign": lambda value: np.sign(value.real),
    "step": lambda value: np.heaviside(value.real, 0.5),
    "impulse": np.zeros_like,
    # Doubles only choose the order of the points, so Stirling's formula is near enough.
    "factorial": lambda value: np.sqrt(2 * np.pi * value) * (value / np.e) ** value,
}
_LEAST_INSIDE = 10
"""The fewest points inside the formulas' real domain that let the points outside it be ignored."""
_SETTLED_SHARE = 0.25
"""The share of the sample points that must give precise, finite values before the formulas can count as equal."""


def _doubles(node: Node, columns: Mapping[str, Any]) -> Any:
    """A tree's values at all the points at once, in complex doubles."""
    match node:
        case str():
            return columns[node]
        case int():
            return np.complex128(node if node.bit_length() < 1000 else np.inf)
        case ("decimal", digits, exponent):
            return np.complex128(float(f"{digits}e{exponent}"))
        case ("+" | "*" as tag, first, second):
            total = np.complex128(1 if tag == "*" else 0)
            for child in first:
                total = (np.add if tag == "+" else np.multiply)(total, _doubles(child, columns))
            for child in second:
                total = (np.subtract if tag == "+" else np.divide)(total, _doubles(child, columns))
            return total
        case ("^", base, exponent):
            return _doubles(base, columns) ** exponent
        case ("pow", base, exponent):
            return _doubles(base, columns) ** _doubles(exponent, columns)
        case ("call", name, argument):
            return _UFUNCS[name](_doubles(argument, columns)) + 0j
    return np.complex128(1)


def _most_suspect_first(reference: Node, answer: Node, points: list[Sample]) -> list[Sample]:
    """The points, sorted so that those at which the formulas seem to differ most, ignoring the sign, come first."""
    columns = {name: np.array([point[name] for point in points]) for name in points[0]}
    constants = {"j": np.complex128(1j), "pi": np.complex128(np.pi), "e": np.complex128(np.e)}
    with np.errstate(all="ignore"):
        wanted, given = _doubles(reference, columns | constants), _doubles(answer, columns | constants)
        gaps = np.minimum(abs(wanted - given), abs(wanted + given)) / (abs(wanted) + abs(given))
    order = np.argsort(-np.nan_to_num(np.broadcast_to(gaps, len(points)), nan=1e-9), kind="stable")
    return [points[index] for index in order]


def _sharp(value: Ball, bits: int) -> bool:
    """Whether a value is finite, and either exactly zero or accurate to more than half of `bits` bits."""
    return bool(value.is_finite() and (value.is_zero() or value.rel_accuracy_bits() > bits // 2))


def _signs_at(reference: Node, answer: Node, point: Sample, bits: int) -> tuple[set[int] | None, bool]:
    """Compares two formulas at one point, and gives the possible signs and whether only the answer is undefined there.

    The signs hold 1 if the values may be equal and -1 if they may be opposite, so an empty set proves a difference.
    They are None if a value is not finite, or is too imprecise even at four times `bits`.
    """
    for attempt in (bits, 4 * bits):
        with precision(attempt):
            evaluate = BallEvaluator({name: ball(value) for name, value in point.items()})
            wanted, given = evaluate(reference), evaluate(answer)
            if not (wanted.is_finite() and given.is_finite()):
                continue
            signs = {sign for sign in (1, -1) if wanted.overlaps(sign * given)}
            # Cancellation down to zero never looks sharp, so it is judged by its size at the higher precision.
            vanishes = attempt > bits and abs(wanted) + abs(given) < ball(2).real ** (-2 * bits)
            if not signs or vanishes or (_sharp(wanted, bits) and _sharp(given, bits)):
                return signs, False
    return None, bool(wanted.is_finite() and not given.is_finite())


def _both_unreal(reference: Node, answer: Node, point: Sample, bits: int) -> bool:
    """Whether both formulas take a root or a logarithm of a negative number at the point, as for a speed above c.

    Such a point is outside the domain for which they were written, and there only the choice of branch is compared.
    """
    with precision(bits):
        evaluate = BallEvaluator({name: ball(value) for name, value in point.items()})

        def is_unreal(root: Node) -> bool:
            bases = [node[1] for node in tree.walk(root) if type(node) is tuple and node[0] == "pow"]
            values = map(evaluate, [*bases, *tree.arguments(root, "sqrt", "log")])
            return any(value.imag.is_zero() and value.real < 0 for value in values)

        return is_unreal(reference) and is_unreal(answer)


def ratio(reference: Expression, answer: Expression) -> int | str:
    """Compares two formulas: 1 if equal, -1 if opposite, 0 if neither, or a text that says why it cannot tell.

    Raises `ZeroDivisionError` if no point could be compared, and at some point only the answer has no value.
    """
    drawn = sampling.samples(reference, answer)
    bits = sampling.bits_needed(reference, answer)
    signs, settled, undefined = {1, -1}, 0, 0
    points = _most_suspect_first(reference.tree, answer.tree, drawn)
    if not sampling.affordable(len(points), bits, reference, answer):
        # One point can still prove a difference.
        differs = _signs_at(reference.tree, answer.tree, points[0], sampling.LEAST_BITS)[0] == set()
        return 0 if differs else "the formulas are too large to evaluate at the precision that they need"
    outside, signs_outside = 0, {1, -1}
    for point in points:
        here, answer_failed = _signs_at(reference.tree, answer.tree, point, bits)
        if answer_failed:
            undefined += 1
        if here is not None and 1 not in here and _both_unreal(reference.tree, answer.tree, point, bits):
            outside += 1
            signs_outside &= here
        elif here is not None:
            settled += 1
            signs &= here
            if not signs:
                return 0
    if undefined and not settled:
        raise ZeroDivisionError
    if outside and settled < _LEAST_INSIDE:
        # The formulas are hardly ever real, so their principal branches are what they mean.
        return max(signs & signs_outside, default=0)
    if settled + outside < _SETTLED_SHARE * len(points):
        return f"only {settled} of {len(points)} sample points could be evaluated"
    at_impulses = impulses.signs(reference.tree, answer.tree, drawn, bits)
    if at_impulses is None:
        return "an impulse cannot be located"
    return max(signs & at_impulses, default=0)
