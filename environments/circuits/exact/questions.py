"""Reads what a question asks, in the published wording, and answers it from the netlist."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from environments.circuits.exact import perception, signals
from environments.circuits.exact.algebra import RationalFunction, Unsolvable
from environments.circuits.exact.netlist import Part, is_deck, read_netlist
from environments.circuits.exact.nodal import Circuit, Terms, between

_TRANSFER = re.compile(r"transfer function from (\w+) to (\w+)", re.IGNORECASE)
_CURRENT = re.compile(r"\bcurrent i_?([a-z]+\d+)\b|\bi_?([a-z]+\d+)\(s\)", re.IGNORECASE)
_VOLTAGE = re.compile(r"\bVn(\w+)\(s\)|(?:equation for|voltage of|voltage at) node (\w+)", re.IGNORECASE)
_MEASURED = re.compile(r"What is the (?:current|value of) (\w+) in this circuit", re.IGNORECASE)
_PRINT = r"(?im)^\s*print\s+(-?)([iv])\((\w+)(?:,\s*(\w+))?\)\s*;\s*measurement of {}\s*$"


@dataclass(frozen=True)
class DerivedFormula:
    label: str
    value: RationalFunction

    def __str__(self) -> str:
        return f"{self.label}(s) = {self.value}"


@dataclass(frozen=True)
class MeterReading:
    """What a meter shows at the operating point."""

    value: float
    unit: str

    def __str__(self) -> str:
        return f"{self.value:.9g} {self.unit}"


@dataclass(frozen=True)
class AskedQuantity:
    """The voltage, current or transfer function that a question asks for."""

    label: str
    output: Terms
    source: str | None = None
    """The input of a transfer function. Without one, the quantity is the response to steps in all the sources."""

    def of(self, circuit: Circuit) -> DerivedFormula:
        value = circuit.transfer(self.source, self.output) if self.source else circuit.step_response(self.output)
        return DerivedFormula(self.label, value)


def _named(name: str, parts: Mapping[str, Part]) -> Part:
    if part := parts.get(name) or next((each for each in parts.values() if each.name.lower() == name.lower()), None):
        return part
    raise Unsolvable(f"the netlist has no {name[:80]}")


def asked(question: str, parts: Mapping[str, Part]) -> AskedQuantity:
    """Reads which quantity a symbolic question asks for. Raises `Unsolvable` for an unknown wording or part."""
    if found := _TRANSFER.search(question):
        target = _named(found[2], parts)
        return AskedQuantity("H", between(target.plus, target.minus), _named(found[1], parts).name)
    if found := _CURRENT.search(question):
        name = _named(found[1] or found[2], parts).name
        return AskedQuantity(f"I{name}", {f"i {name}": 1})
    if found := _VOLTAGE.search(question):
        return AskedQuantity(f"Vn{found[1] or found[2]}", {found[1] or found[2]: 1})
    raise Unsolvable("the question is of a kind that cannot be derived")


def _reading(netlist: str, question: str) -> MeterReading:
    """The value of the meter that a question names. A deck's `print` lines say what each meter measures."""
    name = _MEASURED.search(question)
    if not name or not (meters := set(re.findall(_PRINT.format(name[1]), netlist))):
        raise Unsolvable("the netlist does not say what the question measures")
    if len(meters) > 1:
        raise Unsolvable(f"the netlist has {len(meters)} meters named {name[1]}")
    sign, kind, first, second = (word.upper() for word in meters.pop())
    output = {f"i {first}": 1} if kind == "I" else between(first, second or "0")
    value = Circuit(read_netlist(netlist), at_dc=True).response(output).at({})
    try:
        return MeterReading(float(-value if sign else value), "A" if kind == "I" else "V")
    except OverflowError:
        raise Unsolvable("the value is too large") from None


def derive(netlist: str, question: str, *, at_dc: bool = False) -> DerivedFormula | MeterReading | str:
    """The answer to a question: a formula, a meter's reading for a SPICE deck, or text for a perception question.

    With `at_dc`, a formula is derived with capacitors open and inductors shorted, or for a block diagram at s = 0.
    Raises `Unsolvable` if no answer can be derived.
    """
    question = " ".join(question.split())
    if (seen := perception.observe(netlist, question)) is not None:
        return seen
    if signals.is_diagram(netlist):
        if "C(s)/R(s)" not in question:
            raise Unsolvable("the question does not ask for C(s)/R(s)")
        value = signals.transfer(signals.read_equations(netlist))
        return DerivedFormula(
            "H", RationalFunction.of(value.top.subs({"s": 0}), value.bottom.subs({"s": 0})) if at_dc else value
        )
    if is_deck(netlist):
        return _reading(netlist, question)
    parts = read_netlist(netlist)
    return asked(question, parts).of(Circuit(parts, at_dc=at_dc))
