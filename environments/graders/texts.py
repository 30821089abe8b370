"""Gives a reply's final answer as text, for the graders that compare words: `exact`, `contains` and `regex`."""

import re
import unicodedata
from collections.abc import Callable

from actors.symbolic import Passage, Unreadable, find_answer, plain_text, sentences
from environments.graders.answers import Grade, no_answer

_LONGEST_SENTENCE = 4000


def normal(text: str) -> str:
    """The text with its accents composed, and each run of white space as one space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _spellings(text: str, mark: str) -> list[str]:
    """An answer as it stands and, after a marker or in a box, also without its markup and its sentence's full stop."""
    if mark in ("tag", "none") or len(text) > _LONGEST_SENTENCE:
        return [text]
    plain = plain_text(text)
    if mark == "box":
        return [plain, text]
    first, *later = sentences(plain) or [""]
    # The full stop of "St. Louis" ends no sentence.
    whole_sentence = len(first) > 4 and all(
        re.match(r"(?!Or\b|Maybe\b|Perhaps\b).*\w \w", sentence) for sentence in later
    )
    return [
        plain.removesuffix("."),
        plain,
        text,
        text.removesuffix("."),
        *([first.removesuffix(".")] if whole_sentence else []),
    ]


def grade_text(reply: str, accepts: Callable[[str], bool], *, whole: bool = False) -> Grade:
    """Grades a reply by whether `accepts` holds for its final answer, and for every alternative that it offers.

    With `whole`, the reply without its thinking, or its tagged block, is also tried as it stands.
    """
    try:
        passage: Passage = find_answer(reply)
    except Unreadable as problem:
        return no_answer(str(problem))
    spellings = _spellings(passage.text, passage.mark)
    if whole and not passage.replaces:
        spellings.append(passage.scope)
    accepted = next(filter(accepts, spellings), None)
    if accepted is None:
        return Grade(False, spellings[0])
    for other in passage.alternatives:
        if not any(map(accepts, _spellings(other, "box"))):
            return Grade(False, accepted, f'it also offers "{other[:80]}"')
    return Grade(True, accepted)
