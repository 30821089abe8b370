"""The "did you mean" of error messages."""

import difflib
from collections.abc import Iterable


def suggest(word: str, valid: Iterable[str]) -> str:
    """The nearest valid word, or else the first few of them."""
    valid = list(valid)
    by_case = {choice.lower(): choice for choice in valid}
    if close := difflib.get_close_matches(word.lower(), by_case, n=1):
        return f'Did you mean "{by_case[close[0]]}"?'
    return f"Choose from: {', '.join(sorted(valid)[:20]) or 'nothing'}{', ...' if len(valid) > 20 else ''}."
