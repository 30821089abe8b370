"""Parses formulas, by one strict grammar for every notation. It consumes the whole text or says where it stopped."""

import math
import re
from fractions import Fraction
from typing import NoReturn

from actors.symbolic.parsing import limits, tree
from actors.symbolic.parsing.lexer import Lexicon, Token
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.parsing.tree import Expression, Node, negative, product, reciprocal

_STARTS = frozenset({"name", "number", "(", "frac", "root", "function", "logarithm", "binomial"})
_SUFFIXES = frozenset({"^", "(", "unit", "degree", "percent", "!"})
_AFTER_TERM = frozenset({"+", "-", ")", "end"})
_SIGNAL = re.compile(r"[VIGHZYvi]")
_PART = re.compile(r"[RLC][0-9]|(?:s|t|j|pi|e|omega|tau)$")
_INVERTIBLE = frozenset({"sin", "cos", "tan", "sinh", "cosh", "tanh"})
_QUOTIENTS = {"cot": "tan", "sec": "cos", "csc": "sin", "coth": "tanh"}
_DEGREE = ("*", ["pi"], [180])


def parse(text: str, lexicon: Lexicon, signals: set[str] | None = None) -> Expression:
    """Parses a formula that has no equals sign, or raises `Unreadable`.

    `signals` holds the names that are written as functions, like V(s), where the bracket is not a factor. If the
    lexicon is `guessing`, as for a reference, the names that are found so are added to it.
    """
    if len(text) > limits.FORMULA_LENGTH:
        raise Unreadable(f"the formula is longer than {limits.FORMULA_LENGTH:,} characters")
    return _Parser(text, lexicon, set() if signals is None else signals).whole()


class _Parser:
    """A recursive-descent parser. Each rule's method reads from the token at `at`, and moves `at` past what it read."""

    __slots__ = ("at", "bars", "depth", "lexicon", "plain", "powers", "rewritten", "signals", "text", "tokens")

    def __init__(self, text: str, lexicon: Lexicon, signals: set[str]) -> None:
        self.text = text
        self.lexicon = lexicon
        self.signals = signals
        self.tokens = lexicon.tokens(text)
        self.at = self.depth = self.bars = 0
        self.powers = 1
        """An upper bound on the product of nested exponents. When it is large, the finished tree's size is checked."""
        self.plain = True
        self.rewritten = False
        """Whether the tree has calls or constants that the tokens do not show, so that its summary needs a walk."""

    def whole(self) -> Expression:
        node = self.sum()
        if self.tokens[self.at].kind != "end":
            self.fail("this does not continue the formula")
        if self.powers > limits.EXPONENT // 9 or self.rewritten:
            tree.check_size(node)
        if self.rewritten:
            return Expression.of(node)
        names = frozenset().union(*[token.names for token in set(self.tokens)])
        return Expression(node, names, True, self.plain)

    def fail(self, problem: str) -> NoReturn:
        token = self.tokens[self.at]
        if token.kind == "bad":
            problem = token.value
        raise Unreadable(f"{problem} ({self.lexicon.place(self.text, self.at)})")

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > limits.DEPTH:
            self.fail(f"it is nested more than {limits.DEPTH} deep")

    def sum(self) -> Node:
        tokens = self.tokens
        added: list[Node] = []
        subtracted: list[Node] = []
        at = self.at
        token = tokens[at]
        while True:
            terms = added
            kind = token.kind
            while kind == "+" or kind == "-":
                if kind == "-":
                    terms = subtracted if terms is added else added
                at += 1
                token = tokens[at]
                kind = token.kind
            if token.whole and tokens[at + 1].kind in _AFTER_TERM:
                term = token.value
                at += 1
            else:
                self.at = at
                term = self.term()
                kind = tokens[self.at].kind
                if kind == "||" or kind == "angle":
                    term = self.parallel(term) if kind == "||" else self.phasor(term)
                at = self.at
            terms.append(term)
            token = tokens[at]
            if token.kind != "+" and token.kind != "-":
                self.at = at
                return term if len(added) == 1 and not subtracted else ("+", added, subtracted)

    def parallel(self, first: Node) -> Node:
        """Reads the rest of `a || b`, impedances in parallel."""
        branches = [reciprocal(first)]
        while self.tokens[self.at].kind == "||":
            self.at += 1
            branches.append(reciprocal(self.term()))
        self.rewritten = True
        return reciprocal(("+", branches, []))

    def phasor(self, magnitude: Node) -> Node:
        """Reads the angle of `magnitude ∠ angle`."""
        self.at += 1
        return product(magnitude, self.call("exp", product("j", self.term())))

    def term(self) -> Node:
        """Reads factors joined by `*`, `/` or nothing. Most of the parser's time is spent in this loop."""
        tokens = self.tokens
        over: list[Node] = []
        under: list[Node] = []
        at = self.at
        token = tokens[at]
        while True:
            if token.whole and tokens[at + 1].kind not in _SUFFIXES:
                over.append(token.value)
                at += 1
                token = tokens[at]
            else:
                self.at = at
                over.append(self.factor())
                at = self.at
                token = tokens[at]
            kind = token.kind
            while kind == "/":
                self.at = at + 1
                self.denominator(under)
                at = self.at
                token = tokens[at]
                kind = token.kind
            if kind == "*":
                at += 1
                token = tokens[at]
            elif kind == "name":
                continue
            elif kind not in _STARTS and (kind != "|" or self.bars):
                self.at = at
                return over[0] if len(over) == 1 and not under else ("*", over, under)
            elif kind == "number" and tokens[at - 1].kind not in (")", "!") and tokens[at - 1].value not in ("j", "pi"):
                opens_a_factor = tokens[at + 1].kind == "^" or tokens[at + 1].value == "pi"
                if token.spaced and opens_a_factor and (tokens[at - 1].names or tokens[at - 2].kind == "^"):
                    # A power or a multiple of pi is a factor of its own, as in `a^2 2^{15}` and `a^2 4\pi`.
                    continue
                self.at = at
                self.fail("an operator is missing before this number")

    def denominator(self, under: list[Node]) -> None:
        """Reads the factor after a slash, and the factors that touch it, into `under`: 1/sC, 1/s(s+1), 1/(s+1)(s+2)."""
        tokens = self.tokens
        first = tokens[self.at].kind
        under.append(self.factor())
        while not (token := tokens[self.at]).spaced and (
            token.kind == "(" or (first != "(" and token.kind in ("name", "root") and not self.at_function())
        ):
            under.append(self.factor())

    def at_function(self) -> bool:
        """Whether the next name starts an exponential, a step or an impulse."""
        name, following = self.tokens[self.at].value, self.tokens[self.at + 1].kind
        return bool((name == "e" and following == "^") or (name in ("u", "delta") and following == "("))

    def factor(self) -> Node:
        tokens = self.tokens
        token = tokens[self.at]
        kind = token.kind
        if kind == "(":
            node = self.group()
        elif kind == "name":
            self.at += 1
            node = self.applied(token.value) if tokens[self.at].kind == "(" else token.value
        elif kind == "number":
            self.at += 1
            node = token.value
            if type(node) is not int or node > 99:
                self.plain = False
        elif kind == "frac":
            self.at += 1
            node = ("*", [self.argument()], [self.argument()])
        else:
            node = self.rare_factor(token)
        kind = tokens[self.at].kind
        if kind == "!":
            self.at += 1
            node = self.factorial(node)
            kind = tokens[self.at].kind
        if kind == "^":
            self.at += 1
            node = self.power(node)
            kind = tokens[self.at].kind
        if kind == "unit" or kind == "degree" or kind == "percent":
            node = product(node, tokens[self.at].value or (_DEGREE if kind == "degree" else reciprocal(100)))
            self.rewritten = True
            self.at += 1
        return node

    def rare_factor(self, token: Token) -> Node:
        """Reads a factor that starts with a sign, a bar, a root or a function."""
        if token.kind not in ("-", "+", "|", "root", "function", "logarithm", "binomial") or (
            token.kind == "|" and self.bars > 1
        ):
            self.fail("a value is missing")
        self.deeper()
        self.at += 1
        if token.kind in "+-":
            node = negative(self.factor()) if token.kind == "-" else self.factor()
        elif token.kind == "|":
            self.bars += 1
            node = self.call("abs", self.sum())
            self.bars -= 1
            self.close("|", None)
        elif token.kind == "function":
            node = self.function(token.value)
        elif token.kind == "logarithm":
            node = self.function("log", base=int(token.value) if token.value.isdecimal() else token.value)
        elif token.kind == "binomial":
            node = self.binomial(self.argument(), self.argument())
        elif self.tokens[self.at].value == "]":
            index = self.group()
            node = self.raised(self.argument(), reciprocal(index))
        else:
            node = self.call("sqrt", self.argument())
        self.depth -= 1
        return node

    def factorial(self, node: Node) -> Node:
        """The node for `node!`. That of a whole number is worked out, up to `limits.FACTORIAL`."""
        self.rewritten = True
        if any(type(part) is str for part in tree.walk(node)):
            return ("call", "factorial", node)
        value = tree.constant(node)
        if value is None or value.denominator != 1 or not 0 <= value <= limits.FACTORIAL:
            self.fail(f"a factorial is not of a whole number from 0 to {limits.FACTORIAL}")
        return math.factorial(int(value))

    def binomial(self, top: Node, bottom: Node) -> Node:
        """The node for a binomial coefficient. With a small whole number below, it is a polynomial."""
        self.rewritten = True
        if (
            type(top) is int
            and type(bottom) is int
            and min(bottom, top - bottom) * top.bit_length() < 3 * limits.DIGITS
        ):
            return math.comb(top, bottom)
        if type(bottom) is int and bottom <= 20:
            over, under = [tree.difference(top, step) for step in range(bottom)], [math.factorial(bottom)]
        else:
            over, under = [self.factorial(top)], [self.factorial(bottom), self.factorial(tree.difference(top, bottom))]
        # The arguments are repeated, so nested coefficients grow exponentially.
        tree.check_size(("*", over, under))
        return ("*", over, under)

    def close(self, kind: str, value: str | None) -> None:
        token = self.tokens[self.at]
        if token.kind != kind or token.value != value:
            self.fail(f'"{value or kind}" is missing')
        self.at += 1

    def group(self) -> Node:
        tokens = self.tokens
        start = self.at
        closer = tokens[start].value
        inner = tokens[start + 1]
        if (
            inner.whole
            and (last := tokens[start + 2]).kind == ")"
            and last.value == closer != "]"
            and self.depth < limits.DEPTH
        ):
            self.at = start + 3
            return inner.value
        self.deeper()
        self.at = start + 1
        bars, self.bars = self.bars, 0
        node = self.sum()
        last = tokens[self.at]
        if last.kind == ")" and last.value == closer:
            self.at += 1
        else:
            if last.kind == "over":
                self.at += 1
                node = ("*", [node], [self.sum()])
            elif last.kind == "choose":
                self.at += 1
                node = self.binomial(node, self.sum())
            self.close(")", closer)
        if closer == "]" and type(node) is int and tokens[start - 1].kind in (")", "name"):
            self.at = start
            self.fail("an index is not part of a formula")
        self.bars = bars
        self.depth -= 1
        return node

    def argument(self) -> Node:
        """Reads what a LaTeX command takes: a group, or one symbol."""
        token = self.tokens[self.at]
        if token.kind == "(":
            return self.group()
        if token.kind not in ("name", "number"):
            self.fail("a value is missing")
        self.plain = False
        self.at += 1
        return token.value

    def applied(self, name: str) -> Node:
        """The node for a name that was just read and that a bracket follows.

        u(t) is a step, δ(t) an impulse, and a signal such as V1(s) just its name; these use up the bracket. Most other
        names are given back with the bracket unread, since it is the next factor.
        """
        tokens, at = self.tokens, self.at
        if tokens[at].value != ")":
            return name
        singular = name in ("u", "delta") or (name == "theta" and not self.lexicon.guessing)
        if singular and name not in self.lexicon.known:
            inner = self.group()
            if "t" in tree.walk(inner):
                return self.call("impulse" if name == "delta" else "step", inner)
            self.rewritten = True
            return self.raised_factor(name, inner)
        inside = [token.value for token in tokens[at + 1 : at + 4]]
        size = 1 if inside[:2] in (["s", ")"], ["t", ")"], ["z", ")"]) else 2 if inside == ["j", "omega", ")"] else 0
        if not size or (tokens[at].spaced and name not in self.signals and name[0] not in "VI"):
            return name
        if name in self.signals or _SIGNAL.match(name) or not (name in self.lexicon.known or _PART.match(name)):
            if self.lexicon.guessing:
                self.signals.add(name)
            self.at += size + 2
            self.rewritten = True
        return name

    def raised_factor(self, name: str, group: Node) -> Node:
        """The product of `name` and `group`, as in `u(a + b)^2`. It reads any power, which applies to `group` alone."""
        if self.tokens[self.at].kind == "^":
            self.at += 1
            group = self.power(group)
        return product(name, group)

    def power(self, base: Node) -> Node:
        tokens = self.tokens
        self.deeper()
        minus = tokens[self.at].kind == "-"
        if minus or tokens[self.at].kind == "+":
            self.at += 1
        token = tokens[self.at]
        if token.kind == "number" and tokens[self.at + 1].kind != "^":
            if type(token.value) is int:
                exponent = token.value
                self.at += 1
            else:
                exponent = self.argument()
        elif token.kind == "(":
            exponent = self.group()
            if tokens[self.at].kind == "^":
                self.at += 1
                exponent = self.power(exponent)
        else:
            exponent = self.factor()
        # In `e^2R^2` the e is a charge. A plain number in the exponent takes in only a time or a variable: `e^2t`.
        squared = (
            token.kind == "number"
            and not minus
            and (tokens[self.at].value not in ("t", "x") or tokens[self.at + 1].kind == "^")
        )
        if base == "e" and token.kind != "(" and not squared:
            exponent = product(exponent, *self.touching_names())
        self.depth -= 1
        return self.raised(base, negative(exponent) if minus else exponent)

    def touching_names(self) -> list[Node]:
        """Reads the names that touch an exponent and so belong to it, as t does in e^-2t."""
        found = []
        while (token := self.tokens[self.at]).kind == "name" and not token.spaced and not self.at_function():
            found.append(token.value)
            self.at += 1
        return found

    def raised(self, base: Node, exponent: Node) -> Node:
        """The node for a power. Raises `Unreadable` if a rational exponent is undefined or beyond `limits.EXPONENT`."""
        if base == "e":
            return self.call("exp", exponent)
        value: int | Fraction | None = exponent if type(exponent) is int else tree.constant(exponent)
        if value is None and not any(type(node) is str for node in tree.walk(exponent)):
            # A tower too high to work out is refused here, but an irrational constant is a fair exponent.
            if Expression.of(exponent).rational:
                self.fail(f"an exponent is undefined or beyond {limits.EXPONENT:,}")
        elif value is not None and not -limits.EXPONENT <= value <= limits.EXPONENT:
            self.fail(f"an exponent is beyond {limits.EXPONENT:,}")
        if value is None or value.denominator != 1:
            self.rewritten = True
            return ("pow", base, exponent)
        if type(base) is not str:
            self.powers = min(self.powers * max(1, abs(int(value))), limits.EXPONENT + 1)
        if abs(int(value)) > 9 or type(base) is int:
            self.plain = False
            self.powers = limits.EXPONENT + 1
        return ("^", base, int(value))

    def function(self, name: str, base: Node = None) -> Node:
        """Reads a function's power, if it has one, and its argument. `base` is that of a logarithm."""
        tokens = self.tokens
        exponent = None
        if tokens[self.at].kind == "^":
            self.at += 1
            exponent = self.power(1)[2]
            if exponent == -1 and name in _INVERTIBLE:
                name, exponent = "a" + name, None
        if name in ("atan2", "ratio", "pow"):
            node = self.of_two(name)
        elif tokens[self.at].kind == "(":
            node = self.call(name, self.group())
        else:
            factors = [self.factor()]
            while tokens[self.at].kind == "name" and not self.at_function():
                factors.append(self.factor())
            node = self.call(name, product(*factors))
        if base is not None:
            node = ("*", [node], [self.call("log", base)])
        return node if exponent is None else self.raised(node, exponent)

    def of_two(self, name: str) -> Node:
        """Reads the two arguments of `atan2`, `pow` or `ratio`, and gives the node for the function's value."""
        self.close("(", ")")
        first = self.sum()
        self.close(",", None)
        second = self.sum()
        self.close(")", ")")
        if name == "atan2":
            return self.call("arg", ("+", [second, product("j", first)], []))
        return self.raised(first, second) if name == "pow" else ("*", [first], [second])

    def call(self, name: str, argument: Node) -> Node:
        self.rewritten = True
        if name == "factorial":
            return self.factorial(argument)
        if name in _QUOTIENTS:
            return reciprocal(("call", _QUOTIENTS[name], argument))
        if name in ("log10", "log2"):
            return ("*", [("call", "log", argument)], [("call", "log", int(name[3:]))])
        return ("call", name, argument)
