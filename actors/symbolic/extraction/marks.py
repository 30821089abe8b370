"""Finds the marks with which a reply sets off its thinking and its answers: tags, boxes and words such as "Answer:"."""

import re
from typing import NamedTuple

_THINKING = re.compile(r"<(/?)(?:think|thinking|reasoning|scratchpad)>", re.IGNORECASE)
TAG = re.compile(
    r"(?:<|&lt;|\[(?=/?(?-i:ANSWER)\]))(/|\|(?=end))?\s?(?:(?:final[_ ]?)?answer|\|?(?:begin|end)_of_box\|)\s?"
    r"(?:(?:\w{1,20}=\"[^\"<>]{0,40}\")?>|&gt;|\]|\Z)",
    re.IGNORECASE,
)
_SPOKEN_OF = re.compile(r"`? ?(?:tags?\b|block\b|and\b|\.\.\.)")
_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?:\s{0,3}\{| (-?[\w.]{0,40}\w))")
_NEXT_BRACE = re.compile(r"(?:[^{}\\]++|\\.|\{[^{}\\]*+\})*+([{}])", re.DOTALL)
"""Matches up to the next brace that changes the depth, past escaped braces and innermost groups."""
_PLACEHOLDER = re.compile(r"(?:\s|\\[,;: ]|\\q?quad|\\phantom\{[^{}]*\}|[~?]|\.\.\.)*+")
_EMPHASIS = r"(?:[*_\"]|</?(?:b|strong|em|i)>){0,4}"
_WORDS = re.compile(
    r"\b(?P<aside>(?:tempting|other|wrong|incorrect|common|this|that|my first|if the|whether the|not"
    r"|(?:each|every|per)(?: [a-z]{1,12})?|a correct) )?"
    r"(?:(?:(?P<final>final[ _])?answer(?: to (?:the|this|your) (?:question|problem))?"
    r"|(?:correct|right|best) (?:option|choice|one)|(?P<result>final result))"
    rf"{_EMPHASIS} {{0,3}}(?:(?:is|would be|must be|should be)\b[ :]{{0,3}}|[:=：]|[-–—] |\}}?$)|(?P<short>final):)",
    re.IGNORECASE | re.MULTILINE,
)
_SIGN = re.compile(r"(?:(?<![^\s.])(?P<hashes>####)(?!#)|^A:)[ \t]*+(?=(?P<line>\S.{0,200}+)$)", re.MULTILINE)
_NUMBER = re.compile(r"[-$€£]{0,2}[\d,./]+%?\s*")
_NEXT_QUESTION = re.compile(r"\n(?:Question|Problem|Q):")
_NEXT_ANSWER = re.compile(r"\n(?:Answer|Solution|A):")
_OPTION_B = re.compile(r"^B:", re.MULTILINE)


class Enclosure(NamedTuple):
    """A box or a tagged block: where it starts and ends in the reply, and what it holds."""

    start: int
    end: int
    content: str


class Marker(NamedTuple):
    """Words or a sign that announce an answer. `end` is where the answer starts."""

    start: int
    end: int
    final: bool
    """Whether it calls the answer final, as "Final answer:" and `####` do."""


def without_thinking(reply: str) -> str:
    """The reply without its thinking: what follows the last closing tag, such as `</think>`, or else what came before.

    Thinking that is never closed runs to the end of the reply. But a reply that ends in an answer block has only left
    out the closing tag, and that block is kept.
    """
    if "<" not in reply or not (marks := list(_THINKING.finditer(reply))):
        return reply
    closed = [mark for mark in marks if mark[1]]
    start = closed[-1].end() if closed else 0
    unclosed = next((mark for mark in marks if mark.start() >= start), None)
    if unclosed is None:
        return reply[start:] if reply[start:].strip() or marks[0][1] else reply[: marks[0].start()]
    last = list(TAG.finditer(reply, unclosed.end()))[-2:]
    if len(last) == 2 and last[1][1] and not last[0][1] and not reply[last[1].end() :].strip():
        return reply[last[0].start() :]
    return reply[start : unclosed.start()]


def without_next_question(text: str) -> str:
    """The text without any question that it goes on to set itself after its answer.

    A base model that is given worked examples does so, and then answers that question too.
    """
    if not (question := _NEXT_QUESTION.search(text)):
        return text
    before = text[: question.start()].strip()
    if re.fullmatch(r"\(?[A-Z][.)]?", before) or _NUMBER.fullmatch(before):
        return before
    has_statement = any(re.match(r"[ *]*+[^\s*]", before[marker.end : marker.end + 20]) for marker in markers(before))
    is_answered = has_statement or boxes(before)[0]
    return before if is_answered and _NEXT_ANSWER.search(text, question.end()) else text


def tagged_blocks(text: str) -> list[Enclosure]:
    """The blocks that answer tags enclose, in order. A block that is not closed runs to the next tag, or to the end."""
    if "<" not in text and "&lt;" not in text and "ANSWER]" not in text:
        return []
    blocks = []
    tags = list(TAG.finditer(text))
    for tag, following in zip(tags, [*tags[1:], None], strict=False):
        if tag[1] or _SPOKEN_OF.match(text, tag.end()):
            continue
        stop = following.start() if following else len(text)
        end = following.end() if following and following[1] else stop
        blocks.append(Enclosure(tag.start(), end, text[tag.end() : stop].strip()))
    if len(blocks) > 1 and not blocks[-1].content and tags[-2].start() == blocks[-2].start and not tags[-1][1]:
        # The closing tag lacks its slash.
        return [*blocks[:-2], blocks[-2]._replace(end=len(text))]
    return blocks


def boxes(text: str) -> tuple[list[Enclosure], bool]:
    """The outermost boxes that hold something, in order, and whether the text ends inside a further box."""
    found: list[Enclosure] = []
    at = 0
    while "box" in text and (box := _BOX.search(text, at)):
        if box[1]:
            content, at = box[1], box.end()
        elif (closing := closing_brace(text, box.end())) is None:
            return found, True
        else:
            content, at = text[box.end() : closing], closing + 1
        if not _PLACEHOLDER.fullmatch(content):
            found.append(Enclosure(box.start(), at, content.strip()))
    return found, False


def closing_brace(text: str, start: int) -> int | None:
    """The index of the brace that closes the group whose content starts at `start`, or None if none does."""
    depth = 1
    while brace := _NEXT_BRACE.match(text, start):
        depth += 1 if brace[1] == "{" else -1
        start = brace.end()
        if not depth:
            return start - 1
    return None


def markers(text: str) -> list[Marker]:
    """The markers in a text, in order.

    `####` is also a heading, and `A:` also an option or a speaker. So they count only before a bare number, or before
    one sentence that ends the text.
    """
    found = []
    lowered = text.lower()
    if "answer" in lowered or "final" in lowered or "correct " in lowered or "right " in lowered or "best " in lowered:
        for words in _WORDS.finditer(text):
            if not words["aside"]:
                found.append(Marker(words.start(), words.end(), any(words.group("final", "result", "short"))))
    if "####" in text or "A:" in text:
        end, lists_options = len(text.rstrip()), bool(_OPTION_B.search(text))
        for sign in _SIGN.finditer(text):
            closes = sign.end("line") >= end and ". " not in sign["line"]
            if (closes or _NUMBER.fullmatch(sign["line"])) and (sign["hashes"] or not lists_options):
                found.append(Marker(sign.start(), sign.end(), bool(sign["hashes"])))
    return sorted(found)
