"""Rational functions and linear systems over FLINT's polynomials."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import flint

Polynomial = Any
_MOST_PRODUCTS = 1_000_000
"""The most pairs of terms in one multiplication. A formula that needs more could not be compared anyway."""
_MOST_WORK = 10_000_000
"""The most pairs of terms multiplied in a whole elimination, which take about a second."""
_TOO_LARGE = "its formula is too large to derive"


class Unsolvable(Exception):
    """No answer can be derived. The message says why."""


def symbols(names: Iterable[str]) -> dict[str, Polynomial]:
    """A polynomial variable for `s` and for each of the names, by name. All belong to one ring."""
    ordered = ["s", *sorted(set(names) - {"s"})]
    return dict(zip(ordered, flint.fmpq_mpoly_ctx.get(ordered, "lex").gens(), strict=True))


def times(first: Polynomial, second: Polynomial) -> Polynomial:
    """The product of two polynomials. Raises `Unsolvable` if it would be too large."""
    if len(first) * len(second) > _MOST_PRODUCTS:
        raise Unsolvable(_TOO_LARGE)
    return first * second


@dataclass(frozen=True)
class RationalFunction:
    """A quotient of two polynomials.

    One that `of` makes is in lowest terms, so that equal functions compare equal and print alike.
    """

    top: Polynomial
    bottom: Polynomial

    @classmethod
    def of(cls, top: Polynomial, bottom: Polynomial = 1) -> Self:
        if bottom == 0:
            raise Unsolvable("it divides by zero")
        bottom = top * 0 + bottom
        common = top.gcd(bottom) * bottom.leading_coefficient()
        return cls(top / common, bottom / common)

    def __neg__(self) -> "RationalFunction":
        return RationalFunction(-self.top, self.bottom)

    def __add__(self, other: "RationalFunction") -> "RationalFunction":
        return self.of(times(self.top, other.bottom) + times(other.top, self.bottom), times(self.bottom, other.bottom))

    def __sub__(self, other: "RationalFunction") -> "RationalFunction":
        return self + -other

    def __mul__(self, other: "RationalFunction") -> "RationalFunction":
        return self.of(times(self.top, other.top), times(self.bottom, other.bottom))

    def __truediv__(self, other: "RationalFunction") -> "RationalFunction":
        return self * RationalFunction(other.bottom, other.top)

    @property
    def names(self) -> set[str]:
        degrees = zip(self.top.context().names(), self.top.degrees(), self.bottom.degrees(), strict=True)
        return {name for name, *powers in degrees if max(powers) > 0}

    def at(self, values: Mapping[str, Any]) -> Any:
        """The exact value, given a rational number for each symbol. A symbol that is not given is 0."""
        point = [flint.fmpq(values.get(name, 0)) for name in self.top.context().names()]
        return self.top(*point) / self.bottom(*point)

    def at_infinite(self, name: str) -> "RationalFunction":
        """The limit as the symbol `name` goes to infinity. Raises `Unsolvable` if the function grows without bound."""
        top, bottom = self.top, self.bottom
        while (lower := bottom.derivative(name)) != 0:
            top, bottom = top.derivative(name), lower
        if top.derivative(name) != 0:
            raise Unsolvable(f"it grows without bound with {name}")
        return self.of(top, bottom)

    def __str__(self) -> str:
        return self._factored

    @functools.cached_property
    def _factored(self) -> str:
        if self.top == 0:
            return "0"
        (above, top), (below, bottom) = _factors(self.top), _factors(self.bottom)
        scale = above / below
        if abs(scale.p) != 1 or not top:
            top.insert(0, str(abs(scale.p)))
        if scale.q != 1:
            bottom.insert(0, str(scale.q))
        text = ("-" if scale < 0 else "") + "*".join(top)
        return f"{text}/({'*'.join(bottom)})" if len(bottom) > 1 else "/".join([text, *bottom])


def _factors(polynomial: Polynomial) -> tuple[Any, list[str]]:
    """A polynomial's constant factor, and the texts of its other factors in a fixed order."""
    scale, factors = polynomial.factor()
    texts = [
        (f"({factor})" if len(factor) > 1 else str(factor)) + (f"^{power}" if power > 1 else "")
        for factor, power in factors
    ]
    return scale, sorted((text.replace("^", "**") for text in texts), key=lambda text: (text[0] == "(", text))


def solve(rows: Sequence[Sequence[Polynomial]], output: Sequence[Polynomial]) -> tuple[Polynomial, Polynomial]:
    """Solves a linear system for the sum of its unknowns weighted by `output`, as a numerator and a denominator.

    Each row ends with its right-hand side. This is Bareiss's fraction-free elimination of the system, bordered by the
    weights. Raises `Unsolvable` if there is no unique solution, or if the work would be too large.
    """
    size, zero = len(rows), output[0] * 0
    matrix = [*map(list, rows), [*(-weight for weight in output), zero]]
    pivot, work = zero + 1, 0
    for k in range(size):
        candidates = [i for i in range(k, size) if matrix[i][k]]
        if not candidates:
            raise Unsolvable("its equations have no unique solution")
        best = min(candidates, key=lambda i: len(matrix[i][k]))
        matrix[k], matrix[best] = matrix[best], matrix[k]
        previous, pivot = pivot, matrix[k][k]
        for row in matrix[k + 1 :]:
            for j in range(k + 1, size + 1):
                work += len(row[j]) * len(pivot) + len(row[k]) * len(matrix[k][j])
                if work > _MOST_WORK:
                    raise Unsolvable(_TOO_LARGE)
                if row[j] or (row[k] and matrix[k][j]):
                    row[j] = (times(row[j], pivot) - times(row[k], matrix[k][j])) / previous
    return matrix[-1][-1], pivot
