"""The options of a multiple-choice question: how they are shown, and which letter the truth names."""

import hashlib
import re
import string
from collections.abc import Callable, Sequence
from typing import Any, Literal

from environments.questions.cells import Unusable, as_text, is_number
from orchestrator import BadInput

LETTERS = string.ascii_uppercase
TruthForm = Literal["letter", "text", "index", "number"]
TruthReader = Callable[[str, Sequence[str]], int | None]
"""Gives the position of the option that a truth names, or None if the truth names none in this way."""


def options_in(values: Sequence[Any]) -> list[str]:
    """The options' texts. Empty ones at the end are dropped, since a table has as many columns as its longest row."""
    options = [as_text(value).strip() for value in values]
    while options and not options[-1]:
        options.pop()
    if "" in options:
        raise Unusable(f"option {options.index('') + 1} is empty")
    if not 2 <= len(options) <= len(LETTERS):
        raise Unusable(f"a question needs 2 to {len(LETTERS)} options, and this has {len(options)}")
    return options


def _by_letter(truth: str, options: Sequence[str]) -> int | None:
    letter = truth.strip("(). ").upper()
    return LETTERS.index(letter) if letter in list(LETTERS[: len(options)]) else None


def _by_text(truth: str, options: Sequence[str]) -> int | None:
    return options.index(truth) if options.count(truth) == 1 else None


def _counting_from(first: int) -> TruthReader:
    def position(truth: str, options: Sequence[str]) -> int | None:
        found = re.fullmatch(r"(\d{1,2})(\.0)?", truth)
        return int(found[1]) - first if found and 0 <= int(found[1]) - first < len(options) else None

    return position


TRUTH_READERS: dict[str, TruthReader] = {
    "letter": _by_letter,
    "text": _by_text,
    "index": _counting_from(0),
    "number": _counting_from(1),
}
"""By the value of the setting `answer_is`."""


def likeliest_form(rows: Sequence[tuple[Any, Sequence[str]]]) -> TruthForm:
    """The form of truth that fits the most of these pairs of a truth and its options.

    Real numbers count from 0 unless they cannot, as on the Hugging Face Hub. Digits in text have no such convention, so
    this raises `BadInput` if they could count from either 0 or 1.
    """
    are_numbers = all(is_number(truth) for truth, _ in rows)
    in_order_of_preference: list[TruthForm] = (
        ["index", "number", "text"] if are_numbers else ["letter", "text", "index", "number"]
    )
    texts = [(as_text(truth).strip(), options) for truth, options in rows]
    fits = {form: sum(TRUTH_READERS[form](*row) is not None for row in texts) for form in in_order_of_preference}
    best = max(fits, key=fits.__getitem__)
    if best == "index" and fits["index"] == fits["number"] and not are_numbers:
        raise BadInput("its answers may count the options from 0 or from 1. Set `answer_is` to `index` or `number`.")
    return best


def shuffled_order(question: str, options: Sequence[str]) -> list[int]:
    """The options' positions in an order that depends on their texts alone, and so never on which is right."""

    def rank(position: int) -> bytes:
        return hashlib.sha256(f"{question}\0{options[position]}".encode(errors="replace")).digest()

    return sorted(range(len(options)), key=rank)


def lettered(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False))


def has_letters(question: str, count: int = 2) -> bool:
    """Whether a question has the first `count` letters as labels, such as `A.`, `(a)` or `[A]`."""
    return set(LETTERS[:count]) <= set(re.findall(r"\b([A-Z])[).:\]]", question.upper()))


def are_shown_in(question: str, options: Sequence[str]) -> bool:
    """Whether a question lists its options already: with their letters and texts, or in lines with their capitals."""
    starting_lines = re.findall(r"^\W*([A-Z])[).:\]]", question, re.MULTILINE)
    if "".join(starting_lines) == LETTERS[: len(options)]:
        return True
    return all(option in question for option in options) and has_letters(question, len(options))
