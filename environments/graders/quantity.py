"""A number with a unit, within a tolerance."""

import functools
import importlib.metadata
import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from environments.graders import answers
from environments.graders.statements import final_statement, plain
from orchestrator import Inputs, Outcome, Resource

_SPELLINGS = {
    **{"−": "-", "–": "-", "\\times": "×", "\\cdot": "·", "⋅": "·", "\\approx": "≈", "\\%": "%", "{,}": ","},
    **{"\\Omega": "Ω", "^\\circ": "°", "^{\\circ}": "°", "\\degree": "°", "\\pm": "±", "\\mu": "µ"},
}
_SUPERSCRIPTS = str.maketrans("⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹", "-+0123456789")
_DECIMAL = r"(?:\d{1,3}(?:[, ]\d{3})+(?!\d)|\d+)(?:\.\d*)?|\.\d+"
_POWER = r"10\s*(?:\^|\*\*)\s*\(?([-+]?\d{1,3})\)?"
_NUMBER = re.compile(
    rf"(?<![\w.^])(?:([-+]?)\s?)(?:{_POWER}|({_DECIMAL})(?:[eE]([-+]?\d{{1,3}})|\s*[×x*·]\s*{_POWER}|\s?/\s?({_DECIMAL}))?)"
)
_FACTOR = re.compile(r"(\s*[/*·]\s*\(?|\s+per\s+|\s*)((?:[^\W\d_]+|°\s?[CF]\b|[°%]))(?:(?:\^|\*\*)\(?(-?\d)\)?)?(\)?)")
# Pint knows these as units, but after a number they are nearly always English.
_WORDS = {"a", "am", "are", "as", "at", "has", "in", "us", "point", "rev"}
_ARITHMETIC = re.compile(r"\s*[-+*/×·^!]\s*[\d(]|,\d|\(\d|\s*j\b|i\b")
_FUNCTIONS = re.compile(r"[π√]|(?<![a-z])(?:pi|sqrt|ln|log|exp|sin|cos|tan)(?![a-z])")


class Amount(NamedTuple):
    value: float
    unit: Any
    """None if it has none."""
    text: str


@functools.cache
def _units() -> Any:
    import pint

    return pint.UnitRegistry()


@dataclass
class Units(Resource):
    """Pint's table of units, which takes a second to load."""

    def versions(self) -> Mapping[str, str]:
        return {"pint": importlib.metadata.version("pint")}

    def start(self) -> None:
        _units()


def _spelt_plainly(text: str) -> str:
    for written, meant in _SPELLINGS.items():
        text = text.replace(written, meant)
    text = re.sub("[⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda found: "^" + found[0].translate(_SUPERSCRIPTS), text)
    text = re.sub(r"\\[dt]?frac\s*\{([^{}]*)\}\s*\{([^{}]*)\}", r"\1/\2", unicodedata.normalize("NFKC", text))
    text = re.sub(r"(?<=[\d ])([kMGm]|(?i:kilo|mega|milli))[ -]?(?:Ω|(?i:ohms?)\b)", r"\1ohm", re.sub("[{}]", "", text))
    return re.sub(r"μ\s+", "μ", text).replace("Kohm", "kohm").replace("KΩ", "kΩ").replace("KHz", "kHz")


def _unit_named(name: str) -> Any:
    """A unit is looked up by its name alone, so that Pint's expression parser never sees a reply."""
    name = {"%": "percent", "°": "degree", "°C": "degC", "°F": "degF"}.get(name.replace(" ", ""), name)
    for spelling in (name, name.lower()) if len(name) > 3 or name == "Ohm" else (name,):
        if _units().parse_unit_name(spelling):
            try:
                return _units().Unit(_units().UnitsContainer({_units().get_name(spelling): 1}))
            except (TypeError, AttributeError):
                return None
    return None


def _unit_at(text: str, start: int) -> tuple[Any, int]:
    unit, below = None, False
    text = re.sub(r"(?i)degrees? (celsius|fahrenheit|c\b|f\b)", lambda m: f"°{m[1][0].upper()}".rjust(len(m[0])), text)
    while found := _FACTOR.match(text, start):
        joint, name, power, closed = found.groups()
        word = name in _WORDS and not joint.strip() and text[found.end() :].strip(" .")
        if word or (factor := _unit_named(name)) is None:
            break
        dividing = "/" in joint or "per" in joint
        exponent = int(power or 1) * (-1 if dividing or below else 1)
        factor = factor if exponent == 1 else factor**exponent
        unit, start = factor if unit is None else unit * factor, found.end()
        below = (below or (dividing and "(" in joint)) and not closed
    return unit, start


def amounts(text: str) -> list[Amount]:
    """Each number, with its unit. An unfinished calculation gives none."""
    if _FUNCTIONS.search(text):
        return []
    found, position = [], 0
    while number := _NUMBER.search(text, position):
        sign, bare, digits, short, long, divisor = number.groups()
        unit, position = _unit_at(text, number.end())
        over = float(re.sub("[, ]", "", divisor or "1"))
        if not over or _ARITHMETIC.match(text, position):
            return []
        value = float(f"{sign}{re.sub('[, ]', '', digits or '1')}e{bare or short or long or 0}") / over
        found.append(Amount(value, unit, text[number.start() : position].strip()))
    return found


def truth_problem(truth: str) -> str | None:
    text = _spelt_plainly(plain(truth))
    found = amounts(text)
    whole = len(found) == 1 and found[0].text == text and math.isfinite(found[0].value)
    return None if whole else 'a quantity is one number and any unit, with a decimal point: "4.7 kΩ", "9.81 m/s^2"'


def stated(reply: str) -> list[Amount]:
    """The amounts that a reply gives as its final answer: more than one only if it offers or repeats them."""
    text, marked = final_statement(reply)
    if marked:
        text = re.split(r"(?<=[.!?]) ", text)[0]
    else:
        sentences = [part for line in text.splitlines() for part in re.split(r"(?<=[.!?]) ", plain(line))]
        text = next((sentence for sentence in reversed(sentences) if re.search(r"(?<!\w)\d", sentence)), "")
    clauses = re.split(r"\b(?:because|since|which|where|when|assuming|at|for|with|using)\b", _spelt_plainly(text))
    clause = next((each for each in (clauses if marked else clauses[:1] + clauses[::-1]) if _NUMBER.search(each)), "")
    return [
        amount
        for offer in re.split(r"\bor\b", re.sub(r"±\s*[\d.]+\s*%?", "", clause))
        for amount in amounts(re.split(r"[=≈]|\bis\b", offer)[-1]) or amounts(offer)
    ]


def _angular(unit: Any) -> bool:
    return "radian" in str(_units().get_root_units(unit)[1])


def _in_units_of(truth: Amount, amount: Amount) -> float | None:
    import pint

    plain_number = _units().dimensionless
    if amount.unit is None and truth.unit is not None and truth.unit != _unit_named("%"):
        return None
    # Pint takes a radian for the number 1, and would find 1 Hz equal to 1 rad/s.
    if amount.unit is not None and truth.unit is not None and _angular(amount.unit) != _angular(truth.unit):
        return None
    try:
        given = _units().Quantity(amount.value, plain_number if amount.unit is None else amount.unit)
        return float(given.to(plain_number if truth.unit is None else truth.unit).magnitude)
    except (pint.PintError, ArithmeticError, ValueError):
        return None


def measure(given: Inputs) -> Outcome:
    reply, (truth,) = answers.delivered(given), amounts(_spelt_plainly(plain(given.hidden["answer"])))
    if not reply.strip():
        return Outcome.failed(answers.missing(given))
    if not (found := stated(reply)):
        return Outcome.failed("unparseable: it states no number")
    values = [_in_units_of(truth, amount) for amount in found]
    if truth.unit is None:
        # "3 days" answers "how many days".
        values = [amount.value if value is None else value for amount, value in zip(found, values, strict=True)]
    comparable = [value for value in values if value is not None]
    said = " or ".join(amount.text for amount in found)[:200]
    if not comparable:
        return Outcome.scored(0, f"expected {truth.text}, got {said}: its unit is missing or of another kind")
    allowed = max(given.settings["tolerance"] * abs(truth.value), given.settings["absolute_tolerance"])
    right = all(abs(value - truth.value) <= allowed + 1e-12 * abs(truth.value) for value in comparable)
    return Outcome.scored(right, f"expected {truth.text}, got {said}")
