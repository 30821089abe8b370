"""Runs a grader's step on one reply, with no sweep round it."""

from collections.abc import Sequence

from benchmarks.grading import outcome_of
from orchestrator import Outcome


def outcome(grader: str, answer: str | list[str], reply: str, choices: Sequence[str] = ()) -> Outcome:
    """The outcome of the named grader with its default settings. A truth that it refuses is an error."""
    return outcome_of({"grader": grader, "reference": answer, "answer": reply, "choices": list(choices)})


def score(grader: str, answer: str | list[str], reply: str, choices: Sequence[str] = ()) -> float | str | None:
    """The score of `outcome`, or its status if it was not scored."""
    found = outcome(grader, answer, reply, choices)
    return found.score if found.status == "scored" else found.status
