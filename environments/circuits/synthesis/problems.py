"""One circuit or diagram, with its verified truth and the questions that are asked of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from environments.circuits.exact import signals
from environments.circuits.exact.algebra import RationalFunction, Unsolvable
from environments.circuits.exact.netlist import OP_AMP_GAIN, Part, written
from environments.circuits.exact.nodal import Circuit
from environments.circuits.exact.questions import DerivedFormula, asked
from environments.circuits.synthesis import Rejected, blocks, choices, draw_diagram, draw_schematic, grid
from environments.circuits.synthesis.canvas import Sheet
from environments.circuits.synthesis.checks import Lcapy, check_with_ngspice
from environments.circuits.synthesis.choices import GeneratedQuestion

LONGEST_TRUTH = 2400
"""The most characters in a truth: as many as in the longest that the authors' generator is known to have written."""
_ESSENTIAL = {0: ("R",), 1: ("L", "C"), 2: ("x", "y", "k", "z"), 4: ("Rint", "Cint", "Rf")}
"""By level, the prefixes of the symbols that the level is about. A truth with no such symbol is too trivial."""


@dataclass(frozen=True)
class Problem:
    netlist: str
    questions: Mapping[str, GeneratedQuestion]
    """The questions by kind: `symbolic`, `choice` and `perception`."""
    draw: Callable[[], Sheet]


def _reject_if_trivial_or_long(truth: RationalFunction, parts: Mapping[str, Part], level: int) -> None:
    names = truth.names - {"s", *(part.name for part in parts.values() if part.kind in "VI")}
    if len(names) < 2 or not any(name.startswith(_ESSENTIAL[level]) for name in names):
        raise Rejected("trivial truth")
    if len(str(truth)) > LONGEST_TRUTH:
        raise Rejected("truth too long")


def verified(random: Random, parts: Mapping[str, Part], question: str, level: int, lcapy: Lcapy) -> DerivedFormula:
    """The truth of a question, once ngspice and Lcapy have confirmed it.

    Raises `Rejected` if either does not, or if the truth is not unique, is trivial or is too long.
    """
    wanted = asked(question, parts)
    try:
        truth = wanted.of(Circuit(parts))
    except Unsolvable:
        raise Rejected("no unique solution") from None
    _reject_if_trivial_or_long(truth.value, parts, level)
    check_with_ngspice(random, parts, wanted, truth.value)
    lcapy.check(random, parts, wanted, truth.value)
    return truth


def _wording(random: Random, schematic: grid.Schematic) -> tuple[str, str, Callable[[], Sheet]]:
    """Picks a question, and gives its text, a phrase for the quantity asked, and a function that draws its picture."""
    draw = partial(draw_schematic.draw, schematic)
    free = [each.part for each in schematic.branches if each.part.kind in "RLC" and not (each.voltage or each.current)]
    ending = "in the s-domain. Give it as {}(s) = ..., in the labels of the circuit."
    if (pick := random.random()) < 0.4 and free and all(each.part.kind != "I" for each in schematic.branches):
        target = random.choice(free).name
        quantity = f"the transfer function from V1 to {target}"
        return f"What is {quantity} in this circuit?", quantity, partial(draw, output=target)
    if pick < 0.78:
        node = random.choice(sorted(set(schematic.nodes.values()) - {"0"}))
        question = f"Derive the nodal equation for node {node} {ending.format(f'Vn{node}')}"
        return question, f"Vn{node}(s), the voltage of node {node},", draw
    question = f"Find the solution for the voltage source current iv1 {ending.format('iv1')}"
    return question, "iv1(s), the current of V1,", partial(draw, source_current=True)


def _givens(parts: Mapping[str, Part], *, stepped: bool) -> str:
    """The sentences to add to a question, for what neither a picture nor a netlist says by itself.

    `stepped` adds that the sources are steps.
    """
    givens = ["Every independent source is a step at t = 0."] if stepped else []
    givens += [f"{part.name} drives its current into node {part.plus}." for part in parts.values() if part.kind == "I"]
    if any(part.value == OP_AMP_GAIN for part in parts.values()):
        givens.append("Op-amps are ideal: their gain Ad is infinite.")
    return "".join(f" {given}" for given in givens)


def _of_schematic(random: Random, schematic: grid.Schematic, level: int, lcapy: Lcapy) -> Problem:
    parts = schematic.parts()
    question, quantity, draw = _wording(random, schematic)
    truth, wanted = verified(random, parts, question, level, lcapy), asked(question, parts)
    givens = _givens(parts, stepped=not wanted.source)
    subcategory = "transfer_function" if wanted.source else "transient_response"
    symbolic = GeneratedQuestion(question + givens, str(truth.value if wanted.source else truth), subcategory)
    options = choices.formulas(
        random, parts, choices.misread, lambda each: asked(question, each).of(Circuit(each)).value
    )
    choice = GeneratedQuestion(
        f"Which expression is {quantity} in this circuit?{givens}", str(truth.value), subcategory, options
    )
    questions = {"symbolic": symbolic, "choice": choice, "perception": choices.of_schematic(random, schematic)}
    return Problem(written(parts.values()), questions, draw)


def _solved(diagram: blocks.Diagram) -> RationalFunction:
    return signals.transfer(signals.read_equations(diagram.netlist()))


def _of_diagram(random: Random, diagram: blocks.Diagram) -> Problem:
    try:
        truth, solved = blocks.mason(diagram), _solved(diagram)
    except Unsolvable:
        raise Rejected("no unique solution") from None
    if str(truth) != str(solved):
        raise Rejected("Mason's formula: another value")
    if not truth.names or (not diagram.contents and len(truth.names) < 2):
        raise Rejected("trivial truth")
    terms = "s alone" if diagram.contents else "the names of the blocks"
    quantity = f"the transfer function C(s)/R(s) of this block diagram, in terms of {terms}?"
    symbolic = GeneratedQuestion(f"What is {quantity}", str(truth), "transfer_function")
    options = choices.formulas(random, diagram, blocks.misread, _solved)
    choice = replace(symbolic, text=f"Which expression is {quantity}", options=options)
    questions = {"symbolic": symbolic, "choice": choice, "perception": choices.of_diagram(random, diagram)}
    return Problem(diagram.netlist(), questions, partial(draw_diagram.draw, diagram))


def problem(random: Random, subject: grid.Schematic | blocks.Diagram, level: int, lcapy: Lcapy) -> Problem:
    """Verifies a sample and words its questions. Raises `Rejected` unless the sample passes every check."""
    if isinstance(subject, blocks.Diagram):
        return _of_diagram(random, subject)
    return _of_schematic(random, subject, level, lcapy)
