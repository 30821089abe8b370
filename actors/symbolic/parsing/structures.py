"""Parses the answers of school and competition mathematics into their structure: tuples, sets, matrices and so on.

The formulas inside stay as text, for the formula parser. The whole text is read, or `Unreadable` is raised.
"""

import re
from dataclasses import dataclass, replace
from typing import TypeAlias

from actors.symbolic.parsing import labels, limits, measures
from actors.symbolic.parsing.limits import Unreadable


@dataclass(frozen=True, slots=True)
class Scalar:
    """One number, formula or phrase."""

    text: str
    unit: str = ""
    """A currency, unit, degree or per-cent sign that stood with it, in one spelling. Empty if there was none."""
    head: str = ""
    """What stood on the left of its equals sign, as `x` does in `x = 5`."""
    rounded: str = ""
    """What followed it after `≈`."""


@dataclass(frozen=True, slots=True)
class Ordered:
    """A tuple or an interval, which only their `brackets`, such as `[)`, tell apart."""

    brackets: str
    items: tuple["Value", ...]


@dataclass(frozen=True, slots=True)
class Unordered:
    """A set, a list without brackets, or a union. Their `kind` is `set`, `list` or `union`."""

    kind: str
    items: tuple["Value", ...]


@dataclass(frozen=True, slots=True)
class Matrix:
    rows: tuple[tuple["Value", ...], ...]


Value: TypeAlias = Scalar | Ordered | Unordered | Matrix

_SPELLINGS = [
    (r"(\\\\) ?\[-?[\d.]{1,6} ?(?:pt|e[mx]|[mc]m)\]|\\(?:text)?color\{\w{1,20}\}", r"\1"),
    (r"(?<=\d)(?:,\\!|\{,\}|\\,) ?(?=\d{3}(?!\d))", ""),
    (
        r"(\\\\)|\\[()\[\]]|(?<!\\)\$(?![\d.])|\\(?:left|right|[bB]igg?[lr]?)(?:\.|(?![A-Za-z]))|\\displaystyle|\\!|`",
        r"\1",
    ),
    (r"(\\\\)|\\[,;: ]|\\q?quad|~", r"\1 "),
    (r"\\[dtc]frac", r"\\frac"),
    (r"\\(?:boxed|mathbf|boldsymbol|bm|underline)(?=\{)", ""),
    (r"\\(?:text(?:bf|rm|it|normal)?|mbox|mathrm) ?\{([^{}]*)\}", r" \1 "),
    (r"(?<![\w)}])\*\*|\*\*(?![\w(-])", ""),
    (r"\^ ?(?:\\circ|\{ ?\\circ ?\})|\\degree|º", "°"),
    (r"(?<=\d)\^\{? ?(st|nd|rd|th) ?\}?", r"\1"),
    (r"\\([$%#])", r"\1"),
    (r"[−–]", "-"),
    (r"\\infty|\b(?:[Ii]nfinity|inf|oo)\b", "∞"),
    (r"\\pm(?![A-Za-z])|\+/-", "±"),
    (r"\\mp(?![A-Za-z])", "∓"),
    (r"\\cup(?![A-Za-z])|(?<=[)\]]) ?U ?(?=[(\[])", "∪"),
    (r"\\in(?![A-Za-z])", "∈"),
    (r"\\le(?:q|qslant)?(?![A-Za-z])|<=", "≤"),
    (r"\\ge(?:q|qslant)?(?![A-Za-z])|>=", "≥"),
    (r"\\lt(?![A-Za-z])", "<"),
    (r"\\gt(?![A-Za-z])", ">"),
    (r"\\langle|⟨", "("),
    (r"\\rangle|⟩", ")"),
    (r"\\(?:emptyset|varnothing)|∅", r"\\{\\}"),
    (r"\\mathbb ?\{?R\}?|ℝ|^ *[Aa]ll real numbers", "(-∞,∞)"),
]
_RESPELLINGS = [(re.compile(pattern), meant) for pattern, meant in _SPELLINGS]
_BRACKET = r"\\begin\{\w+\}|\\end\{\w+\}|[(\[{)\]}]"
_LIST = re.compile(rf"{_BRACKET}|(?P<cut>[,;] ?(?:and |or )?| and | or )")
_UNION = re.compile(rf"{_BRACKET}|(?P<cut>∪)")
_COMMA = re.compile(rf"{_BRACKET}|(?P<cut>,)")
_NOTHING = re.compile(rf"{_BRACKET}|(?P<cut>(?!))")
_GROUPED_DIGITS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})++(?!\d|,\d)")
_MATRIX = re.compile(
    r"(?P<factor>-?(?:[\d./]|\\frac|\\sqrt|[{}]){0,40}) ?[(\[]? ?"
    r"\\begin\{(?P<kind>[pbB]?matrix|smallmatrix|array)\}(?:\{[lcr| ]+\})?(?P<rows>(?:(?!\\begin).)*)"
    r"\\end\{(?P=kind)\} ?[)\]]?"
)
_NAMED = re.compile(r"(?:\\?[A-Za-z]\w{0,12}|\([a-z](?:, ?[a-z]){1,5}\)) ?[=∈] ?(?=[(\[]|\\begin|\\\{)")
_VARIABLE = re.compile(r"[A-Za-z]|\\[a-z]{2,7}")
_MOST_ITEMS = 100
_DEEPEST = 8


def normal(text: str) -> str:
    """The text with one spelling for each sign, and without delimiters, type styles or a final full stop."""
    if text.count("$") == 2 and text.startswith("$") and "\\$" not in text and text.rstrip(". ").endswith("$"):
        text = text[1:]
    for pattern, meant in _RESPELLINGS:
        text = pattern.sub(meant, text)
    return " ".join(text.replace("...", "…").split()).rstrip(".,; ")


def parse_value(text: str, *, grouped_digits: bool = True) -> Value:
    """The structure of an answer that `normal` has prepared.

    With `grouped_digits`, `1,234` outside brackets is one number; otherwise it is a list of two.
    """
    if len(text) > limits.SCHOOL_LENGTH:
        raise Unreadable(f"the answer is longer than {limits.SCHOOL_LENGTH:,} characters")
    if grouped_digits:

        def joined(found: re.Match[str]) -> str:
            before = text[: found.start()]
            inside = sum(map(before.count, ("(", "[", "\\{"))) > sum(map(before.count, (")", "]", "\\}")))
            return found[0] if inside else found[0].replace(",", "")

        text = _GROUPED_DIGITS.sub(joined, text)
    return _value(text, 0)


def _split(text: str, pattern: re.Pattern[str]) -> list[str]:
    """The pieces of a text between the pattern's `cut` matches that are outside all brackets."""
    pieces, start, depth = [], 0, 0
    for found in pattern.finditer(text):
        if not found["cut"]:
            depth += 1 if found[0] in "([{" or found[0].startswith("\\begin") else -1
            if depth < 0:
                raise Unreadable("a bracket is closed that was not opened")
        elif not depth:
            pieces.append(text[start : found.start()].strip())
            start = found.end()
    if depth:
        raise Unreadable("a bracket is not closed")
    if len(pieces) >= _MOST_ITEMS:
        raise Unreadable(f"it lists more than {_MOST_ITEMS} items")
    return [*pieces, text[start:].strip()]


def _inside(text: str) -> str | None:
    """What stands between a text's first and last characters, if those are brackets that belong together."""
    if len(text) < 2 or text[0] not in "([{" or text[-1] not in ")]}":
        return None
    try:
        _split(text[1:-1], _NOTHING)
    except Unreadable:
        return None
    return text[1:-1]


def _value(text: str, depth: int) -> Value:
    if depth > _DEEPEST:
        raise Unreadable(f"its brackets are nested more than {_DEEPEST} deep")
    if not (text := text.strip()):
        raise Unreadable("a value is missing")
    if len(pieces := _split(text, _LIST)) > 1:
        items = _items(pieces, depth)
        if " or " in text and any(sign in text for sign in "<>≤≥∞"):
            return Unordered("union", items)
        return Unordered("list", items)
    if named := _NAMED.match(text):
        value = _value(text[named.end() :], depth + 1)
        if not isinstance(value, Scalar):
            return value
    if len(pieces := _split(text, _UNION)) > 1:
        return Unordered("union", _items(pieces, depth))
    if matrix := _MATRIX.fullmatch(text):
        rows = [row.split("&") for row in matrix["rows"].split("\\\\") if row.strip()]
        if factor := matrix["factor"]:
            rows = [[f"({'-1' if factor == '-' else factor})*({cell})" for cell in row] for row in rows]
        return Matrix(tuple(tuple(_value(cell, depth + 1) for cell in row) for row in rows))
    if text.startswith("\\{") and text.endswith("\\}") and (inner := _inside(f"{{{text[2:-2]}}}")) is not None:
        return _set(inner, depth)
    if (inner := _inside(text)) is not None and len(pieces := _split(inner, _COMMA)) > 1:
        if text[0] == "{":
            return _set(inner, depth)
        if "±" not in text:
            return _ordered(text[0] + text[-1], tuple(_value(piece, depth + 1) for piece in pieces))
    if "±" in text:
        return _both_signs(text, depth)
    return _interval(text) or _scalar(text)


def _items(pieces: list[str], depth: int) -> tuple[Value, ...]:
    """The values of a list's pieces, where one with ± gives two."""
    items: list[Value] = []
    for piece in pieces:
        value = _value(piece, depth + 1)
        items += value.items if isinstance(value, Unordered) and value.kind == "list" else [value]
    return tuple(items)


def _set(inner: str, depth: int) -> Value:
    if condition := re.fullmatch(r" ?[a-z] ?(?:∈ ?\(-∞,∞\) ?)?(?:\||:|\\mid)(.+)", inner):
        return _value(condition[1], depth + 1)
    return Unordered("set", _items(_split(inner, _COMMA), depth) if inner.strip() else ())


def _ordered(brackets: str, items: tuple[Value, ...]) -> Value:
    """A tuple or an interval; or a matrix, if it is written as rows in square brackets, as in `[[1, 2], [3, 4]]`."""
    rows = [item.items for item in items if isinstance(item, Ordered) and item.brackets == "[]"]
    return Matrix(tuple(rows)) if brackets == "[]" and len(rows) == len(items) else Ordered(brackets, items)


def _both_signs(text: str, depth: int) -> Value:
    """The list of the values that a text with ± stands for. Several ± are independent, unless the text has a ∓."""
    if text.count("±") > 3:
        raise Unreadable("it has more than three ± signs")
    count = -1 if "∓" in text else 1
    signed = [text.replace("±", sign, count).replace("∓", other) for sign, other in ("+-", "-+")]
    return Unordered("list", _items(signed, depth))


def _interval(text: str) -> Ordered | None:
    """The interval that an inequality in one variable describes, such as `1 < x ≤ 3`. None for any other text."""
    parts = [part.strip() for part in re.split("([<>≤≥])", text)]
    if len(parts) not in (3, 5) or "" in parts:
        return None
    if set(parts[1::2]) <= {">", "≥"}:
        parts = [{">": "<", "≥": "≤"}.get(part, part) for part in reversed(parts)]
    if len(parts) == 3 and bool(_is_variable(parts[0])) != bool(_is_variable(parts[2])):
        parts = ["-∞", "<", *parts] if _is_variable(parts[0]) else [*parts, "<", "∞"]
    if len(parts) != 5 or not _is_variable(parts[2]) or not set(parts[1::2]) <= {"<", "≤"}:
        return None
    brackets = ("(" if parts[1] == "<" else "[") + (")" if parts[3] == "<" else "]")
    return Ordered(brackets, (_scalar(parts[0]), _scalar(parts[4])))


def _is_variable(text: str) -> bool:
    return bool(_VARIABLE.fullmatch(text)) and text not in ("\\pi", "e")


def _scalar(text: str) -> Scalar:
    """A value, or the last exact member of a chain such as `x = 1/3 ≈ 0.33`."""
    members, exact = labels.sides(text)
    members = [member.strip() for member in members]
    if exact == len(members) == 2 and re.fullmatch(r"-?[\d./]+", members[0]) and _is_variable(members[1]):
        members.reverse()
    if exact == 1 and (not members[0] or labels.label(members[0])):
        exact = len(members)
    # A longer chain that starts with no name is working, and not an equation.
    has_head = exact == 2 or (exact > 2 and labels.label(members[0]))
    scalar = Scalar(*measures.split_unit(members[exact - 1]), head=members[0] if has_head else "")
    return replace(scalar, rounded=measures.split_unit(members[-1])[0]) if exact < len(members) else scalar
