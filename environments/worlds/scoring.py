"""The cheap step: stored observations against the acceptance rules, outside the game."""

from collections.abc import Mapping, Sequence
from typing import Any

from environments.worlds.acceptance import extracted, objection, same, shown
from environments.worlds.evidence import Seen, read_evidence
from environments.worlds.side_effects import unasked
from orchestrator import Inputs, Outcome, Output

Verdicts = dict[str, str | None]
"""By name, why each check failed, or None."""
_MOST_LISTED = 200


def _criteria(rules: Sequence[Mapping[str, Any]], observed: Mapping[str, Seen], false_failure: float) -> Verdicts:
    verdicts: Verdicts = {}
    for rule in rules:
        unmet = [name for name in rule.get("after", ()) if verdicts[name]]
        problem = f'it comes after "{unmet[0]}"' if unmet else objection(observed[rule["name"]], rule, false_failure)
        verdicts[rule["name"]] = problem
    return verdicts


def _regression(before: Seen, after: Seen, pattern: str | None) -> str | None:
    """Why a regression check fails, or None if the mod left its value as it was."""
    if "problem" in after:
        return str(after["problem"])
    was, now = (extracted(seen["value"], pattern) for seen in (before, after))
    return None if same(was, now) else f"got {shown(now)}, and the unmodded world gives {shown(was)}"


def _failures(verdicts: Verdicts) -> list[str]:
    return [f"{name}: {problem}" for name, problem in verdicts.items() if problem]


def score(given: Inputs) -> Outcome:
    rules = given.hidden["rules"]
    (usual, native), (observed, registry) = (read_evidence(given.outputs[step]) for step in ("baseline", "observe"))
    criteria = _criteria(rules["criteria"], observed["criteria"], given.settings["false_failure"])
    regression: Verdicts = {}
    for rule in rules["regression"]:
        name = rule["name"]
        regression[name] = _regression(usual["regression"][name], observed["regression"][name], rule["extract"])
    if "problem" in registry:
        effects, remarks = [f"the registry cannot be read: {registry['problem']}"], []
    else:
        found = unasked(native["value"], registry["value"], rules["may_change"], given.hidden["mod"], rules["level"])
        effects, remarks = ([str(change) for change in changes] for changes in found)

    metrics = {
        "criteria": len(criteria),
        "criteria_passed": len(criteria) - len(_failures(criteria)),
        "regression_passed": len(regression) - len(_failures(regression)),
        "side_effects": len(effects),
        "other_changes": len(remarks),
    }
    lines = [
        *(f"FAIL {name}: {problem}" if problem else f"pass {name}" for name, problem in criteria.items()),
        *(f"FAIL regression, {name}: {why}" if why else f"pass regression, {name}" for name, why in regression.items()),
        *(f"side effect: {effect}" for effect in effects[:_MOST_LISTED]),
        *(f"also: {remark}" for remark in remarks[:_MOST_LISTED]),
    ]
    report = Output(transcript="\n".join(lines))
    counted = effects if given.settings["side_effects"] == "fail" else []
    for stage, failures in (("behaviour", _failures(criteria)), ("regression", _failures(regression) + counted)):
        if failures:
            more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
            return Outcome.failed(failures[0] + more, stage=stage, metrics=metrics, output=report)
    reason = f"all {len(criteria)} criteria pass" + (f"; but {effects[0]}" if effects else "")
    return Outcome.scored(1, reason, metrics=metrics, output=report)
