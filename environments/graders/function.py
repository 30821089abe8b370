"""Grades with a function of the user's: `grade(reply, truth, row)`."""

import asyncio
import dataclasses
import inspect
import numbers
from typing import Any

from environments.graders import answers
from orchestrator import Inputs, Outcome


def _as_outcome(returned: Any) -> Outcome:
    if isinstance(returned, Outcome):
        return returned
    # NumPy's booleans are not numbers, but give a plain value.
    score = returned.item() if hasattr(returned, "item") else returned
    if not (isinstance(score, numbers.Real) and 0 <= float(score) <= 1):
        expected = "True, False, a number from 0 to 1, or an Outcome"
        return Outcome.error(f"the grader must return {expected}, and returned {returned!r:.100}", retry=False)
    return Outcome.scored(float(score))


def grade(given: Inputs) -> Outcome:
    """The best outcome that the setting `grader` gives for any of the acceptable truths."""
    function, reply, truths = given.settings["grader"], answers.delivered(given), answers.truths(given)
    function = function() if isinstance(function, type) else function
    outcomes = []
    for truth in truths:
        returned = function(reply, truth, given.hidden["row"])
        outcomes.append(_as_outcome(asyncio.run(returned) if inspect.iscoroutine(returned) else returned))
    # An error may hide a better score, so only full marks go before it.
    best = max(outcomes, key=lambda each: (each.score == 1, each.status == "error", each.score or 0))
    return dataclasses.replace(best, reason=best.reason or answers.reason_for(truths, reply.strip()))
