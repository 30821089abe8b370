"""Grades a formula by its equivalence to the truth, using the pool of checkers."""

from collections.abc import Iterable
from typing import Literal

from actors.symbolic import Checker, Verdict
from environments.graders import answers
from orchestrator import Inputs, Outcome, Step

Leniency = Literal["sign", "rounding"]
Method = Literal["auto", "exact", "numeric", "sympy"]


def grade_of(verdict: Verdict) -> answers.Grade:
    """The grade for one of the checker's verdicts, with nothing forgiven."""
    return answers.Grade(
        verdict.verdict == "equivalent",
        verdict.extracted,
        verdict.reason,
        unparseable=verdict.verdict == "unparseable",
        undecided=verdict.verdict == "undecided",
        data={"method": verdict.method},
    )


def check(given: Inputs) -> Outcome:
    """Scores 1 if the final formula is equivalent to the truth, or differs only in what the settings `accept`."""

    def grade(truth: str) -> answers.Grade:
        verdict = given.resource.check(truth, reply, method=given.settings["method"])
        strict = verdict.verdict == "equivalent"
        metrics = {
            "strict": strict,
            "sign_tolerant": strict or verdict.only == {"sign"},
            "lenient": strict or bool(verdict.only),
        }
        accepted = strict or (bool(verdict.only) and verdict.only.issubset(given.settings["accept"]))
        return grade_of(verdict)._replace(right=accepted, metrics=metrics)

    # An empty reply is checked like any other, so that it too has the three metrics.
    reply, expected = answers.delivered(given), answers.truths(given)
    return answers.outcome_of(answers.best([grade(truth) for truth in expected]), expected)


def check_step(accept: Iterable[Leniency], method: Method, file: str | None = None) -> Step:
    """The step that grades a formula against the task's hidden `answer`.

    `accept` lists the differences to forgive. `file` names a delivered file to grade in place of the reply's text.
    """
    settings = {"accept": sorted(set(accept)), "method": method, "file": file}
    return Step(check, needs=Checker(), reads=["answer"], settings=settings, time_limit=120)
