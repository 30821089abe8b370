"""Multiple choice: one letter, from A to J."""

import re

from environments.graders import answers
from environments.graders.statements import final_statement, plain
from orchestrator import Inputs, Outcome

_NAME = r"(?i:(?:option|choice|letter)\s+)?"
# In a sentence, "A" and "I" may be words, and a small letter nearly always is.
_LEADING = re.compile(
    rf"{_NAME}(?:[(\[]\s*([A-Ja-j])\s*[)\]]|([A-Ja-j])(?=[.):]?$|[):]|\.\s)|([B-HJ])\b(?![-'’=+]\w)"
    r"|([AI])(?=\s*[,;(/–—-]|\s+(?:or|and|because|since|as|is)\b))"
)
_RIVAL = re.compile(
    rf"(?:\s*[,/&]|[.):]?\s*\(?(?:or|and))\s*(?:or|and|maybe|possibly|perhaps|\s)*{_NAME}\(?([A-Ja-j])"
    r"(?:\)|(?=\s*(?:$|[.,;:/]|or\b|and\b|are\b)))"
)
_LATER_RIVAL = re.compile(rf"\bor\s+(?:maybe\s+|possibly\s+|perhaps\s+)?{_NAME}\(?([A-J])(?:\)|\.?$)")
_NAMED = re.compile(r"(?i:option|choice|choose|pick|select|go with)\s+\(?([A-J])\b|\(([A-J])\)|\b([A-J]) is correct")
_DOUBT = re.compile(r"\b(not|wrong|incorrect|neither|nor|cannot)\b|n['’]t", re.IGNORECASE)


def truth_problem(truth: str) -> str | None:
    return None if re.fullmatch(r"\(?[A-Ja-j][.)]?", truth) else "a choice is one letter from A to J"


def _leading(text: str) -> set[str]:
    if not (found := _LEADING.match(text)):
        return set()
    letters = {next(filter(None, found.groups())), *_LATER_RIVAL.findall(text)}
    while found := _RIVAL.match(text, found.end()):
        letters.add(found[1])
    return {letter.upper() for letter in letters}


def chosen(reply: str) -> set[str]:
    """The letters that a reply gives as its final answer."""
    text, marked = final_statement(reply)
    if marked:
        return _leading(text)
    lines = [found for line in text.splitlines() if (found := plain(line))]
    starts = [letters for line in lines if (letters := _leading(line))]
    if lines and len(lines[-1]) <= 4 and (last := _leading(lines[-1])):
        return last
    # Several lines that start with letters go through the options; one alone states the answer.
    if len(starts) == 1 and (own := next((line for line in (lines[0], lines[-1]) if _leading(line)), None)):
        return set() if re.match(r"\W*\w\W* is (not|wrong|incorrect)", own) else starts[0]
    sentence = re.split(r"(?<=[.!?]) ", lines[-1])[-1] if lines else ""
    if _DOUBT.search(sentence):
        return set()
    return {letter for groups in _NAMED.findall(sentence) for letter in groups if letter} | {
        *_LATER_RIVAL.findall(sentence)
    }


def choose(given: Inputs) -> Outcome:
    reply, truth = answers.delivered(given), given.hidden["answer"].strip("().").upper()
    if not reply.strip():
        return Outcome.failed(answers.missing(given))
    if not (letters := chosen(reply)):
        return Outcome.failed("unparseable: it states no choice")
    return Outcome.scored(letters == {truth}, f"expected {truth}, got {' or '.join(sorted(letters))}")
