"""Scores a design, which is right when it meets every limit."""

from collections.abc import Mapping
from typing import Any

from environments.circuits.design.spec import Range
from orchestrator import Inputs, Outcome


def _misses(measured: Mapping[str, float], limits: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} is {measured[name]:.5g}, and must be {Range(**limit)}"
        if name in measured
        else f"{name} could not be measured"
        for name, limit in limits.items()
        if name not in measured or measured[name] not in Range(**limit)
    ]


def score(given: Inputs) -> Outcome:
    limits, measured = given.hidden["limits"], given.outputs["simulate"].data
    if misses := _misses(given.outputs["calibrate"].data, limits):
        return Outcome.error(f"the task's reference design fails: {'; '.join(misses)}", retry=False)
    misses = _misses(measured, limits)
    metrics = {"limits_met": 1 - len(misses) / len(limits)}
    return Outcome.scored(not misses, "; ".join(misses) or "it meets every limit", metrics=metrics)
