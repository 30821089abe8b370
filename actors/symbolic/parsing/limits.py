"""How much the checker will read. Each limit is tested before the work that it guards, so nothing needs a timer."""

REPLY_LENGTH = 1_000_000
FORMULA_LENGTH = 100_000
FORMULAS = 10_000
"""The most formulas in the part of a reply that has to be searched."""
WORD_LENGTH = 400
DEPTH = 100
"""How deep brackets, fractions, powers and calls may lie inside one another."""
DIGITS = 1_000
EXPONENT = 10_000
"""The largest constant exponent, product of the exponents in powers of powers, or power of ten as in `1e9`."""
NODES = 200_000
"""The size of a formula once its helper definitions are written out."""
DEFINITIONS = 64
ALTERNATIVES = 8
EQUATION_DEGREE = 2_000
NUMERIC_WORK = 10_000_000
"""Operations at ordinary precision, over all sample points. Beyond it the numeric method passes a pair on."""


class Unreadable(Exception):
    """Text that is not a formula within the limits. The message says why, and where."""
