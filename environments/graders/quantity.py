"""Grades a number with a unit, within a tolerance."""

import importlib.metadata
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from actors.symbolic import Passage, Unreadable, find_answer, sentences
from environments.graders import answers
from environments.graders.amounts import NUMBER, Amount, amounts, spelt_plainly, unit_named, units
from orchestrator import Inputs, Outcome, Resource

_REMARKS = re.compile(
    r"(?<![/*·^] )(?<![/*·^])\((?=[^()]*[^\W\d_])[^()]*\)"
    r"|,? ?\b(?:rounded|to \d+ (?:decimal|sig|d\.p|s\.f)).*|\b(?:not|rather than|instead of)\b[^,;]*"
)
_BOUNDS = re.compile(r"\b(?:(?:less|more|greater|smaller|larger) than|at (?:least|most)|between)\b|[<>≤≥]")
_CLAUSES = re.compile(r"\b(?:because|since|which|where|when|assuming|at|for|with|using)\b|\bin(?= \d)", re.IGNORECASE)
_LABEL = re.compile(r"[^=≈~]{1,40}[=≈~] ?|[≈~] ?")
_LONGEST = 20_000
_LONGEST_SENTENCE = 2_000
_EARLIER_SENTENCES = 12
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
    return (
        None
        if _true_amount(truth)
        else 'a quantity is one number and any unit, with a decimal point: "4.7 kΩ", "9.81 m/s^2"'
    )


def _true_amount(truth: str) -> Amount | None:
    """The amount that a truth is, after any label such as `E =`. None if the truth holds anything else."""
    text = spelt_plainly(truth[:_LONGEST]).removesuffix(".")
    if label := _LABEL.match(text):
        text = text[label.end() :]
    found = amounts(text)
    return found[0] if len(found) == 1 and found[0].text == text and math.isfinite(found[0].value) else None


def _given_in(sentence: str) -> list[Amount]:
    """The amounts that a sentence gives as its result, without those in remarks, conditions and working.

    Empty if the sentence gives a bound, as with "at least".
    """
    if len(sentence) > _LONGEST_SENTENCE:
        return []
    sentence = spelt_plainly(sentence)
    if NUMBER.search(bare := _REMARKS.sub("", sentence)) or not sentence.startswith("("):
        sentence = bare
    if _BOUNDS.search(sentence):
        return []
    first, *later = _CLAUSES.split(sentence)
    clause = next((each for each in (first, *reversed(later)) if NUMBER.search(each)), "")
    offers = re.split(r"\bor\b", clause)
    return [each for offer in offers for each in amounts(re.split(r"[=≈]|\bis\b", offer)[-1]) or amounts(offer)]


def _in_passage(passage: Passage) -> list[Amount] | None:
    """The amounts that a passage gives: more than one only if it offers or repeats them. None if it has no number."""
    text = passage.text[-_LONGEST:]
    if passage.mark == "box":
        if not NUMBER.search(spelt_plainly(text)):
            return None
        boxed = _given_in(text)
        if len(boxed) != 1 or boxed[0].unit is not None:
            return boxed
        # The unit may stand after the box.
        return _given_in(sentences(boxed[0].text + passage.rest[:200])[0])[:1] or boxed
    found = [each for each in sentences(text) if not _CHAT.search(each)]
    if passage.mark in ("marker", "correction"):
        found = found[:1]
    elif passage.unfinished:
        found = found[-1:]
    numbered = next((each for each in reversed(found) if NUMBER.search(spelt_plainly(each))), None)
    return None if numbered is None else _given_in(numbered)


def _with_earlier_unit(amount: Amount, passage: Passage) -> Amount:
    """A boxed bare number with the unit that the reply last gave that same number, as in "280 MeV, so \\boxed{280}"."""
    for sentence in reversed(sentences(passage.scope[-_LONGEST:])[-_EARLIER_SENTENCES:]):
        found = amounts(re.split("[=≈]", spelt_plainly(sentence[-_LONGEST_SENTENCE:]))[-1])
        for earlier in found[::-1]:
            if earlier.unit is not None and math.isclose(earlier.value, amount.value, rel_tol=1e-9):
                return earlier
    return amount


def _stated(reply: str, *, recall_unit: bool) -> list[Amount]:
    """The amounts that a reply gives as its final answer, with any alternatives. Raises `Unreadable` for none."""
    passage = find_answer(reply, lambda passage: _in_passage(passage) is not None)
    if not (found := _in_passage(passage)):
        raise Unreadable("it states no number")
    if recall_unit and passage.mark == "box" and len(found) == 1 and found[0].unit is None:
        found = [_with_earlier_unit(found[0], passage)]
    return found + [amount for other in passage.alternatives for amount in _given_in(other[:_LONGEST])]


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
    expected: str,
    reply: str,
    tolerance: float,
    absolute: float,
    *,
    sign: int = 1,
    unit_optional: bool = False,
    recall_unit: bool = False,
) -> answers.Grade:
    """Grades a reply against the true quantity `expected`, within the larger of a relative and an absolute tolerance.

    The reply is right if it states amounts that can be put in the truth's unit, and all of those are right. Its values
    are first multiplied by `sign`. With `unit_optional`, a bare number is taken to be in the truth's unit. With
    `recall_unit`, a boxed bare number has the unit that the reply gave it just before.
    """
    if (truth := _true_amount(expected)) is None:
        return answers.Grade(False, "", "the truth is not a quantity", undecided=True)
    try:
        found = _stated(reply, recall_unit=recall_unit and truth.unit is not None)
    except Unreadable as problem:
        return answers.no_answer(str(problem))
    values = [each.value if unit_optional and each.unit is None else _in_units_of(truth, each) for each in found]
    if truth.unit is None:
        # "3 days" answers "how many days".
        values = [amount.value if value is None else value for amount, value in zip(found, values, strict=True)]
    comparable = [sign * value for value in values if value is not None]
    said = " or ".join(amount.text for amount in found)[:200]
    if not comparable:
        return answers.Grade(False, said, "its unit is missing or of another kind")
    allowed = max(tolerance * abs(truth.value), absolute)
    right = all(abs(value - truth.value) <= allowed + 1e-12 * abs(truth.value) for value in comparable)
    return answers.Grade(right, said)


def measure(given: Inputs) -> Outcome:
    """Scores 1 if the final answer, converted to the truth's unit, is within the tolerance."""
    tolerances = given.settings["tolerance"], given.settings["absolute_tolerance"]
    return answers.graded(given, lambda truth, reply: compare(truth, reply, *tolerances, recall_unit=True))
