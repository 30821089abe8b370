"""The options of a multiple-choice question: how they are shown, and which letter the truth names."""

import hashlib
import re
import string
from collections.abc import Callable, Sequence
from typing import Any

from environments.questions.cells import Unusable, as_text, is_number

LETTERS = string.ascii_uppercase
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


def likeliest_form(rows: Sequence[tuple[Any, Sequence[str]]]) -> str:
    """The form of truth that fits the most of these pairs of a truth and its options."""
    are_numbers = all(is_number(truth) for truth, _ in rows)
    in_order_of_preference = ["index", "number", "text"] if are_numbers else list(TRUTH_READERS)
    texts = [(as_text(truth).strip(), options) for truth, options in rows]
    return max(in_order_of_preference, key=lambda form: sum(TRUTH_READERS[form](*row) is not None for row in texts))


def shuffled_order(question: str, options: Sequence[str]) -> list[int]:
    """The options' positions in an order that depends on their texts alone, and so never on which is right."""

    def rank(position: int) -> bytes:
        return hashlib.sha256(f"{question}\0{options[position]}".encode(errors="replace")).digest()

    return sorted(range(len(options)), key=rank)


def lettered(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False))


def are_shown_in(question: str, options: Sequence[str]) -> bool:
    """Whether a question lists its options already, with letters."""
    return all(option in question for option in options) and bool(re.search(r"\b[Bb][).:]", question))
