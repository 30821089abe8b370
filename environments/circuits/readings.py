"""Grades a number with a unit, allowing for how CircuitSense's simulated truths are written."""

from environments.graders import answers, quantity
from orchestrator import Inputs, Outcome


def read_off(given: Inputs) -> Outcome:
    """The step that grades a numeric reply, both strictly and without regard to its sign."""
    truth = given.hidden["quantity"]
    if not (reply := answers.delivered(given)).strip():
        return Outcome.failed(answers.missing(given))

    def graded(sign: int) -> Outcome:
        limits = given.settings["tolerance"], truth["noise"]
        return quantity.compare(truth["text"], reply, *limits, sign=sign, unit_optional=truth["unit_optional"])

    if (outcome := graded(1)).status != "scored":
        return outcome
    metrics = {"strict": bool(outcome.score), "sign_tolerant": bool(outcome.score or graded(-1).score)}
    counted = "sign_tolerant" if "sign" in given.settings["accept"] else "strict"
    return Outcome.scored(metrics[counted], outcome.reason, metrics=metrics)
