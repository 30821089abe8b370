"""Where a reply in prose states its final answer."""

import re

from environments.graders.answers import tagged

_BOXED = re.compile(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_ANSWER = re.compile(
    r"\b(?:answer|(?:correct|right|best) (?:option|choice))[*_]*[ ]*(?:(?:is|would be|must be|should be)\b[ :]*|[:=])",
    re.IGNORECASE,
)
_WRAPPERS = re.compile(r"\\(?:text|textbf|mathrm|mathbf|operatorname)\s*\{([^{}]*)\}")
_MARKUP = re.compile(r"\\[()\[\]]|\\(?:left|right|displaystyle)\b|[$`]|(?<![\w)*])\*+(?=\S)|(?<=\S)\*+(?![\w(*-])")
_LONGEST = 20_000


def plain(text: str) -> str:
    """Without Markdown's emphasis and LaTeX's wrappers."""
    text = _WRAPPERS.sub(r" \1", _BOXED.sub(r"\1", text))
    return " ".join(_MARKUP.sub("", re.sub(r"\\[,;:! ]|~", " ", text)).split())


def _first_line(text: str) -> str:
    return next((found for line in text.splitlines() if (found := plain(line)).strip("*_: ")), "").lstrip("*_: ")


def final_statement(reply: str) -> tuple[str, bool]:
    """The answer's text, and whether the reply marks it as such. Unmarked, it is the whole reply.

    An answer tag comes first. Otherwise the last box or "the answer is" counts, so a self-correction does.
    """
    if (answer := tagged(reply)) is not None:
        return plain(answer[:_LONGEST]), True
    reply = reply[-_LONGEST:]
    marks = [(found.start(), found.end()) for found in _ANSWER.finditer(reply)]
    if boxes := list(_BOXED.finditer(reply)):
        # Boxes that share a line are alternatives, or parts of one answer.
        line = reply.rfind("\n", 0, boxes[-1].start())
        if not marks or boxes[-1].start() > marks[-1][0]:
            return " or ".join(dict.fromkeys(plain(box[1]) for box in boxes if box.start() > line)), True
    if marks and (stated := _first_line(reply[marks[-1][1] :])):
        return stated, True
    return reply, False
