"""Tells what a reply says about an answer that it has stated from what it offers in that answer's place.

Two things decide: the shape of the sentence (its subject, and any condition that it opens with), and the symbols of the
formula. A limit or an example loses symbols, and a standard form or another domain brings in new ones.
"""

import re
from dataclasses import dataclass

from actors.symbolic.equivalence.reference import Reference
from actors.symbolic.extraction import cues
from actors.symbolic.extraction.statements import GAIN, Statement, is_target
from actors.symbolic.parsing import labels, units
from actors.symbolic.parsing.labels import Label
from actors.symbolic.parsing.lexer import lexicon, unwrap
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.parsing.parser import parse
from actors.symbolic.parsing.tree import CONSTANTS

_SUBJECT = re.compile(
    r"(?:\b(?:the|its|their|a|an|each) (?P<phrase>(?:[\w'’-]+ ){1,12}?)(?:is|are|becomes|equals|should|will|\w+s)\b"
    r"(?: \w+){0,3}|^(?P<heading>(?:[\w'’-]+ ){1,4}):)$",
    re.IGNORECASE,
)
_MODIFIER = re.compile(r" (?:of|at|from|across|through|in|to|seen|between|for|below|above|near)\b.*")
_CLAUSE = re.compile(r"[,;]|:(?= \w)|\b(?:and|so|then the|that|but)\b(?= the| its)")
_PART = re.compile(r"[RLC]\w*|[GHEF][0-9]+")
_NOUNS = {"v": "voltage", "i": "current", "z": "impedance", "r": "resistance", "p": "power"}


@dataclass(slots=True)
class _StatedAnswer:
    """An answer that the reply has stated, and what the prose has done since."""

    text: str
    label: Label | None
    subject: str | None
    firm: bool
    """Whether the answer is tagged, boxed or marked as final. Later claims are then more readily taken for remarks."""
    symbols: frozenset[str] | None
    conditional: bool = False
    """Whether the answer is given for one case, as with "if". Later claims are then alternatives, and never remarks."""
    bounded: bool = False
    """Whether "for" follows the answer, as in `for t ≥ 0`.

    A later labelled formula for another range is then no remark.
    """
    corrected: bool = False
    contested: bool = False
    checking: bool = False

    def note_prose(self, prose: str) -> None:
        """Notes whether later prose corrects the answer, contests it, or starts to check it."""
        self.corrected = self.corrected or bool(cues.CORRECTION.search(prose))
        self.contested = self.contested or bool(cues.CONTRAST.search(prose))
        self.checking = self.checking or bool(cues.ASIDE.search(prose) or cues.AT_A_POINT.search(prose))


@dataclass(frozen=True, slots=True)
class _Difference:
    """How a later formula differs from the stated answer."""

    had: frozenset[str]
    """The symbols of the stated answer. `has` holds those of the later formula."""
    has: frozenset[str]
    generic: frozenset[str]
    """The later formula's new symbols that suggest a standard form, such as K or τ.

    New names of parts, such as R8, are left out: they suggest another reading of the diagram.
    """
    elsewhere: bool
    """Whether the later formula's label or sentence is about another quantity."""

    @property
    def constant(self) -> bool:
        """Whether the later formula has lost every symbol."""
        return bool(self.had) and not self.has


def set_aside(found: list[Statement], reference: Reference, tagged: str | None = None) -> list[Statement]:
    """Changes the role of each claim that only comments on an answer to `remark`, in place, and returns `found`.

    A stated H(s) that turns out to be only working becomes a remark too. `tagged` is the text of a final answer that
    came before all the statements, if there is one.
    """
    if len(found) < (1 if tagged else 2):
        return found
    stated = _StatedAnswer(tagged, labels.head(tagged), None, True, _symbols(tagged, reference)) if tagged else None
    defined = {s.label.name for s in found if s.label}
    supposing = False
    last: Statement | None = None
    for statement in found:
        supposing = statement.role == "condition" or (supposing and "." not in statement.formula.gap)
        if stated:
            stated.note_prose(statement.gap)
        if statement.role != "claim":
            continue
        firm = statement.formula.boxed or is_marked(statement, reference)
        if stated and last and _is_worked_from(statement, stated, reference):
            last.role, stated = "remark", None
        if stated and not firm and _comments(statement, stated, reference, defined, supposing):
            statement.role = "remark"
        elif firm or _states_an_answer(statement, reference):
            firm = firm or bool(stated and stated.firm and not stated.corrected)
            last, text = statement, statement.formula.text
            stated = _StatedAnswer(text, statement.label, _subject(statement), firm, _symbols(text, reference))
            stated.conditional = bool(cues.IF.search(" ".join([statement.sentence, *statement.formula.after[:2]])))
            stated.bounded = statement.formula.after[:1] == ["for"]
        elif stated and (stated.corrected or not stated.firm) and statement.label is None:
            stated = None
    return found


def is_marked(statement: Statement, reference: Reference) -> bool:
    """Whether words that announce an answer come directly before the statement.

    "Final answer" and "answer is" always count. A bare "Answer:" may only head the working, so it counts only if the
    statement names what `reference` asks for, or has no label and no lead-in such as "the gain is".
    """
    match = cues.ANNOUNCES.search(statement.gap[-120:])
    if match is None or re.match("(?i)final|answer is", match[0]):
        return match is not None
    return _states_an_answer(statement, reference) or not (statement.label or re.search(r"(?i)\bthe\b", match[0]))


def _is_worked_from(later: Statement, stated: _StatedAnswer, reference: Reference) -> bool:
    """Whether `later` is the real answer, and `stated` only the function of s from which it was worked out.

    That needs all of these: `stated` is not marked as final, the reference is a value without s, and `later` is said to
    be a feature such as the cutoff.
    """
    if stated.firm or reference.is_equation or "s" in reference.names or "s" not in (stated.symbols or ()):
        return False
    if later.label:
        return not later.label.transfer and bool(cues.FEATURE.search(later.sentence))
    return bool(cues.FEATURE.search(_subject(later) or ""))


def _states_an_answer(statement: Statement, reference: Reference) -> bool:
    """Whether a statement's label, or else the subject of its sentence, names the kind of thing that was asked for.

    If the reference is an equation: whether the statement is an equation without a label.
    """
    if reference.is_equation:
        return "=" in statement.formula.text and statement.label is None
    if label := statement.label:
        return label.transfer or is_target(label, reference) or label.argument in reference.names
    subject = _subject(statement)
    return bool(subject and cues.THE_ANSWER.fullmatch(subject))


def _symbols(formula: str, reference: Reference) -> frozenset[str] | None:
    """The symbols, apart from j, pi and e, on a formula's last side, or on every side if the reference is an equation.

    None if the formula cannot be read.
    """
    members, _ = labels.sides(formula)
    found: frozenset[str] = frozenset()
    for member in members if reference.is_equation else members[-1:]:
        try:
            found |= parse(units.mark(unwrap(member), reference.names), lexicon(reference.names)).names
        except Unreadable:
            return None
    return found - CONSTANTS


def _subject(statement: Statement) -> str | None:
    """The subject of a statement's sentence, or None if none is found.

    For "So the input impedance of the filter is", it is `input impedance`.
    """
    *earlier, clause = _CLAUSE.split(statement.sentence[-160:])
    if earlier and clause.strip() in ("is", "are"):
        clause = f"{earlier[0].strip()} is"
    match = _SUBJECT.search(clause.strip())
    if match is None:
        return None
    return _MODIFIER.sub("", (match["phrase"] or match["heading"]).strip().lower()).rpartition(" the ")[2]


def _is_about_something_else(later: Statement, stated: _StatedAnswer, reference: Reference) -> bool:
    if label := later.label:
        if reference.is_equation:
            return label.name not in reference.names
        same = label.transfer or is_target(label, reference) or (stated.label and label.matches(stated.label))
        return stated.firm and not same and bool(re.search("[A-Za-z]{3}", later.gap))
    subject = _subject(later)
    if subject is None or subject == stated.subject or cues.THE_ANSWER.fullmatch(subject) or "=" in later.formula.text:
        return False
    if later.sentence.endswith(":") and any(
        cue.search(later.sentence) for cue in (cues.THE_ANSWER, cues.DERIVES, cues.CONCLUDES)
    ):
        return False
    own = stated.label and not stated.label.transfer and _NOUNS.get(stated.label.name[0].lower())
    return stated.firm or not (own and subject.endswith(own))


def _is_rough(later: Statement) -> bool:
    """Whether a statement is given as an approximation."""
    members, exact = labels.sides(later.formula.text)
    return exact == 1 and len(members) > 1


def _is_qualified(later: Statement) -> bool:
    """Whether a statement is given only under a condition or only roughly, with no words such as "in this circuit"."""
    trailing = later.formula.after[:1] in (["when"], ["for"], ["at"])
    qualified = trailing or _is_rough(later) or bool(cues.QUALIFIES.match(later.sentence))
    return qualified and not cues.AT_HAND.search(later.sentence)


def _comments(
    later: Statement, stated: _StatedAnswer, reference: Reference, defined: set[str], supposing: bool
) -> bool:
    """Whether a later claim only comments on the stated answer, and neither replaces it nor offers an alternative.

    `defined` are the names of all the labels in the reply. `supposing` says that a condition, such as `s = 0`, came
    earlier in the claim's sentence.
    """
    if _is_an_alternative(later, stated):
        return False
    had, has = stated.symbols, _symbols(later.formula.text, reference)
    elsewhere = _is_about_something_else(later, stated, reference)
    at_a_point = bool(cues.AT_A_POINT.search(later.sentence))
    if had is None or has is None or (_puts_in_values(had, has, reference) and not at_a_point):
        return stated.firm and elsewhere and not stated.corrected
    new = has - had - reference.names
    change = _Difference(had, has, frozenset(name for name in new if not _PART.fullmatch(name)), elsewhere)
    if stated.corrected:
        # Words such as "wait" and "should be" also open a check, which arrives at a number.
        named = elsewhere and bool(cues.OTHER_QUANTITY.search(later.sentence))
        return change.constant and (supposing or at_a_point or named)
    return (_follows_a_final_answer if stated.firm else _follows_working)(later, stated, change, reference, defined)


def _is_an_alternative(later: Statement, stated: _StatedAnswer) -> bool:
    after = " ".join(later.formula.after[:40])
    if cues.RETRACTED.search(after) or cues.UNSURE.search(after) or cues.SEVERAL.search(later.gap):
        return True
    if stated.conditional or (stated.bounded and later.label and later.formula.after[:1] == ["for"]):
        return True
    return bool(cues.OR.search(later.sentence)) and later.formula.after[:1] != ["when"]


def _puts_in_values(had: frozenset[str], has: frozenset[str], reference: Reference) -> bool:
    """Whether a formula with the symbols `has` looks like one with the symbols `had` after values were put in.

    That is so if the earlier one had parameters, the reference has none, and the later one uses only the reference's
    names. Parameters are the symbols other than s, t and omega.
    """
    return has <= reference.names <= units.VARIABLES and not had <= units.VARIABLES


def _follows_a_final_answer(
    later: Statement, stated: _StatedAnswer, change: _Difference, reference: Reference, defined: set[str]
) -> bool:
    """Whether `later`, a claim after an answer that is marked as final, is only a remark on that answer.

    It is if it concerns another quantity, or is a special case, a passing number or a standard form. Words such as
    "but" since the answer mostly make it count as a new answer instead. `defined` are the names of the reply's labels.
    """
    if change.elsewhere:
        return True
    if _is_qualified(later):
        # With the same symbols, "if" is another reading of the question.
        return change.has != change.had or (
            bool(change.had) and not (stated.contested or cues.IF.search(later.sentence))
        )
    unexplained = change.had - reference.names - defined
    in_passing = change.constant and (stated.checking or later.label is None)
    return not stated.contested and (in_passing or bool(change.generic and not unexplained))


def _follows_working(
    later: Statement, stated: _StatedAnswer, change: _Difference, reference: Reference, defined: set[str]
) -> bool:
    """Whether `later`, a claim after an answer that is not marked as final, is only a remark on that answer.

    Both its words and the change in its symbols must suggest so. Otherwise the claim is the next step of the working,
    right or wrong. `defined` are the names of the reply's labels.
    """
    had, has, sentence = change.had, change.has, later.sentence
    lost = had - has
    ideal = bool(lost) and all(map(GAIN.fullmatch, lost))
    if has < had and not ideal and cues.RECOVERS.search(sentence):
        return True
    unfinished = not had <= reference.names or not has & reference.names <= had
    if unfinished or ideal or cues.COMPLETES.search(sentence) or (stated.contested and not change.constant):
        return False
    if is_target(later.label, reference) and stated.label and not is_target(stated.label, reference):
        return False
    if change.elsewhere:
        named = reference.is_equation or sentence.startswith("Its ") or cues.QUANTITY.search(_subject(later) or "")
        return bool(
            had and (named or change.constant or (lost & units.VARIABLES and not cues.DERIVES.search(sentence)))
        )
    if reference.is_equation or not lost:
        return has == had and _is_rough(later)
    if change.constant:
        return stated.checking or _is_qualified(later)
    concludes = cues.CONCLUDES.search(sentence) and is_target(later.label, reference)
    if change.generic - defined and re.search("[a-z]{3}", sentence) and not concludes:
        return True
    # "With" and "after" also open a step of algebra, but algebra keeps some of the parameters.
    return _is_qualified(later) and (has <= units.VARIABLES or not cues.OPENS_A_STEP.match(sentence))
