"""Reads an extracted answer in the reference's terms: its label, its chain of equals signs and its helpers."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from actors.symbolic.equivalence import exact
from actors.symbolic.equivalence.reference import Reference, as_chain
from actors.symbolic.parsing import labels, limits, names, tree, units
from actors.symbolic.parsing.lexer import lexicon, unwrap
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.parsing.parser import parse
from actors.symbolic.parsing.tree import CONSTANTS, Expression, Node

_TWO_SIGNS = re.compile(r"[±∓]|\\pm\b|\\mp\b|\+/-")
_SIGNAL = re.compile(r"([VI](?:_?[a-z0-9]{1,4}|_\{\w{1,4}\}|[₀-₉]{1,2}))(?:\(s\)|\\left\(s\\right\))")
_INPUT_OVER_OUTPUT = re.compile("[Vv](?:in|i|s|1)/[Vv]o(?:ut)?")
_MEASURED = re.compile(r" ?-?[\d.]+(?: ?\\times ?10\^\S+)?(?:\\[,; ]|[ ~])*\\(?:text|mathrm)\{[^{}]+\}\S{0,5}")
_MENTIONS_A_LABEL = re.compile(r"\([st]\)|\(j ?\\?(?:omega|ω)\)|\bH\b|V_?\{?(?:\\text\{)?o")


class Mismatch(Exception):
    """The answer can be read, but is not the kind of thing that the reference is."""


@dataclass(slots=True)
class ParsedAnswer:
    """An answer as parsed. If `is_equation`, then `value` is its left side less its right."""

    value: Expression
    is_equation: bool = False
    unrounded: str | None = None
    """The text of `b` in an answer such as `H = b = c`, to try if `c` turns out to be only a rounded form of it."""


class Reader:
    """Parses the formulas of one reply, using the reference's names to tell where one symbol ends and the next starts.

    `find_definitions` gives the formulas, by name, with which the reply defines symbols of its own, such as `τ = RC`.
    It is called at most once, when first needed.
    """

    def __init__(self, reference: Reference, find_definitions: Callable[[], dict[str, str]]) -> None:
        self._reference = reference
        self._find_definitions = find_definitions
        self._definitions: dict[str, str] | None = None

    def read(self, formula: str) -> ParsedAnswer:
        """Parses a formula, which may be a chain such as `H(s) = a = b`. Raises `Unreadable` or `Mismatch`."""
        reference = self._reference
        if len(formula) > limits.FORMULA_LENGTH:
            raise Unreadable(f"the formula is longer than {limits.FORMULA_LENGTH:,} characters")
        members, exact_members = labels.sides(as_chain(formula))
        if len(members) > 1 and not members[0].strip():
            members, exact_members = members[1:], max(1, exact_members - 1)
        try:
            if reference.is_equation:
                return self._equation(members, reference.names)
            return (
                ParsedAnswer(self.expression(members[0])) if len(members) == 1 else self._chain(members, exact_members)
            )
        except Unreadable:
            if _TWO_SIGNS.search(formula):
                raise Mismatch("± offers two answers") from None
            raise

    def _equation(self, members: list[str], known: frozenset[str]) -> ParsedAnswer:
        if len(members) == 1:
            self.expression(members[0])
            raise Mismatch("the reference is an equation, and the answer is not")
        left, right = self.expression(members[0], known), self.expression(members[-1], known)
        if len(members) > 2 and not left.names <= known | CONSTANTS:
            left = self.expression(members[-2], known)
        return ParsedAnswer(Expression.of(tree.difference(left.tree, right.tree)), is_equation=True)

    def _chain(self, members: list[str], exact_members: int) -> ParsedAnswer:
        """Parses the value of a chain such as `H(s) = a = b`, whose sides are `members`, and checks its label.

        The value is usually the last member. `exact_members` is how many come before the first `≈`. A rearranged form
        of the reference's `label = value` is returned as an equation. Raises `Mismatch` if the chain gives another
        quantity.
        """
        reference = self._reference
        label, last = labels.label(members[0]), labels.label(members[-1])
        wanted = reference.label
        if (
            last
            and last.name not in reference.names
            and not (label and label.name not in reference.names)
            and (last.transfer or last.argument or (wanted and last.matches(wanted)))
        ):
            members, label, exact_members = [members[-1], *members[:-1]], last, len(members)
        if wanted and reference.equation and not (label and label.matches(wanted)) and len(members) == 2:
            try:
                reading = self._equation(members, reference.equation.names)
            except Unreadable:
                pass
            else:
                if wanted.name in reading.value.names and (not label or label.name in reference.equation.names):
                    return reading
        if 1 < exact_members < len(members):
            # In `exact ≈ simpler`, the exact form is the answer if it is in the reference's terms.
            try:
                value = self.expression(members[exact_members - 1])
                if value.names - CONSTANTS and value.names <= reference.names | CONSTANTS:
                    members = members[:exact_members]
            except Unreadable:
                pass
        in_symbols = "s" not in reference.names and not reference.names <= units.VARIABLES
        if in_symbols and len(members) > 2 and _MEASURED.fullmatch(members[-1]):
            # In `v = sqrt(2gh) = 4.4 m/s`, the formula answers a question about symbols.
            members = members[:-1]
        # A function of s is not measured in seconds.
        known = reference.names | {"s"} if label and label.argument == "s" and reference.names <= CONSTANTS else None
        value = self.expression(members[-1], known)
        if label is None or label.name in reference.names:
            self._check_head(members, value)
        elif wanted and label.conflicts(wanted):
            raise Mismatch(f"it gives {members[0].strip()}, and the reference gives {wanted.name}")
        elif _INPUT_OVER_OUTPUT.fullmatch(f"{label.name}/{label.per}") and not (wanted and wanted.per):
            raise Mismatch("it gives input over output")
        return ParsedAnswer(value, unrounded=members[-2] if len(members) > 2 or label is None else None)

    def _check_head(self, members: list[str], value: Expression) -> None:
        """Raises `Mismatch` if the first of `members` shows that the chain is an equation, and does not state `value`.

        A chain may start with a label or an earlier form of the answer, but `2 H(s) = x` does not say that H(s) is x.
        """
        label = labels.label(members[0])
        if label and (label.transfer or label.argument) and not (label.name in value.names and not label.per):
            return
        magnitude = "|" in members[0] and "s" not in self._reference.names and not members[0].count("||")
        if magnitude or len(members) > 2:
            return
        problem = Mismatch("the answer is an equation, and the reference is not")
        if _MENTIONS_A_LABEL.search(members[0]):
            raise problem
        try:
            head = self.expression(members[0])
        except Unreadable:
            if re.fullmatch(r"(?:[A-Za-z ]|\\text|[{}])+", members[0]) or labels.is_decorated_name(members[0]):
                return
            raise
        if head.names - CONSTANTS and (value.tree == 0 or head.names <= self._reference.names):
            try:
                if head.rational and value.rational and exact.ratio(head, value) != 1:
                    raise problem
            except ZeroDivisionError:
                raise problem from None

    def expression(self, text: str, known: frozenset[str] | None = None) -> Expression:
        """Parses a formula that has no equals sign, or raises `Unreadable`.

        `known` are the names to expect, by default the reference's. If they do not explain the text, it is read with
        units, and failing that with the symbols that the reply defines written out.
        """
        known = self._reference.names if known is None else known
        text = unwrap(text)
        if "(s" in text and not self._reference.is_equation:
            text = _SIGNAL.sub(self._source, text)
        try:
            found = parse(text, lexicon(known), self._reference.signals)
            if units.UPRIGHT not in text and (found.names <= known or found.names <= known | CONSTANTS):
                return found
        except Unreadable:
            pass
        try:
            found = parse(units.mark(text, known), lexicon(known), self._reference.signals)
            if found.names <= known | CONSTANTS:
                return found
        except Unreadable:
            pass
        helpers = {
            name: formula
            for name, formula in list(self._defined().items())[-4 * limits.DEFINITIONS :]
            if name not in CONSTANTS and not known.issuperset(names.split(name, known))
        }
        return Expression.of(self._expanded(text, known, helpers, {}, ()))

    def _defined(self) -> dict[str, str]:
        if self._definitions is None:
            self._definitions = self._find_definitions()
        return self._definitions

    def _source(self, signal: re.Match[str]) -> str:
        """The text to parse in place of a signal such as `V1(s)`.

        That is the signal itself, unless the reply defines it in terms of the reference's symbol V1, as in
        `V1(s) = V1/s`: then it is that definition, in brackets.
        """
        name = names.spell(signal[1])
        if name not in self._reference.names or name in self._reference.signals:
            return signal[0]
        formula = self._defined().get(name, "")
        label, value = labels.head(formula), unwrap(labels.sides(formula)[0][-1])
        given = label and label.argument == "s" and len(value) < 200 and name in names.spell(value)
        return f"({value})" if given else signal[0]

    def _expanded(
        self, text: str, known: frozenset[str], helpers: dict[str, str], done: dict[str, Node], path: tuple[str, ...]
    ) -> Node:
        """The tree of a formula, with each symbol that the reply defines replaced by its definition.

        `helpers` has those definitions by name, `done` collects the trees of the ones that are expanded already, and
        `path` names the ones that are being expanded. Raises `Unreadable` if a text cannot be parsed or a limit is
        passed.
        """
        words = lexicon(known.union(helpers))
        signals = self._reference.signals | {name for name, formula in helpers.items() if "(" in formula.split("=")[0]}
        found = parse(
            text if helpers and self._reads(text, words.known, signals) else units.mark(text, known), words, signals
        )
        for name in sorted(found.names.intersection(helpers).difference(done, path)):
            if len(done) + len(path) >= limits.DEFINITIONS:
                raise Unreadable(f"it uses more than {limits.DEFINITIONS} helper definitions")
            members, exact_members = labels.sides(helpers[name])
            # In `Rp = R1 || R2 = 5 kΩ` the symbolic member is the one that a symbolic reference needs.
            symbolic = not known <= units.VARIABLES
            choices = [
                m
                for m in members[1 : max(2, exact_members)]
                if not (symbolic and re.match(r"\s*[0-9.]+(?:\s|\\,|$)[^-+*/]*$", m))
            ]
            done[name] = self._expanded(unwrap((choices or members)[-1]), known, helpers, done, (*path, name))
        result = tree.substitute(found.tree, done)
        tree.check_size(result)
        return result

    @staticmethod
    def _reads(text: str, known: frozenset[str], signals: set[str]) -> bool:
        """Whether the text parses with the known names alone."""
        try:
            return parse(text, lexicon(known), signals).names <= known | CONSTANTS
        except Unreadable:
            return False
