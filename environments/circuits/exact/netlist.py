"""Reads netlists. CircuitSense writes Lcapy's dialect for symbolic items, and SPICE decks for numeric ones."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from environments.circuits.exact.algebra import Unsolvable
from environments.circuits.spice_numbers import number

MOST_PARTS = 80
OP_AMP_GAIN = "Ad"
"""The symbol that, as the gain of an E source, makes it an ideal op-amp: the solver lets it go to infinity."""
_CONTROLS = {"R": 0, "L": 0, "C": 0, "V": 0, "I": 0, "E": 2, "G": 2, "F": 1, "H": 1}
"""For each kind of part, how many fields stand between its nodes and its value."""
_DECK = re.compile(r"^\s*\.(title|control|op|end)\b", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Part:
    """One component of a netlist, whose kind is the first letter of its name.

    As in Lcapy, G and I sources drive their current out of `plus` into the circuit, and F sources out of `minus`.
    """

    name: str
    plus: str
    minus: str
    control: tuple[str, ...]
    value: str | Fraction

    @property
    def kind(self) -> str:
        return self.name[0]

    def reversed(self) -> "Part":
        return replace(self, plus=self.minus, minus=self.plus)

    def __str__(self) -> str:
        step = ["step"] if self.kind in "VI" and self.value else []
        return " ".join([self.name, self.plus, self.minus, *self.control, *step, str(self.value)])


def is_deck(text: str) -> bool:
    """Whether a netlist is a SPICE deck, whose G and I sources point the other way from Lcapy's."""
    return bool(_DECK.search(text))


def written(parts: Iterable[Part]) -> str:
    """The parts as a netlist in Lcapy's dialect."""
    return "\n".join(map(str, parts))


def _lines(text: str, deck: bool) -> Iterator[str]:
    if deck:
        # A deck's first line is its title, whatever it holds.
        text = re.sub(r"(?ms)^\s*\.CONTROL\b.*?^\s*\.ENDC\b", "", text.upper().partition("\n")[2])
    for line in text.splitlines():
        line = line.partition(";")[0].strip()
        if line and line[0] not in "#*" and not _DECK.match(line):
            yield line


def _part(line: str) -> Part:
    name, *fields = line.split()
    kind, controls = name[0], _CONTROLS.get(name[0], 0)
    values = fields[2 + controls :]
    if kind in "VI" and values and values[0].lower() in ("step", "dc", "ac", "s"):
        values = values[1:]
    # What follows a value is an initial condition or a common-mode gain, and only zero changes nothing.
    if kind not in _CONTROLS or len(fields) < 2 + controls or any(number(extra) != 0 for extra in values[1:]):
        raise Unsolvable(f"cannot read the netlist's line {line[:80]!r}")
    word = values[0].strip("{}") if values else name
    value = number(word)
    if value is None and not (word.isascii() and word.isidentifier() and word != "s"):
        raise Unsolvable(f"the value of {name[:80]} is neither a symbol nor a number")
    return Part(name, fields[0], fields[1], tuple(fields[2 : 2 + controls]), word if value is None else value)


def read_netlist(text: str) -> dict[str, Part]:
    """The parts of a netlist in either dialect, by name. Raises `Unsolvable` if it cannot be read."""
    parts: dict[str, Part] = {}
    deck = is_deck(text)
    for part in map(_part, _lines(text, deck)):
        if part.name in parts:
            raise Unsolvable(f"the netlist has two parts named {part.name}")
        if len(parts) == MOST_PARTS:
            raise Unsolvable(f"the netlist has more than {MOST_PARTS} parts")
        if deck and part.kind in "GI" and isinstance(part.value, Fraction):
            part = replace(part, value=-part.value)
        elif deck and isinstance(part.value, str):
            raise Unsolvable(f"the value of {part.name} is not a number")
        parts[part.name] = part
    nodes = {node for part in parts.values() for node in (part.plus, part.minus)}
    if "0" not in nodes:
        raise Unsolvable("the netlist has no node 0")
    for part in parts.values():
        if absent := [name for name in part.control if name not in (nodes if part.kind in "EG" else parts)]:
            raise Unsolvable(f"{part.name} is controlled by {absent[0]}, which the netlist lacks")
    return parts
