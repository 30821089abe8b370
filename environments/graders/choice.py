"""Grades multiple choice: one letter, from A to J."""

import re

from environments.graders import answers
from environments.graders.statements import statements
from orchestrator import Inputs, Outcome

_NAME = r"(?i:(?:option|choice|letter)\s+)?"
# In a sentence, "A" and "I" may be words, and a small letter nearly always is.
_LEADING = re.compile(
    rf"{_NAME}(?:[(\[]\s*([A-Ja-j])\s*[)\]]|([A-Ja-j])(?=[.):]?$|[):]|\.\s)|([B-HJ])\b(?![-'’=+]\w)"
    r"|([AI])(?=\s*[,;(/–—\"'-](?![a-z])|\s+(?:or|and|because|since|as|is)\b)|(A)(?= [A-Z]))"
)
_RIVAL = re.compile(
    rf"(?:\s*[,/&]|[.):]?\s*\(?(?:or|and))\s*(?:or|and|maybe|possibly|perhaps|\s)*{_NAME}\(?([A-Ja-j])"
    r"(?:\)|(?!\.\w)(?=\s*(?:$|[.,;:/]|or\b|and\b|are\b)))"
)
_LATER_RIVAL = re.compile(rf"\bor\s+(?:maybe\s+|possibly\s+|perhaps\s+)?{_NAME}\(?([A-J])(?:\)|\.?$)")
_PADDING = re.compile(
    r"(?:[^\w(\[]|_|(?:most|likely|clearly|therefore|thus|probably|definitely|indeed|then|simply)\b)*"
)
_NAMED = re.compile(r"(?i:option|choice)\s+\(?([A-J])\b|\(([A-J])\)")
_ENDORSED = re.compile(
    rf"\b(?i:choose|pick|select|go with|it['’]s|is|so|therefore|thus|hence),? {_NAME}\(?([A-J])\)?[.!]?$"
    r"|\b([A-J])\)? is (?:the )?(?:correct|right|best|answer)\b"
)
_DOUBT = re.compile(
    r"\b(not|no|wrong|incorrect|false|neither|nor|cannot|tempting|trap|fails?|eliminat\w+|rul\w+ out)\b|n['’]t",
    re.IGNORECASE,
)
_CLAUSES = re.compile(r"(?<=[.!?]) |; |,? \b(?:but|while|whereas|although|because|since)\b")


def truth_problem(truth: str) -> str | None:
    """Why a truth cannot be graded as a choice, or None if it can."""
    return None if re.fullmatch(r"\(?[A-Ja-j][.)]?", truth) else "a choice is one letter from A to J"


def _leading(text: str) -> set[str]:
    """The letter that the text starts with, and any that it offers as alternatives."""
    if not (found := _LEADING.match(text)):
        return set()
    letters = {next(filter(None, found.groups())), *_LATER_RIVAL.findall(text)}
    while found := _RIVAL.match(text, found.end()):
        letters.add(found[1])
    return {letter.upper() for letter in letters}


def _letters(pattern: re.Pattern[str], clause: str) -> set[str]:
    """The letters that the pattern finds in a clause, with their alternatives. Empty if the clause casts doubt."""
    if _DOUBT.search(clause):
        return set()
    found = {letter for groups in pattern.findall(clause) for letter in groups if letter}
    return found and found | set(_LATER_RIVAL.findall(clause))


def _unpadded(text: str) -> str:
    """The text without the punctuation and the filler words, such as "clearly", that it starts with."""
    return text[_PADDING.match(text).end() :].rstrip("\"'} ")  # type: ignore[union-attr]


def chosen(reply: str) -> set[str]:
    """The capital letters that a reply gives as its final answer: none if it gives none, and several if it hedges."""
    marked, lines = statements(reply)
    for text in marked:
        if letters := _leading(_unpadded(text)) or _letters(_NAMED, _CLAUSES.split(text)[0]):
            return letters
    if not (lines := [_unpadded(line) for line in lines]):
        return set()
    if len(lines[-1]) <= 4 and (letters := _leading(lines[-1])):
        return letters
    clauses = [clause for line in lines for clause in _CLAUSES.split(line)]
    if letters := next(filter(None, (_letters(_ENDORSED, clause) for clause in reversed(clauses))), set()):
        return letters
    # Several lines that start with letters go through the options; one alone states the answer.
    leads = [line for line in lines if _leading(line) and not _DOUBT.search(line)]
    if len(leads) == 1 and leads[0] in (lines[0], lines[-1]):
        return _leading(leads[0])
    return _letters(_NAMED, clauses[-1]) if len(leads) < 2 else set()


def choose(given: Inputs) -> Outcome:
    reply, truth = answers.delivered(given), given.hidden["answer"].strip("().").upper()
    if not reply.strip():
        return Outcome.failed(answers.missing(given))
    if not (letters := chosen(reply)):
        return Outcome.failed("unparseable: it states no choice")
    return Outcome.scored(letters == {truth}, f"expected {truth}, got {' or '.join(sorted(letters))}")
