"""Reads the commands' arguments that Typer has no type for."""

import re
from collections.abc import Sequence

from orchestrator.api import BadInput

_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def seconds(text: str) -> float:
    """A bare number is seconds."""
    words = re.sub(r"^[\d.]+$", r"\g<0>s", text.strip().lower())
    total = sum(float(number) * _SECONDS[unit[0]] for number, unit in _PART.findall(words))
    if _PART.sub("", words) or not 0 < total < 1e10:
        raise BadInput(f"--deadline: expected a length of time such as 45s, 90m, 1h30m or 2d, not {text!r}")
    return total


def prices(words: Sequence[str]) -> dict[str, float]:
    found = {}
    for word in words:
        name, _, amount = word.partition("=")
        try:
            found[name.strip()] = float(amount)
        except ValueError:
            raise BadInput(f"--price: expected a name and USD an hour, such as MATLAB=1.5, not {word!r}") from None
    return found


def revisions(words: Sequence[str]) -> tuple[int | None, int | None]:
    if len(words) > 2 or not all(re.fullmatch(r"\d{1,9}", word) for word in words):
        raise BadInput(f"diff: expected at most two revision numbers, such as 1 2, not {' '.join(words)!r}")
    numbers = [*map(int, words), None, None]
    return numbers[0], numbers[1]
