"""Compares two answers by the conventions of school and competition mathematics."""

import functools
import re
import string
from collections.abc import Sequence
from dataclasses import replace

from actors.symbolic.equivalence.compare import Comparer
from actors.symbolic.equivalence.reference import Reference
from actors.symbolic.parsing import labels, measures, tree
from actors.symbolic.parsing.lexer import lexicon
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.parsing.parser import parse
from actors.symbolic.parsing.structures import Matrix, Ordered, Scalar, Unordered, Value
from actors.symbolic.parsing.tree import CONSTANTS, Expression, Node
from actors.symbolic.verdict import Verdict

_LETTERS = frozenset(string.ascii_letters)
_RENAMED = {"i": "j", "j": "j_", "s": "s_", "t": "t_"}
"""The letter i is the imaginary unit here, and j, s and t lose the meanings that they have in a circuit."""
_WRITTEN = {renamed: letter for letter, renamed in _RENAMED.items()}
_BASED = re.compile(
    r"\(?([0-9A-Z]+(?:\.[0-9A-Z]+)?)\)? ?(?:_ ?\{? ?(\d\d?) ?\}?|([₀-₉]{1,2})| \(?(?:in )?base (\d\d?)\)?)"
)
_REPEATING = re.compile(
    r"(?<![\d.])(\d{0,50})\.(\d{0,50}) ?(?:\\(?:overline|bar|dot) ?(?:\{(\d{1,50})\}|(\d))|\((\d{1,50})\))"
)
_TRAILING_OFF = re.compile(r"(?<![\d.])(\d{0,50})\.(\d{0,9}?)(\d{1,6}?)\3{2,20}+ ?(?:\.\.\.|…|\\[lc]?dots)")
_PHRASE = re.compile(r"[A-Za-z][A-Za-z'’ -]*")
_OPTION = re.compile(r"\(([A-Ea-e])\)|([A-E])\)?")
NO_DETAIL = Verdict("different", "parser", "their values differ")
_MOST_COMPARISONS = 2000


class Undecided(Exception):
    """No method could compare two formulas. The message says why."""


def is_phrase(text: str) -> bool:
    """Whether a text is words, such as "east", and not a product of variables, such as `xy` or `abc`."""
    letters = text.lower()
    in_order = list(letters) == sorted(set(letters))
    return (
        bool(_PHRASE.fullmatch(text))
        and (letters == "no" or (len(text) > 2 and not in_order))
        and letters not in measures.NUMBER_WORDS
    )


def _repeating(found: re.Match[str]) -> str:
    whole, fixed, cycle = found[1] or "0", found[2], next(filter(None, found.groups()[2:]))
    return f"({int(whole + fixed + cycle) - int(whole + fixed)}/{'9' * len(cycle)}{'0' * len(fixed)})"


@functools.lru_cache(maxsize=1024)
def expression(text: str) -> Expression:
    """Parses a school formula, in which each letter is a variable. Raises `Unreadable` if the text is none."""
    if text.lower() in measures.NUMBER_WORDS:
        text = str(measures.NUMBER_WORDS.index(text.lower()))
    if "%" in text or re.search(r"(?<![\\A-Za-z_{])(?!sqrt|arc|sinh|cosh|tanh)[A-Za-z]{5}", text):
        raise Unreadable(f'"{text[:40]}" is not a formula')
    text = _TRAILING_OFF.sub(_repeating, _REPEATING.sub(_repeating, text))
    text = re.sub(r"(?<![\d.])\d{1,3}(?: \d{3})++(?![\d/])", lambda found: found[0].replace(" ", ""), text)
    text = re.sub(r"\\?log(?![_a-z\d])", r"\\log_{10}", text)
    return Expression.of(tree.substitute(_real_roots(parse(text, lexicon(_LETTERS, False, True)).tree), _RENAMED))


def _real_roots(node: Node) -> Node:
    """The tree with each odd root of a negative number made real, so that the cube root of -8 is -2."""
    match node:
        case ("pow", base, exponent):
            value, power = tree.constant(base), tree.constant(exponent)
            if value and power and value < 0 and power.denominator % 2:
                positive = ("pow", tree.negative(base), exponent)
                return tree.negative(positive) if power.numerator % 2 else positive
        case ("+" | "*" as tag, first, second):
            return (tag, [_real_roots(child) for child in first], [_real_roots(child) for child in second])
    return node


class SchoolComparer:
    """Compares a truth with answers. Its methods raise `Undecided` where the formulas inside cannot be compared."""

    def __init__(self, comparer: Comparer) -> None:
        self._comparer = comparer
        self._comparisons = 0
        self.difference = NO_DETAIL
        """The verdict on the last two formulas that were found to differ."""

    def same(self, truth: Value, answer: Value) -> bool:
        self._comparisons += 1
        if self._comparisons > _MOST_COMPARISONS:
            raise Unreadable("it has too many parts to compare")
        if truth == answer:
            return True
        match truth, answer:
            case Scalar(), Scalar():
                return self._scalars(truth, answer)
            case Ordered(), Ordered():
                return truth.brackets == answer.brackets and self._in_order(truth.items, answer.items)
            case Matrix(), Matrix():
                return len(truth.rows) == len(answer.rows) and all(map(self._in_order, truth.rows, answer.rows))
            case (Matrix() as matrix, Ordered() as vector) | (Ordered() as vector, Matrix() as matrix):
                is_vector = len(matrix.rows) == 1 or all(len(row) == 1 for row in matrix.rows)
                cells = [cell for row in matrix.rows for cell in row]
                return is_vector and vector.brackets in ("()", "[]") and self._in_order(cells, vector.items)
            case Unordered(), Unordered():
                unions = [truth.kind, answer.kind].count("union")
                return unions != 1 and self._in_any_order(truth.items, answer.items)
            case Ordered(brackets="()"), Unordered(kind="list"):
                # `x = 1, y = 2` is the point (1, 2).
                heads = [item.head if isinstance(item, Scalar) else "" for item in answer.items]
                return all(heads) and heads == sorted(set(heads)) and self._in_order(truth.items, answer.items)
            case Unordered(kind="set", items=(only,)), Scalar():
                return self.same(only, answer)
            case Scalar(), Unordered(kind="set" | "list"):
                # "1/2 or 0.5" gives one answer twice.
                return bool(answer.items) and all(self.same(truth, item) for item in answer.items)
        return False

    def _in_order(self, truths: Sequence[Value], answers: Sequence[Value]) -> bool:
        return len(truths) == len(answers) and all(map(self.same, truths, answers))

    def _in_any_order(self, truths: Sequence[Value], answers: Sequence[Value]) -> bool:
        if len(truths) != len(answers):
            return False
        left = list(answers)
        for truth in truths:
            partner = truth if truth in left else next((each for each in left if self.same(truth, each)), None)
            if partner is None:
                return False
            left.remove(partner)
        return True

    def _scalars(self, truth: Scalar, answer: Scalar) -> bool:
        if len({truth.unit, answer.unit} - {"", measures.OTHER}) > 1:
            self.difference = Verdict("different", "parser", "their units differ")
            return False
        if truth.head and answer.head and self._equations(truth, answer):
            return True
        wanted, given = labels.label(truth.head), labels.label(answer.head)
        variables = {label.name for label in (wanted, given) if label and len(label.name) == 1 and not label.argument}
        if len(variables) > 1 or _is_equation(truth) or _is_equation(answer):
            return False
        if self._texts(truth.text, answer.text):
            return True
        # The truth may be the rounded value in `1/3 ≈ 0.33`, but `1/3 ≈ 5` does not give 5.
        return bool(answer.rounded) and _is_rounding(answer) and self._texts(truth.text, answer.rounded)

    def _texts(self, truth: str, answer: str) -> bool:
        if truth.replace(" ", "") == answer.replace(" ", "") and not re.search(r"\d \d", truth + "," + answer):
            return True
        if is_phrase(truth):
            return _words(truth) == _words(answer)
        if option := _OPTION.fullmatch(truth):
            chosen = _OPTION.fullmatch(answer) or re.match(r"\(([A-E])\) (?!.*\([A-E]\))()", answer)
            if chosen:
                return (option[1] or option[2]).upper() == (chosen[1] or chosen[2]).upper()
        (digits, base), (given_digits, given_base) = _based(truth), _based(answer)
        if base or given_base:
            return digits == given_digits and (base == given_base or not (base and given_base))
        if "∞" in truth + answer:
            return truth.lstrip("+ ") == answer.lstrip("+ ")
        try:
            wanted, given = expression(truth), expression(answer)
        except Unreadable as problem:
            self.difference = Verdict(
                "different", "parser", f"they differ as text, and cannot be read as formulas: {problem}"
            )
            return False
        return all(self._decided(self._comparer.values(*pair)) for pair in _with_either_sign(wanted, given))

    def _equations(self, truth: Scalar, answer: Scalar) -> bool:
        """Whether two equations rearrange to one another, as `y = 2x + 3` and `2x - y + 3 = 0` do."""
        try:
            wanted, given = (
                Expression.of(tree.difference(expression(side.head).tree, expression(side.text).tree))
                for side in (truth, answer)
            )
        except Unreadable:
            return False
        names = wanted.names - CONSTANTS
        if names != given.names - CONSTANTS or not (len(names) > 1 or _is_equation(truth)):
            return False
        # Naming every variable a signal makes each an unknown.
        context = Reference(wanted, True, None, wanted, wanted.names, set(names))
        return self._decided(self._comparer.equations(wanted, given, context))

    def _decided(self, verdict: Verdict) -> bool:
        if verdict.verdict == "undecided":
            raise Undecided(verdict.reason)
        if verdict.verdict == "different":
            reason = re.sub(r"\b(?:[jst]_|j)\b", lambda name: _WRITTEN[name[0]], verdict.reason)
            self.difference = replace(verdict, reason=reason)
        return verdict.verdict == "equivalent"


def _is_equation(scalar: Scalar) -> bool:
    """Whether a scalar's head makes it an equation, such as `x + y = 0`, and does not just name its value."""
    label = labels.label(scalar.head)
    if not scalar.head or (label and label.argument):
        return False
    try:
        left, right = expression(scalar.head).names - CONSTANTS, expression(scalar.text).names - CONSTANTS
    except Unreadable:
        return False
    if label and not label.per:
        return label.name in right
    if not left or right:
        return bool(left) and bool(right - left)
    # `a + b = 7` gives the sum that was asked for, but `2x + 3 = 7` is yet to be solved.
    return scalar.text == "0" or bool(re.search(r"\d ?[a-z]|[a-z].*[-+] ?\d", scalar.head))


def _is_rounding(answer: Scalar) -> bool:
    """Whether what follows an answer's `≈` is within one of its last digits of what comes before."""
    try:
        exact, rounded = number_value(answer.text), float(answer.rounded)
    except ValueError:
        return False
    return exact is not None and abs(exact - rounded) < 10.0 ** -len(answer.rounded.partition(".")[2])


def number_value(text: str) -> float | None:
    """The value of a formula without variables, such as `2\\sqrt{2}`. None unless it is a finite real number."""
    from actors.symbolic.equivalence.balls import BallEvaluator, precision

    try:
        formula = expression(text)
    except Unreadable:
        return None
    if formula.names - CONSTANTS:
        return None
    with precision(128):
        value = BallEvaluator({})(formula.tree)
        is_real = value.is_finite() and value.imag.contains(0) and abs(value) < 1e300
        return float(value.real) if is_real else None


def _words(text: str) -> list[str]:
    words = re.findall(r"[^\s'’\"*-]+", text.casefold())
    return words[1:] if len(words) > 1 and words[0] in ("a", "an", "the") else words


def _based(text: str) -> tuple[str, int | None]:
    """The digits and the base of a number such as `73_8`. Any other text comes back as it is, with no base."""
    found = _BASED.fullmatch(text)
    if not found or (len(found[1]) == 1 and found[1].isalpha()):
        return text, None
    base = (found[2] or found[3] or found[4]).translate(str.maketrans("₀₁₂₃₄₅₆₇₈₉", string.digits))
    return found[1].lstrip("0") or "0", int(base)


def _with_either_sign(truth: Expression, answer: Expression) -> list[tuple[Expression, Expression]]:
    """The two formulas, and if either has an absolute value, the two again with each variable in turn negated.

    Sample points are positive, and there |x| is x.
    """
    pairs = [(truth, answer)]
    if tree.arguments(truth.tree, "abs") or tree.arguments(answer.tree, "abs"):
        for name in sorted((truth.names | answer.names) - CONSTANTS)[:4]:
            wanted, given = (tree.substitute(side.tree, {name: tree.negative(name)}) for side in (truth, answer))
            pairs.append((Expression.of(wanted), Expression.of(given)))
    return pairs
