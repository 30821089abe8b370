"""Evaluates formulas in ball arithmetic, where every value carries a proven bound on its error."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from flint import acb, arb, ctx

from actors.symbolic.parsing.tree import Node

Ball: TypeAlias = Any
_PRECISION_LOCK = threading.RLock()


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """Sets FLINT's precision for the block. There is one for the whole process, so threads take turns."""
    with _PRECISION_LOCK:
        before, ctx.prec = ctx.prec, bits
        try:
            yield
        finally:
            ctx.prec = before


def ball(value: complex) -> Ball:
    return acb(value.real, value.imag) if isinstance(value, complex) else acb(value)


class BallEvaluator:
    """Evaluates trees at one point, which gives a value to each symbol."""

    def __init__(
        self, point: Mapping[str, Ball], *, blurred: frozenset[Node] = frozenset(), impulses: bool = False
    ) -> None:
        """Prepares to evaluate at `point`, which maps each symbol to its value.

        A number in `blurred` stands for every number that rounds to it. A Dirac impulse counts as 0, unless `impulses`
        is set and it fires at the point: then it counts as its area.
        """
        self._point = {"j": acb(0, 1), "pi": acb.pi(), "e": acb(1).exp(), **point}
        self._blurred = blurred
        self._impulses = impulses

    def __call__(self, node: Node) -> Ball:
        if type(node) is str:
            return self._point[node]
        if type(node) is int:
            return acb(arb(node, 0.5) if node in self._blurred else node)
        tag = node[0]
        if tag == "*":
            total = acb(1)
            for factor in node[1]:
                total *= self(factor)
            for factor in node[2]:
                total /= self(factor)
            return total
        if tag == "+":
            total = acb(0)
            for term in node[1]:
                total += self(term)
            for term in node[2]:
                total -= self(term)
            return total
        if tag == "decimal":
            digits = acb(arb(node[1], 0.5) if node in self._blurred else node[1])
            return digits * acb(10) ** node[2] if node[2] >= 0 else digits / acb(10) ** -node[2]
        if tag == "^":
            return self(node[1]) ** node[2]
        if tag == "pow":
            return self(node[1]) ** self(node[2])
        return self._call(node[1], node[2]) if tag == "call" else acb(1)

    def _call(self, name: str, argument: Node) -> Ball:
        value = self(argument)
        if not value.is_finite():
            return acb("nan")
        if name == "abs":
            return acb(abs(value))
        if name == "factorial":
            return (value + 1).gamma()
        if name == "arg":
            return acb(value.arg())
        if name in ("step", "sign"):
            sign = 1 if value.real > 0 else -1 if value.real < 0 else 0
            return acb(sign if name == "sign" else (sign + 1) / 2)
        if name == "impulse":
            if not (self._impulses and value.contains(0)):
                return acb(0)
            later = BallEvaluator({**self._point, "t": self._point.get("t", 0) + 1})
            return 1 / acb(abs(later(argument) - value))
        return getattr(value, name)()
