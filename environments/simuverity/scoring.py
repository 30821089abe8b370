"""Runs SimuVerity's `rescore`, which needs no MATLAB, and turns its result into an outcome."""

import json
import math
from collections.abc import Mapping
from typing import Any

from environments.simuverity.program import Program
from orchestrator import Inputs, Outcome, Output

SCORING_LIMIT = 1800
_ROUNDING = 1e-6


def score(given: Inputs) -> Outcome:
    program: Program = given.resource
    words = "rescore", given.hidden["id"], "--evidence-bundle", "given/evidence_manifest.json"
    with program.called(given.outputs["evaluate"].files, *words) as call:
        if "score" in call.receipt:
            return verdict(call.receipt["score"])
        reason = f"did not end within {program.limit:g} s" if call.timed_out else f"ended with {call.complaint}"
        return Outcome.error(f"their rescore {reason}", output=Output(transcript=call.logs("offline_scoring/*.log")))


def verdict(result: Mapping[str, Any]) -> Outcome:
    """The outcome for the result of SimuVerity's scorer, with the total and the dimensions scaled to lie from 0 to 1.

    A model that does not pass G, or has 0 in everything, fails at G. A fault of the scorer's own is an error.
    """
    total, groups, status = result["total"], result["groups"], str(result.get("status", ""))
    reason = "; ".join(map(str, result.get("failure_reasons", [])))
    kept = Output(transcript=json.dumps(result, indent=1))
    if "INFRA" in status.upper():
        return Outcome.error(f"{status}: {reason}", retry=False, output=kept)
    if not (all(map(math.isfinite, groups.values())) and 0 <= total <= 100 + _ROUNDING):
        return Outcome.error(f"their scorer gave {total} with the dimensions {groups}", retry=False, output=kept)
    # SimuVerity reports G as true when a scorer gives no gate. Such a scorer closes it by making every dimension 0.
    if not result["G"] or result.get("protocol_zero") or not (total or any(groups.values())):
        return Outcome.failed(reason or "it did not qualify", stage="G", output=kept)
    # SimuVerity takes dimensions for percentages only if one exceeds 1. The total is a mean of the dimensions and so
    # lies among them, which shows the other cases in which they are percentages.
    converted = "groups_scale" in (result.get("normalization") or {})
    low, high = min(groups.values(), default=0), max(groups.values(), default=0)
    in_percent = not converted and 0 < total <= high + _ROUNDING and total < 100 * low - _ROUNDING
    metrics = {name: min(max(value / (100 if in_percent else 1), 0), 1) for name, value in groups.items()}
    return Outcome.scored(min(total / 100, 1), reason, metrics=metrics, output=kept)
