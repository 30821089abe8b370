"""The cheap step: the gate G, and the weighted geometric mean of the dimensions, from stored evidence."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from environments.simulink import formulas, signals
from orchestrator import Inputs, Outcome, Output

Values = Mapping[str, Mapping[str, Any]]
_STATISTICS: dict[str, Callable[[signals.Signal], Any]] = {
    "mean": np.mean,
    "rms": lambda x: np.sqrt(np.mean(x**2)),
    "min": np.min,
    "max": np.max,
    "max_abs": lambda x: np.max(np.abs(x)),
    "range": np.ptp,
    "final": lambda x: x[-1],
}


def _measured(measure: Mapping[str, Any], scenario: str, values: Values) -> float:
    """The value of a measure in one scenario."""
    chosen = signals.within(measure["window"], values[scenario]["t"])
    t, x = values[scenario]["t"][chosen], formulas.evaluate(measure["of"], scenario, values)[chosen]
    if measure["statistic"] != "settling":
        with np.errstate(all="ignore"):
            return float(_STATISTICS[measure["statistic"]](x))
    outside = np.flatnonzero(~(np.abs(x) <= measure["band"]))
    if not len(outside):
        return 0
    return math.inf if outside[-1] == len(t) - 1 else float(t[outside[-1] + 1] - t[0])


def utility(value: float, good: float, bad: float) -> float:
    """A measured value's worth: 1 at `good` or beyond, 0 at `bad` or beyond, and linear between.

    A value that is not finite is worth 0.
    """
    return min(max((value - bad) / (good - bad), 0), 1) if math.isfinite(value) else 0


def _gate_failure(rules: Mapping[str, Any], runs: Values, evidence: Values, values: Values) -> str | None:
    """Why the model fails the gate G, or None if it passes."""

    def same(scenario: str, name: str) -> bool:
        t, base = values[scenario]["t"], values["nominal"]
        return bool(np.allclose(values[scenario][name], np.interp(t, base["t"], base[name]), rtol=1e-9, atol=0))

    changed = [
        name for name, run in runs.items() if any(run[p] != runs["nominal"][p] for p in ("inputs", "parameters"))
    ]
    if changed and all(same(scenario, name) for scenario in changed for name in evidence[scenario]):
        return "its outputs are the same in every scenario"
    for name, check in rules["gate"].items():
        low = -math.inf if check["min"] is None else check["min"]
        high = math.inf if check["max"] is None else check["max"]
        for scenario in check["scenarios"]:
            value = _measured(check, scenario, values)
            if not low <= value <= high:
                return f"{name}, in {scenario}: {value:.4g} is not within {low:g} and {high:g}"
    return None


def _dimension(by_scenario: Mapping[str, list[tuple[float, float]]], *, worst: bool) -> float:
    """A dimension's score: the mean of its scenarios' scores, or the lowest of them if `worst`.

    A scenario's score is the weighted mean of its (utility, weight) pairs.
    """
    means = [fmean(*zip(*weighted, strict=True)) for weighted in by_scenario.values()]
    return min(means) if worst else fmean(means)


def score(given: Inputs) -> Outcome:
    rules, runs = given.hidden["scoring"], given.hidden["scenarios"]["runs"]
    evidence = json.loads(given.outputs["simulate"].files["evidence.json"].read_bytes())
    values = {}
    for scenario, run in runs.items():
        t = signals.times(run)
        inputs = {name: signals.sampled(shape, t) for name, shape in run["inputs"].items()}
        outputs = {name: np.array(samples) for name, samples in evidence[scenario].items()}
        values[scenario] = {"t": t, "pi": math.pi, **run["parameters"], **inputs, **outputs}
    if failure := _gate_failure(rules, runs, evidence, values):
        return Outcome.failed(failure, stage="G")

    utilities: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    lines = []
    for name, metric in rules["metrics"].items():
        for scenario in metric["scenarios"]:
            value = _measured(metric, scenario, values)
            worth = utility(value, metric["good"], metric["bad"])
            utilities[metric["dimension"]][scenario].append((worth, metric["weight"]))
            lines.append(f"{metric['dimension']}  {name}, in {scenario}: {value:.4g}, worth {worth:.2f}")
    weights = rules["weights"]
    dimensions = {
        name: _dimension(utilities[name], worst=name in rules["worst"]) for name in "AQMCRD" if name in weights
    }
    total = math.prod(value ** (weights[name] / sum(weights.values())) for name, value in dimensions.items())
    reason = ", ".join(f"{name} {100 * value:.0f}" for name, value in dimensions.items())
    return Outcome.scored(min(total, 1), reason, metrics=dimensions, output=Output(transcript="\n".join(lines)))
