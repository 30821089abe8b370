"""Grades by exact match."""

from actors.symbolic import without_thinking
from environments.graders import answers
from environments.graders.texts import grade_text, normal
from orchestrator import Inputs, Outcome


def grade(truth: str, reply: str) -> answers.Grade:
    truth = normal(truth)
    if truth in (normal(without_thinking(reply)), normal(reply)):
        return answers.Grade(True, truth)
    return grade_text(reply, lambda answer: normal(answer) == truth, whole=True)


def match(given: Inputs) -> Outcome:
    """Scores 1 if the whole reply, or its final answer, is the truth but for white space. Letter case counts."""
    return answers.graded(given, grade)
