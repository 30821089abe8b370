"""Exact modified nodal analysis of a netlist in CircuitSense's dialect, which is Lcapy's."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import flint

Polynomial = Any
_FIELDS = {"R": 2, "L": 2, "C": 2, "V": 2, "I": 2, "E": 4, "G": 4, "F": 3, "H": 3}
"""For each kind of part, how many fields stand between its name and its value."""


class Unsolvable(Exception):
    pass


@dataclass(frozen=True)
class Part:
    name: str
    plus: str
    minus: str
    control: tuple[str, ...]
    symbol: str

    @property
    def kind(self) -> str:
        return self.name[0]


def read_netlist(text: str) -> dict[str, Part]:
    parts = {}
    for line in text.splitlines():
        name, *fields = line.partition(";")[0].split() or ["#"]
        if name[0] in "#*.":
            continue
        if name[0] not in _FIELDS or len(fields) < _FIELDS[name[0]]:
            raise Unsolvable(f"cannot read the part {line.strip()!r}")
        values = [word for word in fields[_FIELDS[name[0]] :] if word not in ("step", "dc", "ac", "s")]
        symbol = values[0].strip("{}") if values else name
        if not (symbol.isascii() and symbol.isidentifier()) or symbol == "s":
            raise Unsolvable(f"the value of {name} is not a symbol")
        parts[name] = Part(name, fields[0], fields[1], tuple(fields[2 : _FIELDS[name[0]]]), symbol)
    return parts


class Circuit:
    """Every part but a capacitor or a current source gets a branch current, so that all entries are polynomials."""

    def __init__(self, parts: dict[str, Part], *, at_dc: bool = False) -> None:
        self.parts = parts
        names = ["s", *sorted({part.symbol for part in parts.values()})]
        self._ring = flint.fmpz_mpoly_ctx.get(names, "lex")
        self._symbols = dict(zip(names, self._ring.gens(), strict=True))
        self._rows: dict[str, dict[str, Polynomial]] = defaultdict(lambda: defaultdict(lambda: self._ring.constant(0)))
        for part in parts.values():
            self._stamp(part, 0 if at_dc else self._symbols["s"])
        self._rows.pop("0", None)

    def _stamp(self, part: Part, s: Polynomial) -> None:
        """Rows and columns are nodes, `i <part>` for branch currents, and `= <source>` for the right-hand side."""
        value, own = self._symbols[part.symbol], f"i {part.name}"
        across = {part.plus: 1, part.minus: -1} if part.plus != part.minus else {}
        if part.kind in "EG":
            control = {part.control[0]: 1, part.control[1]: -1} if len(set(part.control)) == 2 else {}
        else:
            control = {f"i {name}": 1 for name in part.control}
        # The current through the part from + to -. Lcapy's G and I sources drive theirs the other way.
        factor, terms = {
            "C": (s * value, across),
            "G": (-value, control),
            "F": (value, control),
            "I": (-1, {f"= {part.name}": -1}),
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

    def _add(self, row: str, factor: Polynomial, terms: dict[str, int]) -> None:
        for column, weight in terms.items():
            self._rows[row][column] += factor * weight

    def _ratio(self, output: dict[str, int], drive: dict[str, Polynomial]) -> tuple[Polynomial, Polynomial]:
        """Fraction-free elimination of the system, bordered by the output's row."""
        unknowns = list(self._rows)
        if not set(output) <= {*unknowns, "0"}:
            raise Unsolvable("the circuit has no such node or source")
        zero = self._ring.constant(0)
        matrix = [
            [*(row[name] for name in unknowns), sum((row[f"= {name}"] * size for name, size in drive.items()), zero)]
            for row in self._rows.values()
        ]
        matrix.append([*(zero - output.get(name, 0) for name in unknowns), zero])
        pivot = zero + 1
        for k in range(len(unknowns)):
            candidates = [i for i in range(k, len(unknowns)) if matrix[i][k] != 0]
            if not candidates:
                raise Unsolvable("the circuit's equations are singular")
            best = min(candidates, key=lambda i: len(matrix[i][k]))
            matrix[k], matrix[best] = matrix[best], matrix[k]
            previous, pivot = pivot, matrix[k][k]
            for i in range(k + 1, len(matrix)):
                pairs = zip(matrix[i], matrix[k], strict=True)
                matrix[i] = [(entry * pivot - matrix[i][k] * above) / previous for entry, above in pairs]
        return matrix[-1][-1], pivot

    def transfer(self, source: str, part: str) -> str:
        if source not in self.parts or part not in self.parts:
            raise Unsolvable("the circuit has no such part")
        target = self.parts[part]
        output = {target.plus: 1, target.minus: -1} if target.plus != target.minus else {}
        return _formula(*self._ratio(output, {source: 1}))

    def step_response(self, unknown: str) -> str:
        """Of a node's voltage, or of `i <source>`, with every source a step."""
        sources = {name: self._symbols[part.symbol] for name, part in self.parts.items() if part.kind in "VI"}
        numerator, denominator = self._ratio({unknown: 1}, sources)
        return _formula(numerator, denominator * self._symbols["s"])

    def answer(self, question: str) -> str:
        if found := re.search(r"transfer function from (\w+) to (\w+)", question):
            return f"H(s) = {self.transfer(found[1], found[2])}"
        if found := re.search(r"\bnode (\w+)", question):
            return f"Vn{found[1]}(s) = {self.step_response(found[1])}"
        if found := re.search(r"current i(v\d+)", question, re.IGNORECASE):
            return f"I{found[1].upper()}(s) = {self.step_response(f'i {found[1].upper()}')}"
        raise Unsolvable("the question is of an unknown kind")


def _formula(numerator: Polynomial, denominator: Polynomial) -> str:
    common = numerator.gcd(denominator) * (1 if denominator.leading_coefficient() > 0 else -1)
    numerator, denominator = numerator / common, denominator / common
    return str(numerator) if denominator == 1 else f"({numerator})/({denominator})"
