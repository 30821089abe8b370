"""Tells SI prefixes and units from symbols, and works out their dimensions."""

import re
from typing import TypeAlias

from actors.symbolic.parsing.tree import CONSTANTS, Node, product, walk

Dimension: TypeAlias = tuple[int, ...]
"""Powers of volt, ampere, second, metre, kelvin, cycle and decibel. Counting cycles keeps Hz apart from rad/s."""

UPRIGHT = "\ue000"
"""A private character that marks text which was set upright, and so may be a unit."""
MARKED = "⟦[^⟦⟧]{1,30}⟧"
"""The pattern of a unit that `mark` has bracketed."""
VARIABLES = frozenset({"s", "t", "omega"}) | CONSTANTS


def _of(v: int = 0, a: int = 0, s: int = 0, m: int = 0, k: int = 0, cycle: int = 0, db: int = 0) -> Dimension:
    return (v, a, s, m, k, cycle, db)


_NONE = _of()
_SPELLINGS = {
    "V volt volts Volt Volts": _of(v=1),
    "A amp amps ampere amperes Amps Amperes": _of(a=1),
    "Ω ohm ohms Ohm Ohms": _of(v=1, a=-1),
    "S siemens mho ℧": _of(v=-1, a=1),
    "F farad farads": _of(v=-1, a=1, s=1),
    "H henry henries henrys": _of(v=1, a=-1, s=1),
    "W watt watts Watts": _of(v=1, a=1),
    "J joule joules": _of(v=1, a=1, s=1),
    "C coulomb coulombs": _of(a=1, s=1),
    "N newton newtons": _of(v=1, a=1, s=1, m=-1),
    "s sec second seconds": _of(s=1),
    "m metre metres meter meters": _of(m=1),
    "K kelvin": _of(k=1),
    "Hz hertz": _of(s=-1, cycle=1),
    "rad radian radians": _NONE,
    "dB": _of(db=1),
}
_UNITS = {name: dimension for spelled, dimension in _SPELLINGS.items() for name in spelled.split()}
_PREFIXES = {
    **{"f": -15, "p": -12, "n": -9, "u": -6, "μ": -6, "m": -3, "k": 3, "K": 3, "M": 6, "G": 9, "T": 12, "Meg": 6},
    **{"pico": -12, "nano": -9, "micro": -6, "milli": -3, "kilo": 3, "mega": 6, "giga": 9},
    **{"kil": 3, "meg": 6},
}
_PREFIX = "|".join(sorted(_PREFIXES, key=len, reverse=True))
_NAME = "|".join(sorted(_UNITS, key=len, reverse=True))
_SIMPLE = re.compile(rf"({_PREFIX})??-?({_NAME})|(cm)")
_ONE = rf"(?:(?:(?:{_PREFIX})[ -]?{UPRIGHT}?)?(?:{_NAME})|cm)"
_CANDIDATE = re.compile(
    rf"""(?<=[\w)}}\].²³])(?P<gap>[ {UPRIGHT}]{{0,6}})(?P<open>\[{UPRIGHT}?)?
    (?P<unit>{_ONE}(?:/{UPRIGHT}?{_ONE})?|deg(?:rees?)?|{_PREFIX})(?(open)\])(?![\w'^{{]|\*\*)""",
    re.VERBOSE,
)
_AFTER_NUMBER = re.compile(r"(?<![\w.^])[0-9.]+(?:[eE][-+]?[0-9]+)?$|10\^(?:\{-?[0-9]+\}|-?[0-9]+)$")
_COMMANDS = re.compile(r"\\Omega\b|\\ohm\b|\u2126|(\\mu(?![A-Za-z]) ?|µ)|(\\[,;: ]|~|\s)")
_INFIX = re.compile(r"(?<![\w.])([0-9]{1,3})([kM])([0-9]{1,2})(?![\w.])")


def upright(content: str, text: str, at: int) -> str:
    """The replacement for a LaTeX text command that holds `content` and starts at index `at` of `text`.

    It is the content with `UPRIGHT` before it, and a space before that if it would run into the letters before.
    """
    after_command = at > 0 and text[at - 1].isalpha() and content.strip().isalpha()
    return (" " if after_command else "") + UPRIGHT + content.rstrip()


def is_unit(word: str) -> bool:
    return word in ("deg", "degree", "degrees") or _read(word.replace("µ", "μ").replace("\u2126", "Ω")) is not None


def _read(text: str) -> tuple[int, Dimension] | None:
    """A unit's power of ten and its dimension, or None if the text is no unit."""
    over, slash, under = text.partition("/")
    if slash:
        top, bottom = _read(over), _read(under)
        return top and bottom and (top[0] - bottom[0], _combine(top[1], bottom[1], -1))
    if match := _SIMPLE.fullmatch(text):
        return (-2, _UNITS["m"]) if match[3] else (_PREFIXES.get(match[1], 0), _UNITS[match[2]])
    return None


def marked(lexeme: str) -> Node | None:
    """The node for a unit or a prefix that `mark` has bracketed, such as `⟦kΩ⟧`. None for any other lexeme."""
    if lexeme[0] != "⟦" or len(lexeme) < 3:
        return None
    text = lexeme[1:-1]
    if read := _read(text):
        return product(("^", 10, read[0]), ("unit", read[1]))
    return ("^", 10, _PREFIXES[text.lstrip("-")]) if text.lstrip("-") in _PREFIXES else None


def mark(text: str, known: frozenset[str]) -> str:
    """The formula with each unit in `⟦⟧`, for the lexer. A final unit may be made to cover all that is before it.

    A word that the `known` names could spell is not taken for a unit, unless it ends the formula and is set upright or
    in square brackets.
    """
    numeric = known <= VARIABLES
    spaced = _COMMANDS.sub(lambda m: "μ" if m[1] else " " if m[2] else "Ω", text)
    spaced = re.sub(" +", " ", spaced).replace(UPRIGHT + " ", " " + UPRIGHT).strip()
    if numeric:
        spaced = _INFIX.sub(r"\1.\3\2", spaced)
    found: list[tuple[str, bool]] = []

    def replace(match: re.Match[str]) -> str:
        unit = re.sub(f"[ {UPRIGHT}]", "", match["unit"])
        start, gap = match.start(), match["gap"]
        after_number = bool(_AFTER_NUMBER.search(spaced, max(0, start - 40), start))
        last = match.end() == len(spaced)
        set_off = UPRIGHT in gap or bool(match["open"])
        if not (after_number or (last and (gap or set_off or spaced[start - 1] in ")}"))):
            return match[0]
        if unit.startswith("deg"):
            return "°"
        spelled = [{"Ω": "Omega", "μ": "mu"}.get(letter, letter) for letter in unit]
        if unit in known or all(letter in known for letter in spelled):
            if not (set_off and last and unit != "s"):
                return match[0]
        elif _read(unit) is None or (unit in "mK" and not last):
            if not (numeric and after_number and unit in _PREFIXES and (last or not gap)):
                return match[0]
            return f"⟦-{unit}⟧"
        elif unit == "s":
            if not (last and gap and (set_off or known <= CONSTANTS)):
                return match[0]
        elif len(unit) == 1 and unit != "Ω":
            if not (set_off or (numeric and (gap or (last and after_number)))):
                return match[0]
        elif unit[1:] == "s" and "s" in known and not (set_off or gap):
            return match[0]
        found.append((unit, last and not (after_number and "s" in known)))
        return f"⟦{unit}⟧"

    result = _CANDIDATE.sub(replace, spaced)
    body, _, unit = result.rpartition("⟦")
    if found and found[-1][1] and (len(found) == 1 or _last_unit_covers_formula([name for name, _ in found], body)):
        # The one unit at the end belongs to all that comes before it: `3 + 4j kΩ`, `1 - e^(-t/1ms) mA`.
        return f"({body})⟦{unit}"
    return result if result != spaced else text


def _last_unit_covers_formula(found: list[str], body: str) -> bool:
    """Whether the last of the units `found` applies to all of `body`, the text before it.

    It does if it does not directly follow a number, is not a time or a frequency, and every earlier unit is one.
    """
    measures_a_number = _AFTER_NUMBER.search(body[-40:])
    return not measures_a_number and not _is_temporal(found[-1]) and all(map(_is_temporal, found[:-1]))


def _is_temporal(unit: str) -> bool:
    """Whether a unit is a time or a frequency: it has a power of the second, and none of the volt or the ampere."""
    read = _read(unit)
    if read is None:
        return False
    _, powers = read
    return powers[2] != 0 and powers[:2] == (0, 0)


def _combine(left: Dimension, right: Dimension, times: int) -> Dimension:
    return tuple(a + times * b for a, b in zip(left, right, strict=True))


def dimension(tree: Node) -> Dimension | None:
    """A formula's dimension, or None if no unit is written or the dimension is not clear.

    It is not clear if symbols of unknown dimension leave it open, if a sum's terms disagree, or if a unit stands under
    a root or between the bars of a magnitude.
    """
    if not any(type(node) is tuple and node[0] == "unit" for node in walk(tree)):
        return None
    return _dimension(tree)


def _dimension(node: Node) -> Dimension | None:
    match node:
        case ("unit", found):
            return tuple(found)
        case ("^", base, exponent):
            inner = _dimension(base)
            return inner and _combine(_NONE, inner, exponent)
        case ("+", added, subtracted):
            terms = {_dimension(term) for term in (*added, *subtracted)}
            return terms.pop() if len(terms) == 1 else None
        case ("*", [body, ("*", [_, ("unit", found)], [])], []) if dimension(body) is None:
            return tuple(found)
        case ("*", over, under):
            total = _NONE
            for index, factor in enumerate((*over, *under)):
                if (inner := _dimension(factor)) is None:
                    return None
                total = _combine(total, inner, 1 if index < len(over) else -1)
            return total
        case ("pow", _, _) | ("call", "sqrt" | "abs", _):
            return None if any(type(n) is tuple and n[0] == "unit" for n in walk(node)) else _NONE
        case str():
            return _NONE if node in CONSTANTS else None
    return _NONE
