"""Tries the methods in order on two parsed formulas, and says how they differ."""

from collections.abc import Set

from actors.symbolic.equivalence import exact, simple
from actors.symbolic.equivalence.reference import Reference
from actors.symbolic.equivalence.sympy_process import SympyProcess
from actors.symbolic.parsing import units
from actors.symbolic.parsing.tree import CONSTANTS, Expression, substitute
from actors.symbolic.verdict import Method, Verdict

_SIGN, _ROUNDING = frozenset({"sign"}), frozenset({"rounding"})
_AGREEMENT = {
    "exact": "they are equal at a random point modulo a large prime",
    "numeric": "they agree at high precision at every sample point",
    "sympy": "SymPy reduces their difference to zero",
}
_OPPOSITE = "only the overall sign differs"
_PLANCK = {"hbar": ("*", ["h"], [2, "pi"])}
_UNKNOWNS = "VIvixyzXYU"
"""The first letters of the names that are taken for an equation's unknowns."""


def _how_they_differ(wanted: Set[str], given: Set[str]) -> str:
    """The reason for two formulas with these names being different. It lists any symbols that only one has."""
    reason = "their values differ"
    if given != wanted:
        for wording, odd in (("uses", given - wanted), ("lacks", wanted - given)):
            if odd - CONSTANTS:
                reason += f"; the answer {wording} {', '.join(sorted(odd - CONSTANTS)[:8])}"
    return reason


def compare_simple(reference: simple.Evaluated, answer: str) -> Verdict | None:
    """The exact method's verdict on an answer that is a simple formula in the reference's names; otherwise None."""
    given = simple.evaluate(answer.removeprefix("H(s) = "))
    if given is None or not given.names <= reference.names:
        return None
    sign = exact.sign_between(reference.top * given.bottom, given.top * reference.bottom, exact.PRIME)
    if sign == 1:
        return Verdict("equivalent", "exact", _AGREEMENT["exact"], answer)
    if sign == -1:
        return Verdict("different", "exact", _OPPOSITE, answer, _SIGN)
    return Verdict("different", "exact", _how_they_differ(reference.names, given.names), answer)


class Comparer:
    """Compares parsed formulas by the chosen method, and words the verdict.

    NumPy and FLINT are imported where they are first needed, which rational answers never reach.
    """

    def __init__(self, method: Method, sympy: SympyProcess, extracted: str) -> None:
        self._method = method
        self._sympy = sympy
        self._extracted = extracted

    def _methods(self, reference: Expression, answer: Expression) -> tuple[str, ...]:
        if self._method in ("numeric", "sympy"):
            return (self._method,)
        if reference.rational and answer.rational:
            return ("exact",)
        return ("numeric", "sympy") if self._method == "auto" else ()

    def values(self, reference: Expression, answer: Expression) -> Verdict:
        """The verdict on two expressions, from the first method that can tell; `undecided` if none can.

        Expressions whose units have different dimensions are `different` whatever their values.
        """
        if not (reference.plain or answer.plain):
            wanted, given = units.dimension(reference.tree), units.dimension(answer.tree)
            if wanted and given and wanted != given:
                return Verdict("different", "parser", "the units are of different dimensions", self._extracted)
        if "hbar" in reference.names ^ answer.names and "h" in reference.names ^ answer.names:
            reference, answer = (Expression.of(substitute(side.tree, _PLANCK)) for side in (reference, answer))
        method, why = "exact", "the exact method takes only rational functions"
        for method in self._methods(reference, answer):
            try:
                ratio = self._ratio(method, reference, answer)
            except ZeroDivisionError:
                return self._undefined(method, reference)
            if isinstance(ratio, str):
                why = ratio
            elif ratio == 1:
                return Verdict("equivalent", method, _AGREEMENT[method], self._extracted)
            elif ratio == -1:
                return Verdict("different", method, _OPPOSITE, self._extracted, _SIGN)
            else:
                return self._different(method, reference, answer)
        return Verdict("undecided", method, why, self._extracted)

    def _ratio(self, method: str, reference: Expression, answer: Expression) -> int | str:
        """Compares two formulas by one method: 1 if equal, -1 if opposite, 0 if neither, or why it cannot tell.

        The exact and numeric methods raise `ZeroDivisionError` for a formula that has no value.
        """
        if method == "exact":
            return exact.ratio(reference, answer)
        if method == "sympy":
            return self._sympy.ask(reference.tree, answer.tree, None)
        from actors.symbolic.equivalence import numeric

        return numeric.ratio(reference, answer)

    def _undefined(self, method: str, reference: Expression) -> Verdict:
        """The verdict when a comparison divided by zero.

        It is `undecided` if the reference is a rational function with no value. Otherwise the answer is `different`.
        """
        if reference.rational and not exact.is_defined(reference):
            return Verdict("undecided", method, "the reference divides by zero", self._extracted)
        return Verdict("different", method, "the answer has no finite value", self._extracted)

    def _different(self, method: str, reference: Expression, answer: Expression) -> Verdict:
        """The `different` verdict on two unequal expressions, with its reason.

        The reason says so if only rounding, or rounding and the sign, differ. Otherwise it lists any symbols that only
        one of the expressions has.
        """
        if not (reference.plain and answer.plain):
            from actors.symbolic.equivalence import rounding

            if sign := rounding.ratio(reference, answer):
                reason = "only rounded decimals differ" if sign == 1 else "only the sign and rounded decimals differ"
                only = _ROUNDING if sign == 1 else _ROUNDING | _SIGN
                return Verdict("different", method, reason, self._extracted, only)
        return Verdict("different", method, _how_they_differ(reference.names, answer.names), self._extracted)

    def equations(self, reference: Expression, answer: Expression, context: Reference) -> Verdict:
        """The verdict on two equations, each given as its left side less its right.

        They are equivalent if one rearranges to the other, as when they differ by a factor that is free of the
        unknowns. The unknowns are the label and the signals of `context`, and names that start with a letter in
        `_UNKNOWNS`. If the reference has none of these, every symbol is an unknown.
        """
        from actors.symbolic.equivalence import equations

        symbols = (reference.names | answer.names) - CONSTANTS
        named = context.signals | ({context.label.name} if context.label else set())
        unknowns = {name for name in symbols if name in named or name[0] in _UNKNOWNS}
        ordered = sorted(unknowns if unknowns & reference.names else symbols)
        method, why = "exact", "the exact method takes only rational functions"
        for method in self._methods(reference, answer):
            try:
                if method == "sympy":
                    same = self._sympy.ask(reference.tree, answer.tree, ordered)
                else:
                    compare = equations.exactly if method == "exact" else equations.numerically
                    same = compare(reference, answer, ordered)
            except ZeroDivisionError:
                return self._undefined(method, reference)
            if isinstance(same, str):
                why = same
            elif same:
                return Verdict("equivalent", method, "one equation rearranges to the other", self._extracted)
            else:
                return Verdict("different", method, "the equations have different solutions", self._extracted)
        return Verdict("undecided", method, why, self._extracted)
