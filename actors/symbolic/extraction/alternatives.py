"""Finds what else a reply offers beside its final answer: alternatives, restatements and second thoughts."""

import re
from dataclasses import dataclass
from typing import Literal

from actors.symbolic.equivalence.reference import Reference
from actors.symbolic.extraction import cues
from actors.symbolic.extraction.statements import CONNECTIVES, Statement, is_target
from actors.symbolic.parsing import labels, limits, names, units
from actors.symbolic.parsing.labels import Label
from actors.symbolic.parsing.limits import Unreadable

_CAUSAL = re.compile(r"t ?(?:>=?|[≥⩾]|\\geq?|\\geqslant|\\gt) ?0(?!\.?0*[1-9])")


@dataclass(slots=True)
class FinalAnswer:
    """The text of a reply's final answer, and the other formulas that have to agree with it."""

    text: str
    rivals: tuple[str, ...] = ()
    """Other formulas that the reply offers outright, as after "or".

    One that is wrong or unreadable spoils the answer.
    """
    neighbours: tuple[str, ...] = ()
    """Nearby formulas that may be other answers or only working.

    One counts as a rival if it can be read and uses only the reference's symbols, and is otherwise ignored.
    """
    causal: bool = False
    """Whether the reply states the answer for t ≥ 0."""


def same_quantity(first: Label | None, second: Label | None) -> bool:
    """Whether two labels match and have no differing arguments, as H(s) and H(t) would. True if either is None."""
    if first is None or second is None:
        return True
    return first.matches(second) and (first.argument == second.argument or None in (first.argument, second.argument))


def index(found: list[Statement], wanted: Statement) -> int:
    """The position of `wanted` in `found`, by identity and not by equality."""
    return next(at for at, statement in enumerate(found) if statement is wanted)


def is_causal(nearby: list[Statement]) -> bool:
    """Whether one of the statements near an answer is the condition t ≥ 0."""
    return any(_CAUSAL.match(statement.formula.text) for statement in nearby)


def with_rivals(chosen: Statement, found: list[Statement], *, tagged: bool) -> FinalAnswer:
    """Makes `chosen`, one of the statements `found`, the final answer, with the alternatives offered round it.

    `tagged` says that the statements stood between answer tags, where a bare list offers alternatives too. Raises
    `Unreadable` if words change or withdraw the answer, or if there are more than `limits.ALTERNATIVES` alternatives.
    """
    formula = chosen.formula
    at = index(found, chosen)
    _check_standing(chosen, found[at + 1 :])
    answer = FinalAnswer(formula.text, causal=is_causal(found[max(0, at - 1) : at + 3]))
    reach = 4 * limits.ALTERNATIVES
    undecided = _is_undecided(found[max(0, at - reach) : at + 1], found[at : at + reach])
    for step, others in ((-1, found[max(0, at - reach) : at][::-1]), (1, found[at + 1 : at + reach])):
        near, link = chosen, chosen.gap if step < 0 else ""
        for other in others:
            if step > 0:
                link += " " + other.gap
            offered = other.role == "claim" or (other.role == "mention" and bool(cues.OR.search(link[-20:])))
            elsewhere = cues.OTHER_QUANTITY.search(link[-40:].replace("ssum", ""))
            if offered and same_quantity(other.label, chosen.label) and not elsewhere:
                relation = _relation(*((other, near) if step < 0 else (near, other)), link, tagged)
                if relation is None and undecided and not cues.CORRECTION.search(link):
                    relation = "neighbour"
                if relation is None and step < 0 and near is chosen and _is_unexplained(other, chosen, link):
                    relation = "neighbour"
                if relation is None:
                    break
                if relation == "rival":
                    answer.rivals += (other.formula.text,)
                else:
                    answer.neighbours += (other.formula.text,)
                near, link = other, ""
            if step < 0:
                link = f"{other.gap} {link}"
    if len(answer.rivals) + len(answer.neighbours) > limits.ALTERNATIVES:
        raise Unreadable(f"it lists more than {limits.ALTERNATIVES} answers")
    return answer


def _check_standing(chosen: Statement, later: list[Statement]) -> None:
    """Raises `Unreadable` if words beside the answer change its value, as "twice" does, or take it back.

    A withdrawal is let pass if one of the `later` statements is a claim.
    """
    formula = chosen.formula
    after = " ".join(formula.after[:12])
    negated = cues.NEGATED_AFTER.match(after) and not re.search("[-−–]", formula.text)
    if negated or cues.ARITHMETIC_BEFORE.search(chosen.gap[-30:]) or cues.ARITHMETIC_AFTER.match(after):
        raise Unreadable(f'part of the answer is in words, beside "{formula.text[:40]}"')
    if cues.withdraws(" ".join(formula.after[:40])) and all(s.role != "claim" for s in later):
        raise Unreadable("the answer is withdrawn and nothing replaces it")


def _relation(first: Statement, second: Statement, link: str, tagged: bool) -> Literal["rival", "neighbour"] | None:
    """Whether two formulas for one quantity are alternatives, judged from `link`, the prose between them.

    `rival` if they are offered as such, as with "or"; `neighbour` if they may be, as in a list or in cases; None if the
    second just follows or corrects the first. `tagged` says that both stood between answer tags.
    """
    words = link.split()
    if cues.CORRECTION.search(link) or cues.MARKER.search(link):
        return None
    if cues.OR.search(link) and (len(words) < 6 or cues.OR.search(second.sentence)):
        return "rival"
    if (
        cues.IF.search(second.sentence)
        or cues.IF.search(" ".join(second.formula.after[:2]))
        or cues.SEVERAL.search(f"{first.gap[-200:]} {link}")
    ):
        return "neighbour"
    boxed = second.formula.boxed
    if boxed and second.label:
        return "neighbour" if first.label else None
    listed = CONNECTIVES.issuperset(words) and (boxed or tagged or (words and not first.label))
    return "neighbour" if listed else None


def _is_unexplained(first: Statement, second: Statement, link: str) -> bool:
    """Whether `first` is stated as an answer and `second` then follows without being derived from it or correcting it.

    `link` is the prose between them. If so, the first still stands as an alternative to the second.
    """
    if cues.CORRECTION.search(link) or cues.MARKER.search(link):
        return False
    if cues.PRELIMINARY.search(first.sentence):
        return False
    if cues.ANNOUNCES.search(first.gap[-120:]) and "final" in first.gap[-120:].lower():
        return True
    if cues.COMPLETES.search(second.sentence) and not cues.IF.search(link):
        return False
    opening = cues.CASE.match(first.sentence)
    if opening and second.sentence.startswith(opening[0]) and (first.label is None) == (second.label is None):
        return True
    stated = (first.label and (first.label.transfer or first.label.argument)) or cues.MARKER.search(first.gap)
    renamed = second.label and not (first.label and first.label.name == second.label.name)
    if not stated or renamed or not re.search("[A-Za-z]{3}", second.sentence):
        return False
    return not any(cue.search(link) for cue in (cues.DERIVES, cues.CONCLUDES, cues.CONTRAST))


def _is_undecided(up_to: list[Statement], onwards: list[Statement]) -> bool:
    """Whether the reply says that it cannot choose, or announces several readings and does not settle on one.

    `up_to` are the statements that end with the chosen answer, and `onwards` those that start with it.
    """
    if any(cues.UNSURE.search(" ".join(s.formula.after[:60])) for s in onwards):
        return True
    if up_to[-1].formula.boxed:
        return False
    for statement in reversed(up_to):
        if any(cue.search(statement.gap) for cue in (cues.MARKER, cues.CORRECTION, cues.CONCLUDES)):
            return bool(cues.SEVERAL.search(statement.sentence))
        if cues.SEVERAL.search(statement.gap):
            return True
    return False


def objections(afterwards: list[Statement], reference: Reference) -> tuple[str, ...]:
    """The text of the last claim after a tagged or boxed answer that gives the answer again; or an empty tuple.

    `afterwards` are the statements after the answer. A claim counts if it has the label that was asked for and is no
    mere numerical example, or if it has no label and follows a word such as "but". Claims about another case or
    quantity do not count. The claim cannot replace the answer, but has to agree with it.
    """
    found = []
    prose = ""
    for later in afterwards[: 4 * limits.ALTERNATIVES]:
        prose += " " + later.gap
        restates = is_target(later.label, reference) and _has_parameters(later, reference)
        if (
            later.role == "claim"
            and (restates or (later.label is None and cues.CONTRAST.search(prose)))
            and not any(cue.search(later.sentence) for cue in (cues.COUNTERFACTUAL, cues.OTHER_QUANTITY, cues.PART))
        ):
            found.append(later.formula.text)
    return tuple(found[-1:])


def _has_parameters(statement: Statement, reference: Reference) -> bool:
    """Whether a statement's value mentions one of the reference's parameters, as a numerical example does not.

    Parameters are the symbols other than s, t and omega. True if the reference has none.
    """
    spelled = names.spell(labels.sides(statement.formula.text)[0][-1][:2000])
    parameters = reference.names - units.VARIABLES
    return not parameters or any(name in spelled for name in parameters)
