"""How much the checker will read. Each limit is tested before the work that it guards, so nothing needs a timer."""

REPLY_LENGTH = 1_000_000
FORMULA_LENGTH = 100_000
SCHOOL_LENGTH = 4_000
"""The most characters in an answer of school mathematics."""
FACTORIAL = 400
"""The largest number whose factorial is worked out."""
FORMULAS = 10_000
"""The most formulas in the part of a reply that has to be searched."""
WORD_LENGTH = 400
DEPTH = 100
"""How deep brackets, fractions, powers and calls may lie inside one another."""
DIGITS = 1_000
EXPONENT = 10_000
"""The largest constant exponent, product of the exponents in powers of powers, or power of ten as in `1e9`."""
NODES = 200_000
"""The most nodes in a formula's tree, once the symbols that the reply defines are written out."""
DEFINITIONS = 64
ALTERNATIVES = 8
EQUATION_DEGREE = 2_000
NUMERIC_WORK = 10_000_000
"""The most operations, at ordinary precision and over all sample points, that the numeric method spends on a pair.

For a larger pair it reports that it cannot tell, unless a single point shows a difference.
"""


class Unreadable(Exception):
    """Text that is not a formula within the limits. The message says why, and where."""
