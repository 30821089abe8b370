"""Grades an answer of school or competition mathematics, using the pool of checkers."""

from actors.symbolic import Checker
from environments.graders import answers
from environments.graders.symbolic import grade_of
from orchestrator import Inputs, Outcome


def check_math(given: Inputs) -> Outcome:
    """Scores 1 if the final answer has the truth's value: a number, a formula, a tuple, a set, a matrix or a word."""
    checker: Checker = given.resource
    return answers.graded(given, lambda truth, reply: grade_of(checker.check_math(truth, reply)))
