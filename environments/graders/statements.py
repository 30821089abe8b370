"""Finds where a reply in prose states its final answer."""

import re
from typing import NamedTuple

_THINKING = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL | re.IGNORECASE)
_TAG = re.compile(r"<answer>", re.IGNORECASE)
_BOXED = re.compile(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_MARK = re.compile(
    r"(?P<aside>\b(?:tempting|other|wrong|incorrect|common|this|that|my first) )?"
    r"(?:\b(?:answer(?: to (?:the|this|your) question)?|(?:correct|right|best) (?:option|choice|one))[*_\"]* *"
    r"(?:(?:is|would be|must be|should be)\b[ :]*|[:=]|[-–—] |$)"
    r"|\b(?:wait|actually|no|correction)\b[,:.! ]+it(?:['’]s| is| should be) )",
    re.IGNORECASE | re.MULTILINE,
)
_WRAPPERS = re.compile(r"\\(?:text|textbf|mathrm|mathbf|operatorname)\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_MARKUP = re.compile(r"\\[()\[\]]|\\(?:left|right|displaystyle)\b|[$`]|(?<![\w)*])\*+(?=\S)|(?<=\S)\*+(?![\w(*-])")
_LONGEST = 20_000
_MOST_MARKS = 20


class Statements(NamedTuple):
    marked: list[str]
    """What follows each box or "the answer is", latest first, so that a self-correction counts."""
    lines: list[str]
    """The non-empty lines, without markup, of the reply after its thinking, or of its last answer tag if it has one."""


def plain(text: str) -> str:
    """The text without Markdown's emphasis and LaTeX's wrappers."""
    text = _WRAPPERS.sub(r" \1", _BOXED.sub(r"\1", text))
    return " ".join(_MARKUP.sub("", re.sub(r"\\[,;:! ]|~", " ", text)).split())


def _lines(text: str) -> list[str]:
    """The text's lines, in plain form and without bullets. A line that carries on an equation is joined to it."""
    whole = re.sub(r"\n\s*&?(?=[=≈])", " ", re.sub(r"(?<=\n)[ \t]*[-•*] +", "", text))
    lines = (plain(line).lstrip("*_:# ") for line in whole.splitlines())
    return [line for line in lines if line]


def statements(reply: str) -> Statements:
    text = _THINKING.sub("", reply) or reply
    if (pieces := _TAG.split(text))[1:]:
        text = re.split(r"(?i)</answer>", pieces[-1])[0].strip()
    text = text[-_LONGEST:]
    starts = {found.end() for found in _MARK.finditer(text) if not found["aside"]}
    # A unit or an alternative may follow a box, so the statement runs from a line's first box to its end.
    boxes = {text.rfind("\n", 0, box.start()): box.start() for box in reversed([*_BOXED.finditer(text)])}
    starts |= set(boxes.values())
    latest_first = sorted(starts, reverse=True)[:_MOST_MARKS]
    return Statements([line for start in latest_first for line in _lines(text[start:])[:1]], _lines(text))
