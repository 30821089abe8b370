"""Numbers as SPICE writes them."""

import re
from fractions import Fraction

_SCALES = {"t": 12, "g": 9, "meg": 6, "k": 3, "m": -3, "u": -6, "µ": -6, "μ": -6, "n": -9, "p": -12, "f": -15}
_NUMBER = re.compile(
    r"([-+]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:e[-+]?[0-9]{1,2})?)(meg|[tgkmuµμnpf])?(?:ohms?|[ωfhvas])?"
)


def number(word: str) -> Fraction | None:
    """The value of a word such as `4.7k`, `4k7`, `10nF` or `1Meg`, or None if it is no number.

    As in SPICE, letter case does not count, so `1M` is a thousandth.
    """
    found = _NUMBER.fullmatch(re.sub(r"^(\d+)(meg|[kunp])(\d+)$", r"\1.\3\2", word.lower()))
    return Fraction(found[1]) * Fraction(10) ** _SCALES.get(found[2], 0) if found else None
