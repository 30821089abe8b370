"""Reads numbers with units, as people and models write them."""

import functools
import re
import unicodedata
from typing import Any, NamedTuple

from actors.symbolic import number_value, plain_text

_SPELLINGS = {
    **{"−": "-", "–": "-", "\\times": "×", "\\cdot": "·", "⋅": "·", "\\approx": "≈", "\\%": "%", "{,}": ","},
    **{"\\Omega": "Ω", "^\\circ": "°", "^{\\circ}": "°", "\\degree": "°", "\\pm": "±", "\\mu": "µ"},
    **{"\\AA": "Å", "\\mathring{A}": "Å", "\\simeq": "≈", "\\sim": "≈", "≃": "≈", "\\ohm": "Ω"},
}
_POWERS = {"square": 2, "squared": 2, "cubic": 3, "cubed": 3}
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_ALIASES = {
    **{"%": "percent", "°": "degree", "°C": "degC", "°F": "degF", "v": "V", "Ohm": "ohm", "amps": "A"},
    **{"Vrms": "V", "Vdc": "V", "VDC": "V", "Vac": "V", "VAC": "V", "Nm": "J", "kNm": "kJ"},
    **{"RPM": "rpm", "HP": "hp", "MPH": "mph", "PSI": "psi", "KW": "kW", "KJ": "kJ", "Kg": "kg", "KV": "kV"},
    **{"Whr": "Wh", "kWhr": "kWh", "MWhr": "MWh", "KWh": "kWh", "kwh": "kWh", "lbs": "lb", "hrs": "hour", "gm": "g"},
}
_SUPERSCRIPTS = str.maketrans("⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹", "-+0123456789")
_DECIMAL = r"(?:\d{1,3}(?:[, ]\d{3})+(?!\d)|\d+)(?:\.\d*)?|\.\d+"
_POWER = r"10\s*(?:\^|\*\*)\s*\(?([-+]?\d{1,3})\)?"
NUMBER = re.compile(
    rf"(?<![\w.^])(?:([-+]?)\s?)(?:{_POWER}|({_DECIMAL})(?:[eE]([-+]?\d{{1,3}})|\s*[×x*·]\s*{_POWER}|\s?/\s?({_DECIMAL}))?)"
)
_FACTOR = re.compile(
    r"(\s*[/*·]\s*\(?|\s+per\s+|-|\s*)((?:[^\W\d_]+|°\s?[CF]\b|[°%]))(?:(?:\^|\*\*|(?=[23]\b))\(?(-?\d)\)?)?(\)?)"
)
# Pint knows these as units, but after a number they are nearly always English.
_WORDS = {"a", "am", "are", "as", "at", "has", "in", "us", "point", "rev"}
_ARITHMETIC = re.compile(r"\s*[-+*/×·^!]\s*[\d(]|,\d|\(\d|\s*j\b|i\b")
_FUNCTIONS = re.compile(r"[π√]|(?<![a-z])(?:pi|sqrt|ln|log|exp|sin|cos|tan)(?![a-z])")
_MIXED = re.compile(
    r"(?<![\w.^/])(\d{1,9})(?: ?\\[dt]?frac ?(?:\{\d{1,9}\}\{\d{1,9}\}|\d\d)| \d{1,9}/\d{1,9}(?![.\d])| ?[½⅓⅔¼¾])"
)
_CONSTANT = r"\\pi(?![a-z])|π|\\sqrt|√"
_CLOSED_FORM = re.compile(
    rf"(?<![\w.])(?:[\d.{{}}/^]|{_CONSTANT}|\\[dt]?frac|\\times|\\cdot|[×·]|(?<=[{{^])-| (?=[\d\\π√×])){{1,80}}+"
)


class Amount(NamedTuple):
    value: float
    unit: Any
    """A Pint unit, or None for a bare number."""
    text: str


@functools.cache
def units() -> Any:
    import pint

    return pint.UnitRegistry()


def _without_margin(found: re.Match[str]) -> str:
    """A number and its unit without the ± margin. The unit may stand before the margin, after it, or both."""
    return f"{found[1]} {found[2].strip() or found[3] or ''}"


def _worked_out(found: re.Match[str]) -> str:
    """A mixed number, or a closed form such as `2π`, as a decimal. Any other match is left as it is."""
    text = found[0].strip().removesuffix(".")
    if found.re is _CLOSED_FORM and not re.search(_CONSTANT, text):
        return found[0]
    value = number_value(text)
    return found[0] if value is None else found[0].replace(text, f"{value:.12g}")


def spelt_plainly(text: str) -> str:
    """The text without markup or ± margins, and with LaTeX, superscripts and words for powers in one plain spelling."""
    text = _MIXED.sub(_worked_out, plain_text(text))
    if re.search(_CONSTANT, text):
        text = _CLOSED_FORM.sub(_worked_out, text)
    for written, meant in _SPELLINGS.items():
        text = text.replace(written, meant)
    text = re.sub("[⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda found: "^" + found[0].translate(_SUPERSCRIPTS), text)
    text = re.sub(r"\\[dt]?frac\s*(\d)(\d)", r"\1/\2", text)
    text = re.sub(r"\\[dt]?frac\s*\{([^{}]*)\}\s*\{([^{}]*)\}", r"\1/\2", unicodedata.normalize("NFKC", text))
    text = re.sub(r"(?<=[\d ])([kMGm]|(?i:kilo|mega|milli))[ -]?(?:Ω|(?i:ohms?)\b)", r"\1ohm", re.sub("[{}]", "", text))
    text = re.sub(r"\(([\d.]+) ?± ?[\d.]+\)", r"\1", text)
    text = re.sub(r"(?<![\d.])([\d.]++)([^\d±]{0,12}?) ?± ?[\d.]+(?:\s*%|\s*(\w+))?", _without_margin, text)
    text = re.sub(r"\b(square|cubic) (\w+)", lambda m: f"{m[2]}^{_POWERS[m[1]]}", text)
    text = re.sub(r" (squared|cubed)\b", lambda m: f"^{_POWERS[m[1]]}", text)
    text = re.sub(r"(?<=\w) - (?=\d)(?<!\d - )", ": ", text)
    return re.sub(r"μ\s+", "μ", text).replace("Kohm", "kohm").replace("KΩ", "kΩ").replace("KHz", "kHz")


def unit_named(name: str) -> Any:
    """The Pint unit with that name, or None. Only names are looked up, so that Pint's parser never sees a reply."""
    name = _ALIASES.get(name.replace(" ", ""), name)
    for spelling in (name, name.lower()) if len(name) > 3 else (name,):
        if units().parse_unit_name(spelling):
            try:
                return units().Unit(units().UnitsContainer({units().get_name(spelling): 1}))
            except (TypeError, AttributeError):
                return None
    return None


def _unit_at(text: str, start: int) -> tuple[Any, int]:
    """The unit, simple or compound, that starts at a position, or None; and the position after it."""
    unit, below = None, False
    text = re.sub(r"(?i)degrees? (celsius|fahrenheit|c\b|f\b)", lambda m: f"°{m[1][0].upper()}".rjust(len(m[0])), text)
    while found := _FACTOR.match(text, start):
        joint, name, power, closed = found.groups()
        word = name in _WORDS and not joint.strip() and text[found.end() :].strip(" .")
        if word or (factor := unit_named(name)) is None:
            break
        if name.startswith("°") and name[1:] and (unit is not None or text[found.end() :].startswith("/")):
            factor = unit_named(f"delta_deg{name[-1]}")
        dividing = "/" in joint or "per" in joint
        exponent = int(power or 1) * (-1 if dividing or below else 1)
        factor = factor if exponent == 1 else factor**exponent
        unit, start = factor if unit is None else unit * factor, found.end()
        below = (below or "/" in joint) and not closed
    return unit, start


def amounts(text: str) -> list[Amount]:
    """Each number in a text that `spelt_plainly` has prepared, with its unit.

    The whole list is empty if the text holds any arithmetic that is left to do, such as `2 + 3`, `sqrt` or π.
    """
    if _FUNCTIONS.search(text):
        return []
    found, position = [], 0
    while number := NUMBER.search(text, position):
        sign, bare, digits, short, long, divisor = number.groups()
        scale = re.match(rf" ({'|'.join(_SCALES)})\b", text[number.end() : number.end() + 10])
        unit, position = _unit_at(text, number.end() + (scale.end() if scale else 0))
        over = float(re.sub("[, ]", "", divisor or "1"))
        if not over or _ARITHMETIC.match(text, position):
            return []
        value = float(f"{sign}{re.sub('[, ]', '', digits or '1')}e{bare or short or long or 0}") / over
        value *= 10 ** _SCALES[scale[1]] if scale else 1
        found.append(Amount(value, unit, text[number.start() : position].strip()))
    return found
