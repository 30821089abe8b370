"""Gives the verdict on a whole reply to a question of school mathematics: its final answer, and any alternatives."""

import re
from dataclasses import replace

from actors.symbolic.equivalence import exact
from actors.symbolic.equivalence.compare import Comparer
from actors.symbolic.equivalence.school import NO_DETAIL, SchoolComparer, Undecided, expression, is_phrase
from actors.symbolic.extraction import school
from actors.symbolic.extraction.final import Passage, find_answer
from actors.symbolic.parsing import limits
from actors.symbolic.parsing.lexer import encodable
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.parsing.structures import Scalar, Unordered, Value, normal, parse_value
from actors.symbolic.verdict import Verdict


def _truth(reference: str) -> Value:
    text = encodable(reference[: 2 * limits.SCHOOL_LENGTH]).strip()
    if boxed := re.fullmatch(r"\$?\\boxed\{(.*)\}\$?", text, re.DOTALL):
        text = boxed[1]
    return parse_value(normal(text))


def math_problem(reference: str) -> str | None:
    """Why a text cannot serve as a reference of school mathematics, or None if it can.

    A reference in a notation that the parser does not know can serve: it is compared as text.
    """
    try:
        truth = _truth(reference)
    except Unreadable as problem:
        return str(problem)
    if not isinstance(truth, Scalar):
        return None
    try:
        value = expression(truth.text)
    except Unreadable:
        return None if truth.text else "a value is missing"
    return "it divides by zero" if value.rational and not exact.is_defined(value) else None


def _wants_words(truth: Value) -> bool:
    """Whether the truth is a word or an option's letter, or a list of words."""
    if isinstance(truth, Unordered):
        return bool(truth.items) and all(isinstance(item, Scalar) and is_phrase(item.text) for item in truth.items)
    return isinstance(truth, Scalar) and (is_phrase(truth.text) or bool(re.fullmatch(r"\(?[A-Za-z]\)?", truth.text)))


def check_school(reference: str, reply: str, comparer: Comparer) -> Verdict:
    """The verdict on a reply against a reference for which `math_problem` finds nothing."""
    truth = _truth(reference)
    words = _wants_words(truth)
    try:
        passage = find_answer(reply, lambda passage: bool(school.stated(passage, words=words)))
    except Unreadable as problem:
        return Verdict("unparseable", "parser", str(problem))
    if not (text := school.stated(passage, words=words)):
        why = "the reply stops before its answer" if passage.unfinished else "the reply states no answer"
        return Verdict("unparseable", "parser", why)
    try:
        return _judge(truth, text, passage, SchoolComparer(comparer), words=words)
    except Unreadable as problem:
        return Verdict("unparseable", "parser", str(problem), text[:1000])
    except Undecided as problem:
        return Verdict("undecided", "numeric", str(problem), text)


def _judge(truth: Value, text: str, passage: Passage, comparer: SchoolComparer, *, words: bool) -> Verdict:
    """The verdict on the answer `text` of a passage. Several boxes may together give the items of a list."""
    several = isinstance(truth, Unordered) and truth.kind != "union"

    def is_right(answer: str) -> bool:
        answer, comparer.difference = normal(answer), NO_DETAIL
        if comparer.same(truth, parse_value(answer)):
            return True
        return several and comparer.same(truth, parse_value(answer, grouped_digits=False))

    others = [
        school.stated(Passage(other, "tag" if re.search("[a-z] [a-z]", other) else "box", other), words=words) or other
        for other in passage.alternatives
    ]
    if isinstance(truth, Unordered) and not is_right(text):
        count = max(len(truth.items) - 1, 1)
        joined = (", " if several else " ∪ ").join([*(others or passage.earlier[-count:]), text])
        if joined != text and is_right(joined):
            return Verdict("equivalent", "parser", "its answers together are the reference's items", joined)
    if not is_right(text):
        return replace(comparer.difference, extracted=text, only=frozenset())
    for other in others:
        if not is_right(other) and comparer.difference.only != {"rounding"}:
            return Verdict("different", "parser", f'it also offers "{other[:80]}"', text)
    return Verdict("equivalent", "parser", "their values are the same", text)
