"""The checker's entry point, which takes a reference and a reply and gives a verdict."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, get_args

from actors.resource import Resource
from actors.symbolic.equivalence.compare import Comparer, compare_simple
from actors.symbolic.equivalence.reference import Reference, read_reference, simple_reference
from actors.symbolic.equivalence.sympy_process import SympyProcess
from actors.symbolic.extraction import formula
from actors.symbolic.extraction.alternatives import FinalAnswer
from actors.symbolic.extraction.answer import Mismatch, Reader
from actors.symbolic.extraction.school_reply import check_school, math_problem
from actors.symbolic.parsing import labels, tree
from actors.symbolic.parsing.lexer import encodable
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.parsing.names import spell
from actors.symbolic.parsing.tree import CONSTANTS, Expression
from actors.symbolic.verdict import Method, Verdict

_METHODS = get_args(Method)


@dataclass
class Checker(Resource):
    """The equivalence checker, with a SymPy process of its own that starts when first needed. Thread-safe."""

    sympy_seconds: float = 20
    """How long SymPy may work on one pair before it is killed and the verdict is `undecided`."""

    memory: ClassVar[int] = 200 * 2**20

    def __post_init__(self) -> None:
        self._sympy = SympyProcess(self.sympy_seconds)

    def versions(self) -> Mapping[str, str]:
        from importlib.metadata import version

        return {package: version(package) for package in ("numpy", "python-flint", "sympy")}

    def close(self) -> None:
        self._sympy.close()

    def check(self, reference: str, answer: str, *, method: Method = "auto") -> Verdict:
        """Compares the final answer in `answer`, a model's whole reply, with the `reference` formula.

        Unreadable text raises nothing: a bad reference gives `undecided`, and a bad answer `unparseable`. An unknown
        `method` raises `ValueError`.
        """
        if method not in _METHODS:
            raise ValueError(f"unknown method {method!r}: choose from {', '.join(_METHODS)}")
        if method in ("auto", "exact") and (quick := _short_cut(reference, answer)):
            return quick
        try:
            truth = read_reference(reference)
        except Unreadable as problem:
            return Verdict("undecided", "parser", f"the reference cannot be read: {problem}")
        verdict = self._against(truth, answer, method)
        for reading in truth.other_readings:
            if verdict.verdict == "equivalent":
                break
            other = self._against(reading, answer, method)
            is_better = other.verdict == "equivalent" or (other.only and not verdict.only)
            if is_better and not _reverses_a_subscript(truth, other.extracted):
                verdict = other
        return verdict

    def _against(self, truth: Reference, reply: str, method: Method) -> Verdict:
        """The verdict on a reply against one reading of the reference."""
        try:
            final = formula.final_formula(reply, truth)
        except Unreadable as problem:
            return Verdict("unparseable", "parser", str(problem))
        comparer = Comparer(method, self._sympy, final.text)
        try:
            return _judge(truth, reply, final, comparer)
        except Unreadable as problem:
            return Verdict("unparseable", "parser", str(problem), final.text)
        except Mismatch as problem:
            return Verdict("different", "parser", str(problem), final.text)

    def check_math(self, reference: str, answer: str) -> Verdict:
        """Compares the final answer in `answer`, a model's whole reply, with a `reference` of school mathematics.

        The reference may be a number, a formula, a tuple, an interval, a set, a list, a matrix or a word. No text
        raises anything: a bad reference gives `undecided`, and a reply without a readable answer `unparseable`.
        """
        if problem := math_problem(reference):
            return Verdict("undecided", "parser", f"the reference cannot be read: {problem}")
        return check_school(reference, answer, Comparer("auto", self._sympy, ""))


def _short_cut(reference: str, reply: str) -> Verdict | None:
    """The verdict if the reference is a simple formula and the reply gives just one such; otherwise None."""
    value = simple_reference(reference)
    text = value and formula.unqualified(reply)
    return compare_simple(value, text) if value and text else None


def _reverses_a_subscript(reference: Reference, answer: str) -> bool:
    """Whether the answer has a voltage or the like of the reference with its subscript reordered: Vsg for Vgs."""
    words = set(re.findall(r"[VICRZ][a-z]{2,}", spell(answer[:2000]))) - reference.names
    return any(word[0] == name[0] and sorted(word) == sorted(name) for word in words for name in reference.names)


def _mentions_left_side(answer: str, reference: Reference, right_side: Reference) -> bool:
    """Whether an answer is an equation in the symbols of the reference's left side, and so must be compared whole."""
    members, _ = labels.sides(answer)
    if len(members) == 1:
        return False
    try:
        head = Reader(reference, dict).expression(members[0])
    except Unreadable:
        return False
    left = reference.names - right_side.names - {"d", "Delta"}
    return not {name.lower() for name in left}.isdisjoint(name.lower() for name in head.names)


def _judge(reference: Reference, reply: str, final: FinalAnswer, comparer: Comparer) -> Verdict:
    """The verdict on a final answer, together with the alternatives that the reply offers beside it.

    A right answer becomes `different` if an alternative is wrong, and `undecided` if one cannot be decided. Raises
    `Unreadable` or `Mismatch` if the final answer itself cannot be read in the reference's terms.
    """
    if reference.right_side and not _mentions_left_side(final.text, reference, reference.right_side):
        reference = reference.right_side
    reader = Reader(reference, lambda: formula.definitions(encodable(reply), final.text, reference))
    verdict = _one(reference, reader, final.text, final.causal, comparer)
    if not (final.rivals or final.neighbours) or not (verdict.verdict == "equivalent" or verdict.only):
        return verdict
    for text in (*final.rivals, *final.neighbours):
        try:
            if text not in final.rivals and not reader.read(text).value.names <= reference.names | CONSTANTS:
                continue
            other = _one(reference, reader, text, final.causal, comparer)
        except (Unreadable, Mismatch):
            if text not in final.rivals:
                continue
            other = Verdict("different", "parser", "")
        if other.verdict == "undecided":
            return other
        if (other.verdict == "different" and not other.only) or ("sign" in other.only) != ("sign" in verdict.only):
            return Verdict("different", other.method, f'it also offers "{text[:80]}"', final.text)
        if other.verdict == "equivalent":
            verdict = replace(other, extracted=final.text)
    return verdict


def _one(reference: Reference, reader: Reader, text: str, causal: bool, comparer: Comparer) -> Verdict:
    """The verdict on the one formula in `text`. Raises `Unreadable` or `Mismatch` if it cannot be compared.

    `causal` says that the reply states the formula for t ≥ 0 only. If the reference has a unit step, such a formula is
    multiplied by u(t) first, unless it has an impulse.
    """
    reading = reader.read(text)
    value = reading.value
    if reading.is_equation and reference.equation:
        return comparer.equations(reference.equation, value, reference)
    if causal and tree.arguments(reference.value.tree, "step") and not tree.arguments(value.tree, "impulse"):
        value = Expression.of(tree.product(value.tree, ("call", "step", "t")))
    verdict = comparer.values(reference.value, value)
    if verdict.only == {"rounding"} and reading.unrounded:
        with contextlib.suppress(Unreadable):
            unrounded = comparer.values(reference.value, reader.expression(reading.unrounded))
            if unrounded.verdict == "equivalent":
                return unrounded
    return verdict


_SHARED = Checker()


def check(reference: str, answer: str, *, method: Method = "auto") -> Verdict:
    """Compares the final answer in `answer`, a model's whole reply, with the `reference` formula.

    This is `Checker.check` on a checker that the whole process shares. Unreadable text gives a verdict, not an error.
    """
    return _SHARED.check(reference, answer, method=method)


def check_math(reference: str, answer: str) -> Verdict:
    """Compares the final answer in `answer`, a model's whole reply, with a `reference` of school mathematics.

    This is `Checker.check_math` on a checker that the whole process shares.
    """
    return _SHARED.check_math(reference, answer)
