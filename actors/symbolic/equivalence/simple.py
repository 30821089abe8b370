"""Evaluates a simple circuit formula modulo a prime as it reads it, without building a tree.

Most circuit formulas are only arithmetic on indexed names, s and small integers, and building their trees is most of
the checker's work. This is a short cut for them. It gives up on anything that has two readings or is near a limit, and
the parser then decides.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from actors.symbolic.equivalence.exact import FIRST_POINT, PRIME
from actors.symbolic.parsing import limits
from actors.symbolic.parsing.lexer import factors_of

_TOKEN = re.compile(r"[-+()/]|(?:[^-+()/{}\\]++|(?<=[_^])\{[0-9]++\})++|\\frac\{|\}\{?|\\left\(|\\right\)|.", re.DOTALL)
_POWER = r"\^[2-4]|\^\{[2-4]\}|[²³⁴]"
_FACTOR = re.compile(rf"(?:[A-Zy](?:_?[0-9]{{1,3}}|_\{{[0-9]{{1,3}}\}}|[₀-₉]{{1,3}})|s)(?:{_POWER})?|[1-9][0-9]?")
_RUN = re.compile(rf"({_POWER})?(?![0-9])( ?\* ?| ?)|()( ?)")
_CLOSERS = {"(": ")", "\\left(": "\\right)", "\\frac{": "}{"}
_MOST_POWERS = 4
_LONGEST = 10_000

# What the text read so far ends with.
_SIGN, _TIMES, _SLASH, _NAME, _NUMBER, _GROUP, _DIVISOR = range(7)


class Evaluated(NamedTuple):
    """A formula's value at `exact.FIRST_POINT`, as a numerator and a denominator, and its symbols."""

    top: int
    bottom: int
    names: set[str]


class _Run(NamedTuple):
    """The text between two brackets or signs, such as `^2*R1*s*`."""

    power: int
    """The power of the bracket before it, or 1."""
    starred: bool
    """Whether a `*` comes before its first factor."""
    first: int
    """The value of its first factor, or 0 if it has none."""
    product: int
    """The value of the factors after the first."""
    names: tuple[str, ...]
    numeric: bool
    """Whether its first factor is a number."""
    ending: int
    """What it ends with: `_TIMES`, `_NAME` or `_NUMBER`."""


@lru_cache(maxsize=4096)
def factor_value(word: str) -> tuple[int, tuple[str, ...]]:
    """The value of one factor, such as `R_{1}^2`, and its name if it has one. The value is 0 for any other text."""
    if not _FACTOR.fullmatch(word):
        return 0, ()
    factors = factors_of(word)
    return pow(FIRST_POINT[factors[0]], len(factors), PRIME), (factors[0],) if isinstance(factors[0], str) else ()


@lru_cache(maxsize=4096)
def read_run(text: str) -> _Run | None:
    """What a run holds, or None if it is more than a product of simple factors."""
    start = _RUN.match(text)
    assert start
    power = len(factors_of("s" + start[1])) if start[1] else 1
    starred, body = "*" in (start[2] or ""), text[start.end() :].rstrip(" ")
    if not body:
        return _Run(power, starred, 0, 1, (), False, _TIMES)
    word, *others = body.removesuffix("*").replace("*", " ").split(" ")
    first, names = factor_value(word)
    numeric, product = not names, 1
    for word in others:
        value, name = factor_value(word)
        if not name and f" {word}" in body:
            return None
        product *= value
        names += name
    if not (first and product):
        return None
    ending = _TIMES if body[-1] == "*" else _NUMBER if word.isdigit() else _NAME
    return _Run(power, starred, first, product % PRIME, names, numeric, ending)


def evaluate(text: str) -> Evaluated | None:
    """The value of a simple formula. None if the text is anything else, or divides by zero at the point."""
    if len(text) > _LONGEST or "(s)" in text or "(s\\" in text or "s )" in text:
        return None
    text = text.replace("**", "^")
    if not text.isascii():
        text = text.replace("·", "*").replace("−", "-")
    names: list[str] = []
    # The sum of the finished terms is top/bottom, and the current term is over/under.
    top, bottom, over, under = 0, 1, 1, 1
    state, closer, powers = _SIGN, "", 0
    last_top = last_bottom = 1
    outer: list[tuple[int, int, int, int, int, str]] = []
    for token in _TOKEN.findall(text):
        if token == "+" or token == "-":
            if state >= _NAME:
                if under == 1:
                    top += over * bottom
                else:
                    top, bottom = (top * under + over * bottom) % PRIME, bottom * under % PRIME
                over, under, state = 1 if token == "+" else -1, 1, _SIGN
            elif state != _SIGN:
                return None
            elif token == "-":
                over = -over
        elif token == closer:
            if state < _NAME:
                return None
            if under == 1:
                last_top, last_bottom = (top + over * bottom) % PRIME, bottom
            else:
                last_top, last_bottom = (top * under + over * bottom) % PRIME, bottom * under % PRIME
            if closer == "}{":
                # The numerator waits in the enclosing term's place, and the denominator is read as a divisor.
                outer.append((0, 1, last_top, last_bottom, _SLASH, ""))
                top, bottom, over, under, state, closer = 0, 1, 1, 1, _SIGN, "}"
                continue
            if closer == "}":
                _, _, a, b, _, _ = outer.pop()
                last_top, last_bottom = a * last_bottom % PRIME, b * last_top % PRIME
            top, bottom, over, under, state, closer = outer.pop()
            if state == _SLASH:
                last_top, last_bottom = last_bottom, last_top
            if not last_bottom:
                return None
            over *= last_top
            if last_bottom != 1:
                under = under * last_bottom % PRIME
            state = _DIVISOR if state == _SLASH else _GROUP
        elif token in _CLOSERS:
            # A bracket may belong to a divisor, as in `1/s(s+1)`, and a fraction to a number, as in `2\frac{1}{3}`.
            if state == _DIVISOR or (state == _NUMBER and token == "\\frac{") or 2 * len(outer) > limits.DEPTH:
                return None
            outer.append((top, bottom, over, under, state, closer))
            top, bottom, over, under, state, closer = 0, 1, 1, 1, _SIGN, _CLOSERS[token]
        elif token == "/":
            if state < _NAME:
                return None
            state = _SLASH
        elif token != " ":
            if (run := read_run(token)) is None:
                return None
            power, starred, first, product, used, numeric, ending = run
            if power > 1:
                powers += 1
                if state < _GROUP or powers > _MOST_POWERS:
                    return None
                over, under = over * last_top ** (power - 1) % PRIME, under * last_bottom ** (power - 1) % PRIME
            if starred:
                if state < _NAME:
                    return None
                state = _TIMES
            if not first:
                continue
            if state == _SLASH:
                over, under, state = over * product, under * first, ending if ending == _TIMES else _DIVISOR
            elif state < _NAME or not (numeric or state == _DIVISOR):
                over, state = over * first * product, ending
            else:
                return None
            names += used
    if outer or state < _NAME:
        return None
    return Evaluated((top * under + over * bottom) % PRIME, bottom * under % PRIME, set(names))
