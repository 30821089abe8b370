"""Words and answers the perception questions, which ask what a picture shows and need no analysis."""

import re
from collections.abc import Callable, Iterable

from environments.circuits.exact import signals
from environments.circuits.exact.algebra import Unsolvable
from environments.circuits.exact.netlist import OP_AMP_GAIN, Part, read_netlist

HOW_MANY = "How many {}s does this circuit have?"
WHAT_KIND = "What kind of component joins node {} and node {}?"
WHICH_NODES = "Which two nodes does {} join?"
WHICH_PARTS = "Which resistors, capacitors and inductors are connected to node {}?"
HOW_MANY_BLOCKS = "How many blocks does this diagram have?"
HOW_MANY_SUMS = "How many summing junctions does this diagram have?"
WHICH_SIGNAL = "Which signal is the input of the block {}?"
KINDS = {
    "R": "resistor",
    "C": "capacitor",
    "L": "inductor",
    "V": "independent voltage source",
    "I": "independent current source",
    "E": "voltage-controlled voltage source",
    "G": "voltage-controlled current source",
    "F": "current-controlled current source",
    "H": "current-controlled voltage source",
}


def kind_of(part: Part) -> str:
    """A part's kind, as the picture shows it. An op-amp and an ammeter are sources only in the netlist."""
    if part.value == OP_AMP_GAIN:
        return "op-amp"
    return KINDS[part.kind] if part.value else "ammeter"


def listed(names: Iterable[str]) -> str:
    """Names in natural order, as English: "R1, R2 and R10"."""
    *first, last = sorted(names, key=lambda name: (name.rstrip("0123456789"), len(name), name)) or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def _only(found: list[str], what: str) -> str:
    if len(found) != 1:
        raise Unsolvable(f"the netlist has {len(found)} {what}, not one")
    return found[0]


def _how_many(netlist: str, kind: str) -> str:
    if kind not in (*KINDS.values(), "op-amp"):
        raise Unsolvable(f"{kind}s cannot be counted")
    return str(sum(kind_of(part) == kind for part in read_netlist(netlist).values()))


def _what_kind(netlist: str, *nodes: str) -> str:
    parts = read_netlist(netlist).values()
    return _only([kind_of(part) for part in parts if {part.plus, part.minus} == {*nodes}], "parts between those nodes")


def _which_nodes(netlist: str, name: str) -> str:
    parts = read_netlist(netlist).values()
    return _only([f"nodes {listed([p.plus, p.minus])}" for p in parts if p.name == name], f"parts named {name}")


def _which_parts(netlist: str, node: str) -> str:
    parts = read_netlist(netlist).values()
    return listed(part.name for part in parts if part.kind in "RLC" and node in (part.plus, part.minus))


def _block_inputs(netlist: str) -> list[tuple[str, str]]:
    """Each block, with the signal that enters it."""
    formulas = signals.read_equations(netlist).values()
    return [pair for formula in formulas for pair in re.findall(r"\b([GH]\d+)\s*\*\s*(\w+)", formula)]


def _how_many_sums(netlist: str) -> str:
    equations = signals.read_equations(netlist)
    flowing = {signals.INPUT, *equations} - {block for block, _ in _block_inputs(netlist)}
    return str(sum(len(flowing.intersection(signals.names_in(formula))) > 1 for formula in equations.values()))


def _which_signal(netlist: str, name: str) -> str:
    return _only([signal for block, signal in _block_inputs(netlist) if block == name], f"blocks named {name}")


_ANSWERS: dict[str, Callable[..., str]] = {
    HOW_MANY: _how_many,
    WHAT_KIND: _what_kind,
    WHICH_NODES: _which_nodes,
    WHICH_PARTS: _which_parts,
    HOW_MANY_BLOCKS: lambda netlist: str(len(_block_inputs(netlist))),
    HOW_MANY_SUMS: _how_many_sums,
    WHICH_SIGNAL: _which_signal,
}


def observe(netlist: str, question: str) -> str | None:
    """The answer to a perception question, or None if the question has none of this module's wordings.

    Raises `Unsolvable` if the netlist cannot be read, or gives no single answer.
    """
    for template, answer in _ANSWERS.items():
        if found := re.fullmatch(re.escape(template).replace(r"\{\}", r"([\w -]{1,40})"), question):
            return answer(netlist, *found.groups())
    return None
