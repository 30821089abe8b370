"""Grades a number with a unit, within a tolerance."""

import importlib.metadata
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from environments.graders import answers
from environments.graders.amounts import NUMBER, Amount, amounts, spelt_plainly, unit_named, units
from environments.graders.statements import plain, statements
from orchestrator import Inputs, Outcome, Resource

_REMARKS = re.compile(
    r"(?<![/*·^] )(?<![/*·^])\((?=[^()]*[^\W\d_])[^()]*\)"
    r"|,? ?\b(?:rounded|to \d+ (?:decimal|sig|d\.p|s\.f)).*|\b(?:not|rather than|instead of)\b[^,;]*"
)
_BOUNDS = re.compile(r"\b(?:(?:less|more|greater|smaller|larger) than|at (?:least|most)|between)\b|[<>≤≥]")
_CLAUSES = re.compile(r"\b(?:because|since|which|where|when|assuming|at|for|with|using)\b|\bin(?= \d)", re.IGNORECASE)
_SENTENCES = re.compile(r"(?<=[.!?])(?<!approx\.)(?<!\.[a-z]\.) ")
_CHAT = re.compile(r"let me know|hope this|feel free", re.IGNORECASE)


@dataclass
class Units(Resource):
    """Pint's table of units, which takes a second to load."""

    def versions(self) -> Mapping[str, str]:
        return {"pint": importlib.metadata.version("pint")}

    def start(self) -> None:
        units()


def truth_problem(truth: str) -> str | None:
    """Why a truth cannot be graded as a quantity, or None if it can."""
    text = spelt_plainly(plain(truth))
    found = amounts(text)
    whole = len(found) == 1 and found[0].text == text and math.isfinite(found[0].value)
    return None if whole else 'a quantity is one number and any unit, with a decimal point: "4.7 kΩ", "9.81 m/s^2"'


def _given_in(sentence: str) -> list[Amount]:
    """The amounts that a sentence gives as its result, without those in remarks, conditions and working.

    Empty if the sentence gives a bound, as with "at least".
    """
    sentence = spelt_plainly(sentence)
    if NUMBER.search(bare := _REMARKS.sub("", sentence)) or not sentence.startswith("("):
        sentence = bare
    if _BOUNDS.search(sentence):
        return []
    first, *later = _CLAUSES.split(sentence)
    clause = next((each for each in (first, *reversed(later)) if NUMBER.search(each)), "")
    offers = re.split(r"\bor\b", clause)
    return [each for offer in offers for each in amounts(re.split(r"[=≈]|\bis\b", offer)[-1]) or amounts(offer)]


def stated(reply: str) -> list[Amount]:
    """The amounts that a reply gives as its final answer: more than one only if it offers or repeats them."""
    marked, lines = statements(reply)
    sentences = [_SENTENCES.split(text)[0] for text in marked]
    sentences += [each for line in lines for each in _SENTENCES.split(line) if not _CHAT.search(each)][::-1]
    return _given_in(next((each for each in sentences if NUMBER.search(spelt_plainly(each))), ""))


def _angular(unit: Any) -> bool:
    return "radian" in str(units().get_root_units(unit)[1])


def _in_units_of(truth: Amount, amount: Amount) -> float | None:
    """The amount's value in the truth's unit, or None if it cannot be converted."""
    import pint

    plain_number = units().dimensionless
    if amount.unit is None and truth.unit is not None and truth.unit != unit_named("%"):
        return None
    # Pint takes a radian for the number 1, and would find 1 Hz equal to 1 rad/s.
    if amount.unit is not None and truth.unit is not None and _angular(amount.unit) != _angular(truth.unit):
        return None
    try:
        given = units().Quantity(amount.value, plain_number if amount.unit is None else amount.unit)
        return float(given.to(plain_number if truth.unit is None else truth.unit).magnitude)
    except (pint.PintError, ArithmeticError, ValueError):
        return None


def compare(
    expected: str, reply: str, tolerance: float, absolute: float, *, sign: int = 1, unit_optional: bool = False
) -> Outcome:
    """Scores a reply against the true quantity `expected`, within the larger of a relative and an absolute tolerance.

    The score is 1 if the reply states amounts that can be put in the truth's unit, and all of those are right. A reply
    with no number fails. Its values are first multiplied by `sign`. With `unit_optional`, a bare number is taken to be
    in the truth's unit.
    """
    (truth,) = amounts(spelt_plainly(plain(expected)))
    if not (found := stated(reply)):
        return Outcome.failed("unparseable: it states no number")
    values = [each.value if unit_optional and each.unit is None else _in_units_of(truth, each) for each in found]
    if truth.unit is None:
        # "3 days" answers "how many days".
        values = [amount.value if value is None else value for amount, value in zip(found, values, strict=True)]
    comparable = [sign * value for value in values if value is not None]
    said = " or ".join(amount.text for amount in found)[:200]
    if not comparable:
        return Outcome.scored(0, f"expected {truth.text}, got {said}: its unit is missing or of another kind")
    allowed = max(tolerance * abs(truth.value), absolute)
    right = all(abs(value - truth.value) <= allowed + 1e-12 * abs(truth.value) for value in comparable)
    return Outcome.scored(right, f"expected {truth.text}, got {said}")


def measure(given: Inputs) -> Outcome:
    if not (reply := answers.delivered(given)).strip():
        return Outcome.failed(answers.missing(given))
    return compare(given.hidden["answer"], reply, given.settings["tolerance"], given.settings["absolute_tolerance"])
