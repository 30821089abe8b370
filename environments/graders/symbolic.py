"""Grades a formula by its equivalence to the truth, using the pool of checkers."""

from collections.abc import Iterable
from typing import Literal

from actors.symbolic import Checker
from environments.graders import answers
from orchestrator import Inputs, Outcome, Output, Step

Leniency = Literal["sign", "rounding"]
Method = Literal["auto", "exact", "numeric", "sympy"]


def check(given: Inputs) -> Outcome:
    verdict = given.resource.check(given.hidden["answer"], answers.delivered(given), method=given.settings["method"])
    if verdict.verdict == "undecided":
        return Outcome.error(f"undecided: {verdict.reason}", retry=False)
    strict = verdict.verdict == "equivalent"
    metrics = {
        "strict": strict,
        "sign_tolerant": strict or verdict.only == {"sign"},
        "lenient": strict or bool(verdict.only),
    }
    if verdict.verdict == "unparseable":
        return Outcome.failed(f"unparseable: {verdict.reason}", metrics=metrics)
    accepted = strict or (bool(verdict.only) and verdict.only.issubset(given.settings["accept"]))
    evidence = Output(data={"extracted": verdict.extracted, "method": verdict.method})
    return Outcome.scored(accepted, f"{verdict.verdict}: {verdict.reason}", metrics=metrics, output=evidence)


def check_step(accept: Iterable[Leniency], method: Method, file: str | None = None) -> Step:
    """The step that grades a formula against the task's hidden `answer`.

    `accept` lists the differences to forgive. `file` names a delivered file to grade in place of the reply's text.
    """
    settings = {"accept": sorted(set(accept)), "method": method, "file": file}
    return Step(check, needs=Checker(), reads=["answer"], settings=settings, time_limit=120)
