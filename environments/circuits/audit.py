"""Checks each truth of a CircuitSense data set against the answer that is derived from its netlist."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Literal

from actors.symbolic import check
from environments.circuits import tree, truths
from environments.circuits.exact.algebra import Unsolvable
from environments.circuits.exact.questions import DerivedFormula, MeterReading, derive
from environments.graders import quantity
from orchestrator import Skipped

Derived = DerivedFormula | MeterReading | str
_UNSOLVED = re.compile(r"\b(?:Vn\w+|I[VLE]\w+)\(s\)\s*[-+*/)]|[-+*/]\s*(?:Vn\w+|I[VLE]\w+)\(s\)", re.IGNORECASE)


@dataclass(frozen=True)
class AuditFinding:
    """Whether one item's truth agrees with the derived answer."""

    id: str
    verdict: Literal["agrees", "disagrees", "unchecked"]
    reason: str = ""
    truth: str = ""
    derived: str = ""


def _formula_fault(truth: str, derived: DerivedFormula) -> str | None:
    if _UNSOLVED.search(truth):
        raise Unsolvable("its truth is an equation that is not solved")
    verdict = check(truth, f"<answer>{derived}</answer>")
    if verdict.verdict in ("undecided", "unparseable"):
        raise Unsolvable(f"the formulas cannot be compared: {verdict.reason}")
    if verdict.verdict == "equivalent":
        return None
    return "the sign is wrong" if verdict.only == {"sign"} else "the formulas differ"


def _reading_fault(truth: str, derived: MeterReading) -> str | None:
    """How a numeric truth disagrees with the derived value, or None if it agrees.

    A truth may be off by half of its last digit but at most 0.5%, and by the error of a simulator's doubles. Raises
    `Unsolvable` if the truth is not a number.
    """
    if quantity.truth_problem(truth) or not (digits := re.match(r"[-+]?\d*\.?\d+(?:[eE][-+]?\d{1,2}\b)?", truth)):
        raise Unsolvable("its truth is not a number")
    size, half_digit = abs(float(digits[0])), 0.5 * 10.0 ** int(Decimal(digits[0]).as_tuple().exponent)
    # 1200 or 5 may be rounded, but not so far that it stands for 5.4.
    rounding = min(half_digit / (size or 1), 0.005)
    text = f"{truth} {derived.unit}" if digits.end() == len(truth) else truth
    if abs(derived.value) < truths.NOISE:
        right = quantity.compare(str(derived), text, 0, truths.NOISE).right
    else:
        right = quantity.compare(text, str(derived), rounding + 1e-5, 0).right
    return None if right else "the values differ"


def _fault(truth: str, derived: Derived) -> str | None:
    """How a truth disagrees with the derived answer, or None. Raises `Unsolvable` if they cannot be compared."""
    if isinstance(derived, str):
        return None if truth.casefold().split() == derived.casefold().split() else "the answers differ"
    return _formula_fault(truth, derived) if isinstance(derived, DerivedFormula) else _reading_fault(truth, derived)


def right_options(options: Mapping[str, str], derived: Derived) -> list[str]:
    """The letters of the options that equal the derived answer; failing that, of any "none of the above" option.

    Raises `Unsolvable` if an option cannot be compared.
    """
    others = [letter for letter, text in options.items() if text.lower().startswith(truths.NONE_OF_THE_ABOVE.lower())]
    return [letter for letter, text in options.items() if letter not in others and not _fault(text, derived)] or others


def _examine(item: tree.ItemFiles) -> AuditFinding:
    question = item.text("question", "question.txt")
    truth = truths.truth_of(item, question)
    if truth.format == "design":
        raise Unsolvable("it is a design task, whose reference is simulated in every run")
    derived = derive(item.text("netlist", "netlist.txt"), question)
    if truth.format != "choice":
        fault = _fault(truth.answer, derived)
    elif not truth.options:
        raise Unsolvable("it has no list of options (*_mc.txt)")
    elif (right := right_options(truth.options, derived)) != [truth.answer]:
        fault = f"the right option is {' and '.join(right)}" if right else "no option is right"
    else:
        in_full = truth.text and truth.text != truth.options[truth.answer]
        fault = "its answer in full is not that of its option" if in_full and _fault(truth.text, derived) else None
    return (
        AuditFinding(item.id, "disagrees", fault, truth.answer, str(derived))
        if fault
        else AuditFinding(item.id, "agrees")
    )


def findings(root: Path) -> Iterator[AuditFinding]:
    for item in tree.items(root):
        try:
            yield AuditFinding(item.id, "unchecked", item.reason) if isinstance(item, Skipped) else _examine(item)
        except (tree.Unusable, Unsolvable) as why:
            yield AuditFinding(item.id, "unchecked", str(why))
