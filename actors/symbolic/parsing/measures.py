"""Takes the currency, unit, degree or per-cent sign off a school answer, so that only its number is compared."""

import re

from actors.symbolic.parsing.names import FUNCTIONS, GREEK_NAMES

_SPELLINGS = [
    *("$ dollar usd", "€ euro", "£", "¥ yen", "¢ cent", "% percent", "° degree deg", "rad radian"),
    *("mm millimeter millimetre", "cm centimeter centimetre", "m meter metre", "km kilometer kilometre"),
    *("in inch inche", "ft foot feet", "yd yard", "mi mile", "mg milligram", "g gram", "kg kilogram", "lb pound"),
    *("oz ounce", "ml milliliter millilitre", "l liter litre", "gal gallon", "qt quart", "pint", "cup", "ton"),
    *("s sec second", "min minute", "h hr hour", "day", "week", "month", "yr year", "am", "pm"),
]
_UNITS = {name: names.split()[0] for names in _SPELLINGS for name in names.split()}
_UNITS |= {"mph": "mi h", "kph": "km h", "kmph": "km h"}
_POWERS = {"square": "2", "squared": "2", "sq": "2", "cubic": "3", "cubed": "3", "²": "2", "³": "3", "2": "2", "3": "3"}
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_CURRENCY = re.compile(r"([-+]?) ?([$€£¥]) ?(?=[-\d.\\])")
_WORDS = re.compile(r"(?<=[\d)}a-zπ]) ?(?:[%°¢$€£]|(?<= )[A-Za-z]|(?<=\d)/?[a-z]{2})")
_ONLY_WORDS = re.compile(r"(?:[%°¢$€£]|[A-Za-z][A-Za-z.'’-]*+|\^\{?[23]\}?|[²³/ ]|\([A-Za-z ]{3,}\))++")
_CHANGES_THE_VALUE = re.compile(
    r"\b(?:or|not|plus|minus|factorial|halves|half|thirds?|quarters|fourths?|fifths?|tenths?|hundredths?|pi|negative)\b"
    r"|^(?:squared|cubed)|^times [a-z]$"
)
_FUNCTION = re.compile(r"sin|cos|tan|cot|sec|csc")
NUMBER_WORDS = [
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
]
OTHER = "?"
"""The unit given for words that name no known unit, such as "apples". It agrees with every unit."""


def split_unit(text: str) -> tuple[str, str]:
    """An answer without its unit, and that unit in one spelling. The unit is empty if there is none.

    A word of scale, as in "5 million", stays with the number. A single letter is a variable, unless it is a unit
    after a number and a space.
    """
    unit = ""
    if currency := _CURRENCY.match(text):
        text, unit = currency[1] + text[currency.end() :], currency[2]
    if not re.search(r"\d|\\pi|π", text):
        return text, unit
    for start in _WORDS.finditer(text):
        number, words = text[: start.start()].strip(), text[start.start() :].strip()
        if (
            not _ONLY_WORDS.fullmatch(words)
            or not re.search(r"\d|\\pi|π", number)
            or not _is_unit(number, words, start[0])
        ):
            continue
        first, _, later = words.partition(" ")
        if first.lower() in _SCALES:
            number, words = f"({number})*10^{_SCALES[first.lower()]}", later
        return number, unit or _spelt(words)
    return text, unit


def bears_on_a_number(words: str) -> bool:
    """Whether the words after a number start with a known unit, a word of scale, or a word that changes its value."""
    first = words.lower().partition(" ")[0]
    return bool(first) and (
        first in _SCALES or bool(_CHANGES_THE_VALUE.match(first)) or (first != "in" and _spelt(words) != OTHER)
    )


def _is_unit(number: str, words: str, joint: str) -> bool:
    """Whether the words after a number are its unit, and not variables. `joint` is how they start, with any space."""
    first = re.split(r"[ /^²³.]", re.sub(r"(?i)^([ap])\.m", r"\1m", words))[0]
    if words[0] == "/":
        return _spelt(words) != OTHER
    if words[0] in "%°¢$€£":
        return not _FUNCTION.search(number)
    if _CHANGES_THE_VALUE.search(words.lower()) or first in GREEK_NAMES or (first in FUNCTIONS and first != "sec"):
        return False
    if re.search(r"\\(?!pi$)[a-z]+$", number):
        return False
    if len(first) == 1:
        return (
            joint[0] == " "
            and (first in "mgshL" or (" " in words.strip() and first == "a"))
            and not re.search(r"(?<![\\a-z])[a-z]", number)
        )
    known = first.lower().removesuffix("s") in _UNITS or first.lower() in (*_UNITS, *_POWERS)
    ordinal = first in ("st", "nd", "rd", "th")
    return (
        known
        or ordinal
        or (len(first) > 2 and bool(re.search("[aeiou]", first[1:])) and (joint[0] == " " or len(first) > 3))
    )


def _spelt(words: str) -> str:
    """The known units and powers among some words, in one spelling and order; or `OTHER` if there are none."""
    found = []
    for at, word in enumerate(re.findall(r"[a-z]+|[^\s^{}/().]", re.sub(r"(?<=[ap])\.m", "m", words.lower()))):
        if word in _POWERS:
            found.append(_POWERS[word])
        elif name := _UNITS.get(word) or _UNITS.get(word.removesuffix("s")):
            if word != "in" or at == 0 or found:
                found += name.split()
        elif word not in ("per", "an", "a"):
            break
    units = [name for name in found if not name.isdigit()]
    return " ".join([*units, *(name for name in found if name.isdigit())]) if units else OTHER
