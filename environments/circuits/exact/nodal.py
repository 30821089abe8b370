"""Solves circuits by modified nodal analysis."""

from collections import defaultdict
from collections.abc import Mapping

import flint

from environments.circuits.exact.algebra import Polynomial, RationalFunction, Unsolvable, solve, symbols
from environments.circuits.exact.netlist import OP_AMP_GAIN, Part

Terms = Mapping[str, Polynomial]
"""A weighted sum.

Its keys are a node's name for its voltage, `i <part>` for a current from + to -, or `= <source>` for a source's value.
"""


def between(plus: str, minus: str) -> Terms:
    """The voltage of node `plus` less that of node `minus`, as a weighted sum."""
    return {plus: 1, minus: -1} if plus != minus else {}


class Circuit:
    """A circuit's nodal equations, in s. With `at_dc`, s is 0: capacitors are open and inductors are shorts.

    Each R, L, V, E and H part gets a branch current as an unknown, so that all entries are polynomials.
    """

    def __init__(self, parts: Mapping[str, Part], *, at_dc: bool = False) -> None:
        self.parts = parts
        self._symbols = symbols(part.value for part in parts.values() if isinstance(part.value, str))
        self._zero = self._symbols["s"] * 0
        self._rows: dict[str, dict[str, Polynomial]] = defaultdict(lambda: defaultdict(lambda: self._zero))
        for part in parts.values():
            self._stamp(part, self._zero if at_dc else self._symbols["s"])
        self._rows.pop("0", None)

    def _value(self, part: Part) -> Polynomial:
        if isinstance(part.value, str):
            return self._symbols[part.value]
        return self._zero + flint.fmpq(part.value.numerator, part.value.denominator)

    def _stamp(self, part: Part, s: Polynomial) -> None:
        """Adds a part's terms to the equations of its nodes, and of its own branch if it has one."""
        value, own, across = self._value(part), f"i {part.name}", between(part.plus, part.minus)
        control = between(*part.control) if part.kind in "EG" else {f"i {name}": 1 for name in part.control}
        if part.kind in "FH" and self.parts[part.control[0]].kind in "CGFI":
            raise Unsolvable(f"{part.name} is controlled by the current of {part.control[0]}, which is no unknown")
        factor, terms = {
            "C": (s * value, across),
            "G": (-value, control),
            "F": (value, control),
            "I": (1, {f"= {part.name}": 1}),
        }.get(part.kind, (1, {own: 1}))
        for node, sign in across.items():
            self._add(node, sign * factor, terms)
        if own in terms:
            factor, terms = {
                "R": (value, {own: 1}),
                "L": (s * value, {own: 1}),
                "V": (1, {f"= {part.name}": -1}),
            }.get(part.kind, (value, control))
            self._add(own, 1, across)
            self._add(own, -factor, terms)

    def _add(self, row: str, factor: Polynomial, terms: Terms) -> None:
        entries = self._rows[row]
        for column, weight in terms.items():
            entries[column] += factor * weight

    def _solve(self, output: Terms, drive: Terms) -> RationalFunction:
        # Branch rows first: their pivots are single terms, which keeps the minors small.
        unknowns = sorted(self._rows, key=lambda name: not name.startswith("i "))
        if not set(output) <= {*unknowns, "0"}:
            raise Unsolvable("the netlist has no such node or branch")
        rows = [
            [*(row[name] for name in unknowns), sum((row[f"= {n}"] * size for n, size in drive.items()), self._zero)]
            for row in map(self._rows.__getitem__, unknowns)
        ]
        if not rows:
            raise Unsolvable("its equations have no unique solution")
        ratio = RationalFunction.of(*solve(rows, [self._zero + output.get(name, 0) for name in unknowns]))
        return ratio.at_infinite(OP_AMP_GAIN) if OP_AMP_GAIN in self._symbols else ratio

    def transfer(self, source: str, output: Terms) -> RationalFunction:
        """The transfer function from one source to the output, with every other source at zero."""
        if source not in self.parts or self.parts[source].kind not in "VI":
            raise Unsolvable(f"the netlist has no source {source}")
        return self._solve(output, {source: 1})

    def response(self, output: Terms) -> RationalFunction:
        """The output with every source at its value."""
        return self._solve(output, {name: self._value(part) for name, part in self.parts.items() if part.kind in "VI"})

    def step_response(self, output: Terms) -> RationalFunction:
        return self.response(output) / RationalFunction.of(self._symbols["s"])
