"""Finds where a reply gives its final answer. Every grader starts here, and then reads its own kind of answer there.

The order is: the last answer tag, the last box, the last marker such as "The answer is", and then the reply as a whole.
Thinking is ignored. A marked answer stands unless the reply withdraws it or puts another in its place.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from actors.symbolic.extraction import cues, marks
from actors.symbolic.extraction.marks import Enclosure, Marker
from actors.symbolic.extraction.markup import plain_text, sentences, without_html
from actors.symbolic.parsing import limits
from actors.symbolic.parsing.lexer import encodable
from actors.symbolic.parsing.limits import Unreadable

_MOST_MARKERS = 20
_LEAD = 200
_LONGEST_STATEMENT = 4000
_STATEMENT = re.compile(
    r"(?:[\s*_:#}]|(?<=\n)[-•] |\\\])*?(?P<text>(?:[^\n:]{1,200}:[*_ ]{0,4}\n\s*+)?"
    r"(?:\\\[.*?\\\]|\$\$.*?\$\$|(?:\*\*)?(?![-•] )[^\s*_:#}])(?:[^\n]|\n(?=[ \t]*+&?[=≈]))*+)",
    re.DOTALL,
)
_JSON_VALUE = re.compile(r' ?(?:"((?:[^"\\\n]|\\.)++)"|(-?[\d.]+))\s*[,}]')
_VALUE = re.compile(r"(?![\s$*]*+(?:\\[(\[])?\s*+(?:[A-Za-z][a-z]+ [a-z]|\(?[a-e]\)))")
"""Matches where a value starts, and not a clause or an option's letter."""
_OR_VALUE = re.compile(
    r"(?:[\s$*,(]|\\[)\], ]|\\q?quad|\\text\{){0,12}or\b(?! else)\}?(?: (?:possibly|maybe|perhaps))?"
    r"[\s}]*+(?P<value>[^\n]{1,300})"
)
_OPERATOR_BEFORE = re.compile(r"(?:^|[$=]|\\[(\[]|[a-z]{2} )((?:[^$=\n\\a-z]|\\[a-z]+|[a-z](?![a-z] ))*+)\Z")
_ARITHMETIC = re.compile(r"(?:[\w)}] ?[+/^]|[\d)}] ?[-−]|\\(?:cdot|times)) ?\Z|(?<![\w-])[-−]\Z|\d\Z")
_OPERATOR_AFTER = re.compile(
    r" ?(?:[+/] ?[\w\\(]|- ?[\d\\(]|\^\{?\d|\\(?:cdot|times|sqrt|pi)\b)(?:(?!\\[)\]])[^$\n=])*+(?!=)"
)
_LEFT_OPEN = re.compile(r"(?:[ \d)][-+]|[/^=,(\[{\\≈×]|\\(?:cdot|times|approx|frac))\Z")


@dataclass(frozen=True, slots=True)
class Passage:
    """The part of a reply that gives its final answer."""

    text: str
    """What the tag or the box holds; the statement after the marker or the correction; or else the whole reply."""
    mark: Literal["tag", "box", "marker", "correction", "none"]
    scope: str
    """The text in which it was found: the reply without its thinking, a tagged block, or what follows `replaces`."""
    tagged: bool = False
    """Whether `scope` stood between answer tags."""
    rest: str = ""
    """What the reply says after the box or the tag."""
    alternatives: tuple[str, ...] = ()
    """Other answers that the reply offers beside this one, as with "or". A reply is right only if they all are."""
    earlier: tuple[str, ...] = ()
    """What the earlier boxes or tags hold that the reply has not corrected, in order."""
    lead: str = ""
    """The last words before the box or the marker's statement."""
    replaces: str = ""
    """The earlier answer that this one corrects, if any."""

    @property
    def unfinished(self) -> bool:
        """Whether the reply marks no answer, and ends its sentences with full stops except for the last.

        Such a reply may have been cut off, so that a number in its working is no answer.
        """
        if self.mark != "none" or re.search(
            r"(?:[.!?。][)\"*]*|\$|\\[\])}]|\*\*|`|\\end\{\w+\*?\})\Z", self.text[-30:]
        ):
            return False
        return any(each.endswith(".") for each in sentences(self.text[-_LONGEST_STATEMENT:])[:-1])


Fits = Callable[[Passage], bool]


def find_answer(reply: str, fits: Fits = lambda passage: bool(passage.text)) -> Passage:
    """The passage of a reply that gives its final answer.

    `fits` says whether a passage holds the kind of answer that is wanted, such as a letter or a number; a box or a
    marker that does not is passed over. Raises `Unreadable`, with the reason, if the reply is all thinking, is cut off
    before any answer, or withdraws its answer. Only the last `limits.REPLY_LENGTH` characters are searched.
    """
    text = marks.without_next_question(encodable(marks.without_thinking(reply)[-limits.REPLY_LENGTH :]).strip())
    if not text:
        raise Unreadable("the reply holds nothing but thinking" if reply.strip() else "the answer is empty")
    if not (blocks := marks.tagged_blocks(text)):
        return _untagged(marks.TAG.sub(" ", text).strip() if "<" in text else text, fits, tagged=False)
    rest = marks.TAG.sub(" ", text[blocks[-1].end :])
    if later := _second_thought(blocks[-1].content, rest, fits):
        return later
    if not blocks[-1].content:
        raise Unreadable("the answer is empty")
    inner = _untagged(blocks[-1].content, fits, tagged=True)
    alternatives, earlier = _beside(text, blocks, rest)
    return replace(
        inner,
        rest=f"{inner.rest}\n{rest}" if inner.rest else rest,
        alternatives=inner.alternatives + alternatives,
        earlier=earlier + inner.earlier,
    )


def _untagged(text: str, fits: Fits, *, tagged: bool) -> Passage:
    """The final answer in a text that holds no answer tags. `tagged` says that the text stood between such tags."""
    boxes, ends_in_a_box = marks.boxes(text)
    for count in range(len(boxes), max(0, len(boxes) - _MOST_MARKERS), -1):
        box = boxes[count - 1]
        content, rest = _with_its_formula(text, box)
        lead = text[max(0, box.start - _LEAD) : box.start]
        passage = Passage(content, "box", text, tagged, rest, *_beside(text, boxes[:count], rest), lead)
        if fits(passage):
            return _second_thought(content, rest, fits) or passage
    for marker in reversed(marks.markers(text)[-_MOST_MARKERS:]):
        statement, rest = _statement(text, marker)
        passage = Passage(statement, "marker", text, tagged, lead=text[marker.start : marker.end])
        if statement and not cues.STARTS_WORKING.match(statement) and fits(passage):
            return _second_thought(statement, rest, fits) or passage
    if ends_in_a_box or _stops_short(text, tagged=tagged):
        raise Unreadable("the reply stops before its answer")
    return Passage(text, "tag" if tagged else "none", text, tagged)


def _stops_short(text: str, *, tagged: bool) -> bool:
    """Whether a text ends where no finished reply does: on an operator, on a word such as "the", or on "Answer:".

    Only the last counts for a text that is `tagged`, since an answer may be any words.
    """
    end = text[-60:]
    if " " not in end or end[-1] in ".)}$]":
        return False
    if not tagged and (_LEFT_OPEN.search(end[-8:]) or cues.DANGLING.search(end[-12:])):
        return True
    return not end[-1].isdigit() and bool(cues.UNFINISHED.search(end))


def _statement(text: str, marker: Marker) -> tuple[str, str]:
    """The line or the display that a marker announces, and all that follows its first sentence."""
    window = without_html(text[marker.end : marker.end + _LONGEST_STATEMENT])
    if text.endswith('":', 0, marker.end) and (field := _JSON_VALUE.match(window)):
        return (field[1] or field[2]).replace("\\\\", "\\"), ""
    if not (found := _STATEMENT.match(window)):
        return "", ""
    statement = " ".join(found["text"].split())
    later = " ".join(sentences(statement)[1:])
    return statement, later + window[found.end() :] + text[marker.end + _LONGEST_STATEMENT :]


def _with_its_formula(text: str, box: Enclosure) -> tuple[str, str]:
    """What a box holds, with any arithmetic that is done to it, as in `-\\boxed{2}`; and the text that follows."""
    lead, rest = text[max(0, box.start - _LEAD) : box.start], text[box.end :]
    before = after = ""
    if _ARITHMETIC.search(lead[-10:]) and not rest.lstrip().startswith("="):
        found = _OPERATOR_BEFORE.search(lead.rpartition("\n")[2])
        before = found[1].strip() if found else ""
    if found := _OPERATOR_AFTER.match(rest[:200]):
        after = found[0].rstrip(". ")
    if before or after:
        return f"{before}({box.content.rpartition('=')[2].strip()}){after}", rest[len(after) :]
    return box.content, rest


def _beside(text: str, enclosures: list[Enclosure], rest: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The `alternatives` and the `earlier` answers of the last of the boxes or blocks, which `rest` follows."""
    alternatives, earlier = [], list[str]()
    if (found := _OR_VALUE.match(rest)) and _VALUE.match(found["value"]):
        value = sentences(found["value"])[0].rstrip(". ")
        alternatives.append(value.removesuffix(")") if value.count(")") > value.count("(") else value)
    offered, following = True, enclosures[-1]
    for enclosure in reversed(enclosures[-4 * limits.ALTERNATIVES : -1]):
        link = plain_text(text[enclosure.end : following.start][-_LONGEST_STATEMENT:])
        if cues.CORRECTION.search(link) or cues.withdraws(link):
            break
        lead = text[max(0, enclosure.start - _LEAD) : enclosure.start]
        offered = offered and _offers_both(lead, link)
        if enclosure.content:
            earlier.insert(0, enclosure.content)
            if offered:
                alternatives.append(enclosure.content)
        following = enclosure
    return tuple(alternatives), tuple(earlier)


def _offers_both(lead: str, link: str) -> bool:
    """Whether two enclosed answers are both on offer, judged by the words before the first and between the two."""
    before_first, before_second = ((sentences(words) or [""])[-1] for words in (plain_text(lead), link))
    first, second = cues.CASE.match(before_first), cues.CASE.match(before_second)
    if (first and second and first[1] == second[1]) or cues.ANOTHER_CASE.search(before_second):
        return True
    if marks.markers(link) or cues.THEREFORE.search(before_second) or len(link) > _LEAD:
        return False
    listed = not re.search(r"[^\W\d]{2}", re.sub(r"\band\b", "", link)) and "=" not in link
    return listed or bool(cues.ANOTHER_CASE.search(link) or cues.SEVERAL.search(f"{lead} {link}"))


def _second_thought(answer: str, rest: str, fits: Fits) -> Passage | None:
    """The passage that takes the place of `answer` in `rest`, the text after it; or None if the answer stands.

    Raises `Unreadable` if the answer is withdrawn and nothing takes its place.
    """
    if len(rest) < 6:
        return None
    withdrawn = cues.withdraws(rest)
    correction = cues.CORRECTION.search(rest)
    since = 0 if withdrawn else correction.start() if correction else len(rest)
    candidates = [
        Passage(box.content, "box", rest, rest=rest[box.end :], replaces=answer)
        for box in marks.boxes(rest)[0][-1:]
        if box.start >= since
    ]
    for marker in reversed(marks.markers(rest)[-_MOST_MARKERS:]):
        statement, _ = _statement(rest, marker)
        if statement and (marker.end >= since or (marker.final and _VALUE.match(statement))):
            candidates.append(Passage(statement, "marker", rest, replaces=answer))
    if since < len(rest):
        candidates.append(Passage(_corrected(rest[since:]), "correction", rest, replaces=answer))
    for passage in candidates:
        only_appraises = passage.mark != "box" and cues.APPRAISAL.match(passage.text)
        if not only_appraises and fits(passage):
            return passage
    if withdrawn:
        raise Unreadable("the answer is withdrawn and nothing replaces it")
    return None


def _corrected(text: str) -> str:
    """What a text that starts with words of correction puts forward in the end; empty if it only checks the answer."""
    withdrawn = cues.withdraws(text)
    if not (withdrawn or cues.SECOND_THOUGHT.search(text)):
        return ""
    checks = bool(cues.ASIDE.search(text)) and not withdrawn
    admits_a_fault = withdrawn or cues.CORRECTION.search(cues.SECOND_THOUGHT.sub("", text))
    found = sentences(text[-_LONGEST_STATEMENT:])
    for sentence in reversed(found[-1:] if checks else found):
        if (words := cues.PUTS_RIGHT.search(sentence)) and _VALUE.match(sentence, words.end()):
            return sentence[words.end() :].strip()
        concludes = cues.THEREFORE.search(sentence) if sentence is found[-1] and not checks else None
        if concludes and (admits_a_fault or _VALUE.match(sentence, concludes.end())):
            return sentence[concludes.end() :].strip()
    return ""
