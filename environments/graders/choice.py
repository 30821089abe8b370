"""Grades multiple choice: one letter, or the set of letters that are right together."""

import re
import string
from collections.abc import Sequence

from actors.symbolic import Passage, Unreadable, find_answer, plain_text
from environments.graders import answers
from orchestrator import Inputs, Outcome

_NAME = r"(?i:(?:option|choice|letter)\s+)?"
# In a sentence, "A" and "I" may be words, and a small letter nearly always is.
_LEADING = re.compile(
    rf"{_NAME}(?:[(\[]\s*([A-Za-j])\s*[)\]]|([A-Za-j])(?=[.):]?$|[):]|\.\s|, ?[A-Z]\b| (?:and|or) [A-Z]\b)"
    r"|([B-HJ])\b(?![-'’=+]\w| ?[=≈]| ?\\approx)"
    r"|([AI])(?=\s*[,;(/–—\"'-](?![a-z])|\s+(?:or|and|because|since|as|is)\b)|(A)(?= [A-Z]))"
)
_RIVAL = re.compile(
    rf"(?:\s*[,/&]|[.):]?\s*\(?(?:or|and))\s*(?:or|and|maybe|possibly|perhaps|\s)*{_NAME}\(?([A-Za-j])"
    r"(?:\)|(?!\.\w)(?=\s*(?:$|[.,;:/]|or\b|and\b|are\b)))"
)
_LATER_RIVAL = re.compile(rf"\bor\s+(?:maybe\s+|possibly\s+|perhaps\s+)?{_NAME}\(?([A-Z])(?:\)|\.?$)")
_PADDING = re.compile(
    r"(?:[^\w(\[]|_|(?:most|likely|clearly|therefore|thus|probably|definitely|indeed|then|simply)\b)*"
)
_NAMED = re.compile(r"(?i:option|choice)\s+\(?([A-Z])\b|(?<!\w)\(([A-J])\)")
_ENDORSED = re.compile(
    rf"\b(?i:choose|pick|select|go with|it['’]s|is|so|therefore|thus|hence),? {_NAME}\(?([A-J])\)?[.!]?$"
    r"|\b([A-J])\)? is (?:the )?(?:correct|right|best|answer)\b"
)
_DOUBT = re.compile(
    r"\b(not|no|wrong|incorrect|false|neither|nor|cannot|tempting|trap|fails?|eliminat\w+|rul\w+ out)\b|n['’]t",
    re.IGNORECASE,
)
_TRUTH = re.compile(r"\(?[A-Za-z][.)]?(?:(?:\s*[,;&]\s*(?:and )?| and | )\(?[A-Za-z][.)]?)*")
_RUN_TOGETHER = re.compile(r"(?=[A-Z]{2})A?B?C?D?E?F?G?H?I?J?(?=\.?$)")
_HEDGE = re.compile(r"\b[A-Z]\W{0,4}or\b|\bor\W{1,4}[A-Z]\b|\b[A-Z]/[A-Z]\b|\bor$")
_ANNOUNCED = re.compile(r"(?i:answer)(?: is|:)[\s:*(]{1,9}[A-Z]\b(?! [a-z])")
_LONGEST = 20_000
_CLAUSES = re.compile(r"(?<=[.!?]) |; |,? \b(?:but|while|whereas|although|because|since)\b")


def truth_problem(truth: str) -> str | None:
    """Why a truth cannot be graded as a choice, or None if it can."""
    return None if _wanted(truth) else 'a choice is one letter, or the letters that are right together, as in "A, C"'


def choices_problem(truth: str, choices: Sequence[str]) -> str | None:
    """Why a truth's letters cannot stand for some of the options, or None if they can or no options are given."""
    if len(choices) > len(string.ascii_uppercase):
        return f"there are {len(choices)} options, and only 26 letters"
    if choices and not _wanted(truth) <= set(string.ascii_uppercase[: len(choices)]):
        return f"the options run from A to {string.ascii_uppercase[len(choices) - 1]}"
    return None


def _wanted(truth: str) -> set[str]:
    """The letters of a truth, as capitals. Empty if it is anything but letters."""
    truth = truth.strip()
    if _TRUTH.fullmatch(truth):
        return set(re.findall(r"\b[A-Z]\b", truth.upper()))
    return set(truth) if _RUN_TOGETHER.fullmatch(truth) else set()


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


def _stated(text: str, *, several: bool) -> set[str]:
    """The letters in a marked answer. With `several`, they may also be run together, as in `AC`, or only spaced."""
    text = _unpadded(plain_text(text[:_LONGEST]))
    if several and (letters := _wanted(text.rstrip(".]").lstrip("[").replace("'", "").replace('"', ""))):
        return letters
    letters = _leading(text)
    if several and letters:
        # In "A) red and C) blue", each option comes with its text.
        letters |= set(re.findall(r"(?:, |; | and )\(?([A-Z])[.)] ", text))
    return letters or _letters(_NAMED, _CLAUSES.split(text)[0])


def _comparable(text: str) -> str:
    """A text without markup, quotation marks or a full stop. Letter case stays, since `CO` is not `Co`."""
    return plain_text(text).strip("\"'“”*_. ")


def _quoted(text: str, choices: Sequence[str]) -> set[str]:
    """The letter of the one option whose whole text this is; or else nothing. A lone letter is never such a text."""
    if not choices or len(text) > _LONGEST or re.fullmatch(r"[(\[]?[A-Za-z]?[)\]]?", said := _comparable(text)):
        return set()
    options = dict(zip(string.ascii_uppercase, map(_comparable, choices), strict=False))
    letters = {letter for letter, option in options.items() if option == said}
    letters = letters or {letter for letter, option in options.items() if option.casefold() == said.casefold()}
    return letters if len(letters) == 1 else set()


def _in_passage(passage: Passage, choices: Sequence[str], *, several: bool) -> set[str]:
    """The capital letters that a passage gives: none if it gives none, and several if it lists them or hedges."""
    if letters := _quoted(passage.text, choices):
        return letters
    if passage.mark in ("tag", "none"):
        lines = [plain_text(line).lstrip("*_:# ") for line in passage.text[-_LONGEST:].splitlines()]
        lines = [line for line in lines if line]
        if several:
            letters = _stated(lines[0], several=True) if len(lines) == 1 else _wanted(", ".join(lines))
        return letters or _in_prose(lines)
    if passage.lead.startswith("A:") and len(passage.text) > 4:
        # In "A: B cells", A is the option.
        return set()
    return _stated(passage.text, several=several)


def _fits(passage: Passage, choices: Sequence[str], *, several: bool) -> bool:
    """Whether a passage gives a choice. A box with more than letters in it, such as `(a) 5 m`, may be only working."""
    if passage.mark == "box" and not _wanted(plain_text(passage.text[:100])) and _ANNOUNCED.search(passage.rest):
        return False
    return bool(_in_passage(passage, choices, several=several))


def _in_prose(lines: list[str]) -> set[str]:
    """The letters that lines without a marked answer settle on."""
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


def grade(truth: str, reply: str, choices: Sequence[str] = ()) -> answers.Grade:
    wanted = _wanted(truth)
    several = len(wanted) > 1
    try:
        passage = find_answer(reply, lambda passage: _fits(passage, choices, several=several))
    except Unreadable as problem:
        return answers.no_answer(str(problem))
    if not (letters := _in_passage(passage, choices, several=several)):
        return answers.no_answer("it states no choice")
    for other in passage.alternatives:
        letters |= _quoted(other, choices) or _stated(other, several=several)
    words = plain_text(f"{passage.lead[-20:]} {passage.text[-200:]} {passage.rest[:20]}")
    hedges = len(letters) > 1 and (not several or bool(_HEDGE.search(words)))
    return answers.Grade(letters == wanted and not hedges, (" or " if hedges else ", ").join(sorted(letters)))


def choose(given: Inputs) -> Outcome:
    """Scores 1 if the final answer is the truth's letter and no other; or, if the truth has several, just those.

    If the task has hidden `choices`, an answer that is the whole text of one of them counts as its letter.
    """
    choices = given.hidden.get("choices", ())
    return answers.graded(given, lambda truth, reply: grade(truth, reply, choices))
