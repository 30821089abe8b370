"""Finds the final answer in a reply, and decides whether it equals a reference. See docs/reference/checker.md."""

from actors.symbolic.checker import Checker, check, check_math
from actors.symbolic.equivalence.reference import reference_problem
from actors.symbolic.equivalence.school import number_value
from actors.symbolic.extraction.final import Passage, find_answer
from actors.symbolic.extraction.marks import without_thinking
from actors.symbolic.extraction.markup import plain_text, sentences
from actors.symbolic.extraction.school_reply import math_problem
from actors.symbolic.parsing.limits import Unreadable
from actors.symbolic.verdict import Method, Verdict

__all__ = [
    "Checker",
    "Method",
    "Passage",
    "Unreadable",
    "Verdict",
    "check",
    "check_math",
    "find_answer",
    "math_problem",
    "number_value",
    "plain_text",
    "reference_problem",
    "sentences",
    "without_thinking",
]
