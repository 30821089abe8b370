"""Grades a number with a unit, allowing for how CircuitSense's simulated truths are written."""

from environments.graders import answers, quantity
from orchestrator import Inputs, Outcome


def read_off(given: Inputs) -> Outcome:
    """The step that grades a numeric reply, both strictly and without regard to its sign."""
    truth = given.hidden["quantity"]
    if not (reply := answers.delivered(given)).strip():
        return answers.missing(given, [truth["text"]])

    def graded(sign: int) -> answers.Grade:
        limits = given.settings["tolerance"], truth["noise"]
        return quantity.compare(truth["text"], reply, *limits, sign=sign, unit_optional=truth["unit_optional"])

    grade = graded(1)
    if not grade.unparseable:
        metrics = {"strict": grade.right, "sign_tolerant": grade.right or graded(-1).right}
        counted = "sign_tolerant" if "sign" in given.settings["accept"] else "strict"
        grade = grade._replace(right=metrics[counted], metrics=metrics)
    return answers.outcome_of(grade, [truth["text"]])
