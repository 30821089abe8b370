"""Reads a reference answer: its value or its equation, its label and its names."""

import re
import string
from dataclasses import dataclass
from functools import lru_cache

from actors.symbolic.equivalence import exact
from actors.symbolic.parsing import labels, limits, units
from actors.symbolic.parsing.labels import Label
from actors.symbolic.parsing.lexer import Lexicon, encodable, lexicon, unwrap
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.parsing.parser import parse
from actors.symbolic.parsing.tree import CONSTANTS, Expression, difference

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
    lettered: "Reference | None" = None
    """A second reading with each letter as a name, where the text leaves open whether `RC` is one name or two."""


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
    if not explicit and "\\" not in text and any(len(name) > 1 and name[:2].isalpha() for name in reference.names):
        try:
            lettered = _read(text, lexicon(_NO_NAMES, True, True))
        except Unreadable:
            return reference
        if lettered.names != reference.names:
            reference.lettered = lettered
    return reference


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
        if label is None:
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
        raise Unreadable("an equation has more than two sides")
    return Reference(equation, True, None, equation, equation.names, signals)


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
    if _may_have_units(text):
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
