"""The "did you mean" of error messages."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 20


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence for an error message that names the valid word nearest to `word`, or else lists the valid ones."""
    valid = list(valid)
    by_case = {choice.lower(): choice for choice in valid}
    if close := difflib.get_close_matches(word.lower(), by_case, n=1):
        return f'Did you mean "{by_case[close[0]]}"?'
    listed = ", ".join(sorted(valid)[:_MOST_LISTED]) or "nothing"
    return f"Choose from: {listed}{', ...' if len(valid) > _MOST_LISTED else ''}."
