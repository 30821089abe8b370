"""Grades by whether the final answer contains the truth."""

import re

from environments.graders import answers
from environments.graders.texts import grade_text, normal
from orchestrator import Inputs, Outcome

# Chinese, Japanese and Thai put no spaces between words, so their letters are left out.
_LETTER = r"[^\W_\u0e00-\u0e7f\u3040-\u9fff]"


def _pattern(truth: str) -> re.Pattern[str]:
    """The pattern of a truth that is no part of a longer word or number, as 18 is of 180, of 18.5 and of -18."""
    before = after = ""
    if re.match(_LETTER, truth[0]):
        before = rf"(?<!{_LETTER})" + (r"(?<!\d[.,/])(?<!(?<!\w)[-−.])" if truth[0].isdigit() else "")
    if re.match(_LETTER, truth[-1]):
        after = rf"(?!{_LETTER})" + (r"(?![,/]\d|\.\d*[1-9])" if truth[-1].isdigit() else "")
    return re.compile(before + re.escape(truth) + after)


def grade(truth: str, reply: str) -> answers.Grade:
    pattern = _pattern(normal(truth).casefold())
    return grade_text(reply, lambda answer: bool(pattern.search(normal(answer).casefold())))


def contain(given: Inputs) -> Outcome:
    """Scores 1 if the final answer holds the truth as whole words, in any letter case."""
    return answers.graded(given, grade)
