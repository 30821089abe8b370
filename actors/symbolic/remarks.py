"""Tells what a reply says about an answer that it has stated from what it offers in that answer's place.

Two things decide: the shape of the sentence (its subject, and any condition that it opens with), and the symbols of the
formula. A limit or an example loses symbols, and a standard form or another domain brings in new ones.
"""

import re
from dataclasses import dataclass

from actors.symbolic import cues, labels, units
from actors.symbolic.labels import Label
from actors.symbolic.lexer import lexicon, unwrap
from actors.symbolic.limits import Unreadable
from actors.symbolic.parser import parse
from actors.symbolic.reference import Reference
from actors.symbolic.statements import GAIN, Statement, is_target
from actors.symbolic.tree import CONSTANTS

_SUBJECT = re.compile(
    r"(?:\b(?:the|its|their|a|an|each) (?P<phrase>(?:[\w'’-]+ ){1,12}?)(?:is|are|becomes|equals|should|will|\w+s)\b"
    r"(?: \w+){0,3}|^(?P<heading>(?:[\w'’-]+ ){1,4}):)$",
    re.IGNORECASE,
)
_MODIFIER = re.compile(r" (?:of|at|from|across|through|in|to|seen|between|for)\b.*")
_CLAUSE = re.compile(r"[,;]|\b(?:and|so|then the|that|but)\b(?= the| its)")
_PART = re.compile(r"[RLCGHEF][0-9]+")
_NOUNS = {"v": "voltage", "i": "current", "z": "impedance", "r": "resistance", "p": "power"}


@dataclass(slots=True)
class _Stated:
    """An answer, and what the prose has done since."""

    text: str
    label: Label | None
    subject: str | None
    firm: bool
    """It is tagged, boxed or marked as final, so the burden is on whatever would replace it."""
    symbols: frozenset[str] | None
    conditional: bool = False
    """It is given for one case, so a formula for another case is its equal and no remark."""
    corrected: bool = False
    contested: bool = False
    checking: bool = False

    def hear(self, prose: str) -> None:
        self.corrected = self.corrected or bool(cues.CORRECTION.search(prose))
        self.contested = self.contested or bool(cues.CONTRAST.search(prose))
        self.checking = self.checking or bool(cues.ASIDE.search(prose) or cues.AT_A_POINT.search(prose))


def set_aside(found: list[Statement], reference: Reference, tagged: str | None = None) -> list[Statement]:
    """Gives the role `remark` to what only comments on an answer. `tagged` is an answer that came before them all."""
    if len(found) < (1 if tagged else 2):
        return found
    stated = _Stated(tagged, labels.head(tagged), None, True, _symbols(tagged, reference)) if tagged else None
    defined = {s.label.name for s in found if s.label}
    supposing = False
    for statement in found:
        supposing = statement.role == "condition" or (supposing and "." not in statement.formula.gap)
        if stated:
            stated.hear(statement.gap)
        if statement.role != "claim":
            continue
        firm = statement.formula.boxed or is_marked(statement, reference)
        if stated and not firm and _comments(statement, stated, reference, defined, supposing):
            statement.role = "remark"
        elif firm or _states_an_answer(statement, reference):
            firm = firm or bool(stated and stated.firm and not stated.corrected)
            text = statement.formula.text
            stated = _Stated(text, statement.label, _subject(statement), firm, _symbols(text, reference))
            stated.conditional = bool(cues.IF.search(" ".join([statement.sentence, *statement.formula.after[:2]])))
        elif stated and (stated.corrected or not stated.firm) and statement.label is None:
            stated = None
    return found


def is_marked(statement: Statement, reference: Reference) -> bool:
    """A marker leads straight to it. A bare "Answer:" can also head the working, whose first step is no answer."""
    match = cues.ANNOUNCES.search(statement.gap[-120:])
    label = statement.label
    return bool(match and (label is None or is_target(label, reference) or re.search("(?i)final| is", match[0])))


def _states_an_answer(statement: Statement, reference: Reference) -> bool:
    if reference.is_equation:
        return "=" in statement.formula.text and statement.label is None
    if label := statement.label:
        return label.transfer or is_target(label, reference)
    subject = _subject(statement)
    return bool(subject and cues.THE_ANSWER.fullmatch(subject))


def _symbols(formula: str, reference: Reference) -> frozenset[str] | None:
    """None if it cannot be read."""
    members, _ = labels.sides(formula)
    found: frozenset[str] = frozenset()
    for member in members if reference.is_equation else members[-1:]:
        try:
            found |= parse(units.mark(unwrap(member), reference.names), lexicon(reference.names)).names
        except Unreadable:
            return None
    return found - CONSTANTS


def _subject(statement: Statement) -> str | None:
    """`input impedance`, for "So the input impedance of the filter is"."""
    match = _SUBJECT.search(_CLAUSE.split(statement.sentence[-160:])[-1].strip())
    return _MODIFIER.sub("", (match["phrase"] or match["heading"]).strip().lower()) if match else None


def _is_about_something_else(later: Statement, stated: _Stated, reference: Reference) -> bool:
    if label := later.label:
        if reference.is_equation:
            return label.name not in reference.names
        same = label.transfer or is_target(label, reference) or (stated.label and label.matches(stated.label))
        return stated.firm and not same and bool(re.search("[A-Za-z]{3}", later.gap))
    subject = _subject(later)
    if subject is None or subject == stated.subject or cues.THE_ANSWER.fullmatch(subject) or "=" in later.formula.text:
        return False
    if later.sentence.endswith(":") and not (stated.firm and cues.THE_ANSWER.search(subject) is None):
        return False
    own = stated.label and not stated.label.transfer and _NOUNS.get(stated.label.name[0].lower())
    return stated.firm or not (own and subject.endswith(own))


def _is_rough(later: Statement) -> bool:
    members, exact = labels.sides(later.formula.text)
    return (exact == 1 and len(members) > 1) or bool(cues.ROUGHLY.search(later.sentence))


def _is_qualified(later: Statement) -> bool:
    """It holds only under a condition, or only roughly."""
    trailing = later.formula.after[:1] in (["when"], ["for"], ["at"])
    return trailing or _is_rough(later) or bool(cues.QUALIFIES.match(later.sentence))


def _comments(later: Statement, stated: _Stated, reference: Reference, defined: set[str], supposing: bool) -> bool:
    after = " ".join(later.formula.after[:40])
    if cues.RETRACTED.search(after) or cues.UNSURE.search(after) or cues.SEVERAL.search(later.gap):
        return False
    if stated.conditional or (cues.OR.search(later.sentence) and later.formula.after[:1] != ["when"]):
        return False
    had, has = stated.symbols, _symbols(later.formula.text, reference)
    elsewhere = _is_about_something_else(later, stated, reference)
    if had is None or has is None:
        return stated.firm and elsewhere and not stated.corrected
    at_a_point = bool(cues.AT_A_POINT.search(later.sentence))
    if reference.names <= units.VARIABLES and had - units.VARIABLES and has <= reference.names and not at_a_point:
        # The question has values, and this puts them in.
        return stated.firm and elsewhere and not stated.corrected
    constant = bool(had) and not has
    if stated.corrected:
        # Words such as "wait" and "should be" also open a check, which arrives at a number.
        return constant and bool(supposing or at_a_point or (elsewhere and cues.OTHER_QUANTITY.search(later.sentence)))
    lost, new = (had & reference.names) - has, has - had - reference.names
    qualified = _is_qualified(later)
    if stated.firm:
        if had - reference.names - defined and has <= reference.names and not (elsewhere or constant or qualified):
            return False
        if elsewhere or (qualified and has != had):
            return True
        if qualified:
            # With the same symbols, "if" is another reading of the question.
            return bool(had) and not (stated.contested or cues.IF.search(later.sentence))
        return not stated.contested and (constant or bool(new))
    unfinished = not had <= reference.names or not has & reference.names <= had
    if unfinished or cues.COMPLETES.search(later.sentence) or (stated.contested and not constant):
        return False
    if is_target(later.label, reference) and stated.label and not is_target(stated.label, reference):
        return False
    if elsewhere:
        return bool(had)
    if not lost:
        return has == had and _is_rough(later)
    if all(map(GAIN.fullmatch, lost)) or reference.is_equation:
        return False
    # An unknown part such as R8 is another reading of the diagram, where K or τ is a standard form.
    generic = any(not _PART.fullmatch(name) for name in new - defined)
    return generic or qualified or (constant and stated.checking)
