"""The checker's entry point, which takes a reference and a reply and gives a verdict."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, get_args

from actors.resource import Resource
from actors.symbolic.equivalence.compare import Comparer
from actors.symbolic.equivalence.reference import Reference, read_reference
from actors.symbolic.equivalence.sympy_process import SympyProcess
from actors.symbolic.extraction import extract
from actors.symbolic.extraction.alternatives import FinalAnswer
from actors.symbolic.extraction.answer import Mismatch, Reader
from actors.symbolic.parsing import tree
from actors.symbolic.parsing.lexer import encodable
from actors.symbolic.parsing.limits import Unreadable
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
        try:
            truth = read_reference(reference)
        except Unreadable as problem:
            return Verdict("undecided", "parser", f"the reference cannot be read: {problem}")
        answer = encodable(answer)
        try:
            final = extract.final_answer(answer, truth)
        except Unreadable as problem:
            return Verdict("unparseable", "parser", str(problem))
        comparer = Comparer(method, self._sympy, final.text)
        try:
            return _judge(truth, answer, final, comparer)
        except Unreadable as problem:
            return Verdict("unparseable", "parser", str(problem), final.text)
        except Mismatch as problem:
            return Verdict("different", "parser", str(problem), final.text)


def _judge(reference: Reference, reply: str, final: FinalAnswer, comparer: Comparer) -> Verdict:
    """The verdict on a final answer, together with the alternatives that the reply offers beside it.

    A right answer becomes `different` if an alternative is wrong, and `undecided` if one cannot be decided. Raises
    `Unreadable` or `Mismatch` if the final answer itself cannot be read in the reference's terms.
    """

    def reader_for(reading: Reference) -> Reader:
        return Reader(reading, lambda: extract.definitions(reply, final.text, reading))

    if reference.lettered:
        with contextlib.suppress(Unreadable, Mismatch):
            if reader_for(reference.lettered).read(final.text).value.names == reference.lettered.names:
                reference = reference.lettered
    reader = reader_for(reference)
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
