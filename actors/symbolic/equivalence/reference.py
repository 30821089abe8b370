"""Reads a reference answer: its value or its equation, its label and its names."""

import contextlib
import re
import string
from dataclasses import dataclass
from functools import lru_cache

from actors.symbolic.equivalence import exact, simple
from actors.symbolic.parsing import labels, limits, units
from actors.symbolic.parsing.labels import Label
from actors.symbolic.parsing.lexer import Lexicon, encodable, lexicon, unwrap
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.parsing.names import GREEK_NAMES
from actors.symbolic.parsing.parser import parse
from actors.symbolic.parsing.tree import CONSTANTS, Expression, difference, walk

_WRAPPED = re.compile(r"\$\$?(.*?)\$\$?|\\\[(.*)\\\]|\\\((.*)\\\)|\\boxed\s*\{(.*)\}|`(.*)`|(.*[^.])\.", re.DOTALL)
_SYMPY_EQUATION = re.compile(r"\s*Eq\((.*),(.*)\)\s*", re.DOTALL)
_LETTERS = string.ascii_letters.replace("e", "").encode() + b"\\~["
_SHAPES = bytes.maketrans(b"0123456789)}." + _LETTERS, b"0" * 13 + b"a" * len(_LETTERS))
_PROSE = re.compile(r"\b[A-Za-z][a-z]+ [a-z]{2,} [a-z]{2,}\b")
_NO_NAMES: frozenset[str] = frozenset()


@dataclass(slots=True)
class Reference:
    """A parsed reference answer: a value, with or without a label, or an equation."""

    value: Expression
    """The value; for an equation, its left side less its right."""
    is_equation: bool
    label: Label | None
    equation: Expression | None
    """The reference as an equation, left side less right. None for a value without a usable label."""
    names: frozenset[str]
    signals: set[str]
    """The names that the reference writes as functions, like V(s)."""
    other_readings: tuple["Reference", ...] = ()
    """Further readings, any of which a right answer may match.

    One has each letter as a name, where the text leaves open whether `RC` is one name or two. Another is the exact
    value of a reference such as `h = sqrt(3) R ≈ 1.73 R`.
    """
    right_side: "Reference | None" = None
    """The value alone, for an equation whose left side only names a quantity, as `P2/P1` or `E - E0` does."""


def as_chain(formula: str) -> str:
    """The formula with SymPy's `Eq(a, b)` rewritten as `a = b`."""
    if "Eq(" in formula[:8] and formula.count(",") == 1 and (match := _SYMPY_EQUATION.fullmatch(formula)):
        return f"{match[1]} = {match[2]}"
    return formula


@lru_cache(maxsize=512)
def read_reference(text: str) -> Reference:
    """Parses a reference answer. Raises `Unreadable` if it is not a formula."""
    if len(text) > limits.FORMULA_LENGTH:
        raise Unreadable(f"it is longer than {limits.FORMULA_LENGTH:,} characters")
    text = encodable(text).strip()
    for _ in range(3):
        if not (text.startswith(("$", "\\", "`")) or text.endswith(".")) or not (match := _WRAPPED.fullmatch(text)):
            break
        text = match[match.lastindex or 0].strip()
    if not text:
        raise Unreadable("it is empty")
    text = as_chain(text)
    explicit = "*" in text and "\\" not in text
    if not explicit and _PROSE.search(text):
        raise Unreadable("it is prose, not a formula")
    reference = _read(text, lexicon(_NO_NAMES, True, "\\" in text))
    if not explicit and _may_be_letters(text, reference):
        with contextlib.suppress(Unreadable):
            lettered = _read(text, lexicon(_NO_NAMES, True, True, False))
            if lettered.names != reference.names:
                reference.other_readings += (lettered,)
    if "≈" in text or "\\approx" in text:
        members, exact_members = labels.sides(text)
        if 1 < exact_members < len(members):
            with contextlib.suppress(Unreadable):
                unrounded = read_reference("=".join(members[:exact_members]))
                reference.other_readings += (unrounded, *unrounded.other_readings)
    return reference


@lru_cache(maxsize=512)
def simple_reference(text: str) -> simple.Evaluated | None:
    """The value of a reference that is a simple formula with a parameter, in SymPy's syntax; otherwise None."""
    value = simple.evaluate(text.strip()) if text.isascii() and "\\" not in text else None
    return value if value and not value.names <= units.VARIABLES else None


def _may_be_letters(text: str, reference: Reference) -> bool:
    """Whether what was read as a long name, or in LaTeX as a unit in italics, may be a product of single letters."""
    if any(name[:2].isalpha() and name not in GREEK_NAMES for name in reference.names if name[1:]):
        return True
    return (
        "\\frac" in text
        and not reference.value.plain
        and any(type(node) is tuple and node[0] == "unit" for node in walk(reference.value.tree))
    )


def _read(text: str, words: Lexicon) -> Reference:
    members, _ = labels.sides(text)
    signals: set[str] = set()
    value = _side(members[-1], words, signals)
    if len(members) == 1:
        return Reference(value, False, None, None, value.names, signals)
    label = labels.label(members[0])
    try:
        left = _side(members[0], words, signals)
    except Unreadable:
        if label is None and not labels.is_decorated_name(members[0]):
            raise
        return Reference(value, False, label, None, value.names, signals)
    equation = Expression.of(difference(left.tree, value.tree))
    if label and label.per:
        named = label.transfer
    else:
        named = label is not None and (label.argument is not None or type(left.tree) is str or label.name.isalpha())
    if named and label and label.name not in value.names:
        return Reference(value, False, label, equation, value.names, signals)
    if len(members) > 2:
        if _names_a_quantity(left, value):
            return Reference(value, False, None, None, value.names, signals)
        raise Unreadable("an equation has more than two sides")
    reference = Reference(equation, True, None, equation, equation.names, signals)
    if not signals and _names_a_quantity(left, value):
        reference.right_side = Reference(value, False, None, None, value.names, signals)
    return reference


def _names_a_quantity(left: Expression, right: Expression) -> bool:
    """Whether the left side of an equation only names what the right side gives.

    It must be a ratio, a product, a power or a function, or the difference of two like symbols, as `E - E0` is. The
    right side must not be zero, nor share a symbol with it. An equation in s is a circuit's, and names nothing.
    """
    shared = (left.names & right.names) - CONSTANTS - {"d", "Delta"}
    if right.tree == 0 or shared or left.names <= CONSTANTS or "s" in left.names | right.names:
        return False
    match left.tree:
        case ("+", [str() as first], [str() as second]):
            return first[0] == second[0]
        case ("+", _, _):
            return False
    return True


def _may_have_units(text: str) -> bool:
    """A quick test of whether the text could hold a unit, so that most references can skip the search for one.

    True if a letter follows a number or a closing bracket, or if the text is not ASCII. Mapping each character to its
    class first is several times as fast as a regular expression.
    """
    shape = text.encode().translate(_SHAPES)
    return not text.isascii() or b"0 a" in shape or b"0a" in shape


def _side(text: str, words: Lexicon, signals: set[str]) -> Expression:
    """Parses one side of a reference, with any units, and adds the names written like V(s) to `signals`."""
    text = unwrap(text)
    if _may_have_units(text) and (words.words or units.UPRIGHT in text):
        # With no names to go by, letters are units only if no parameter is left once they are read so.
        for variables in (CONSTANTS, units.VARIABLES):
            try:
                measured = parse(units.mark(text, variables), words, signals)
            except Unreadable:
                continue
            if measured.names <= variables:
                return measured
        text = units.mark(text, frozenset({"", "s"}))
    return parse(text, words, signals)


def reference_problem(reference: str) -> str | None:
    """Why a text cannot serve as a reference, or None if it can: it is unreadable, or rational and divides by zero."""
    try:
        value = read_reference(reference).value
    except Unreadable as problem:
        return str(problem)
    return "it divides by zero" if value.rational and not exact.is_defined(value) else None
