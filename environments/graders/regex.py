"""Grades by whether a regular expression, which is the truth, matches in the final answer."""

import functools

from pydantic_core import SchemaError, SchemaValidator, core_schema

from environments.graders import answers
from environments.graders.texts import grade_text
from orchestrator import Inputs, Outcome


@functools.lru_cache(maxsize=256)
def _matcher(pattern: str) -> SchemaValidator:
    """A validator of the texts in which the pattern matches.

    Pydantic uses Rust's `regex`, which takes linear time. With Python's `re`, a reply could make `(\\w+ ?)+$` run for
    ever.
    """
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))


def truth_problem(truth: str) -> str | None:
    """Why a truth cannot be used as a regular expression, or None if it can."""
    try:
        _matcher(truth)
    except (SchemaError, UnicodeError) as error:
        return f"it is not a regular expression that can be used: {str(error).rpartition('error: ')[2].strip()}"
    return None


def grade(truth: str, reply: str) -> answers.Grade:
    return grade_text(reply, _matcher(truth).isinstance_python)


def search(given: Inputs) -> Outcome:
    """Scores 1 if the truth, a regular expression, matches anywhere in the final answer."""
    return answers.graded(given, grade)
