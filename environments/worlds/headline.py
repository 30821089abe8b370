"""The tables of the IGMWorld paper.

A trial's tags count its task's `criteria`, `regression` checks and `visuals`, and its metrics count those passed. A mod
that fails a gate has passed none.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

STAGES = ("build", "load", "behaviour", "regression")
_POOLED = {
    "CPR": ("criteria_passed", "criteria"),
    "regression": ("regression_passed", "regression"),
    "visual": ("visuals_passed", "visuals"),
    "style": ("style_passed", "visuals"),
    "identity": ("identity_passed", "visuals"),
}
_BY_GROUP = ("WSR", "CPR", "BSR", "regression", "visual")
Shares = Mapping[str, tuple[float, float]]
"""By figure, what one task adds to its numerator and to its denominator."""


def _shares(trial: Mapping[str, Any]) -> Shares:
    # An agent that fails by itself, as by running out of time, has delivered nothing that builds.
    stage = "" if trial["status"] == "scored" else trial["stage"] if trial["stage"] in STAGES else "build"
    pooled = {
        name: (trial["metrics"].get(passed, 0), float(trial["tags"].get(total, 0)))
        for name, (passed, total) in _POOLED.items()
    }
    gates = {"WSR": (trial["score"], 1), "CPR": pooled["CPR"], "BSR": (stage not in STAGES[:2], 1)}
    return gates | pooled | {f"failed_{name}": (stage == name, 1) for name in STAGES}


def _figures(tasks: Sequence[Shares], names: Sequence[str], suffix: str = "") -> dict[str, float]:
    sums = {name: np.sum([task[name] for task in tasks], axis=0) for name in names}
    return {name + suffix: float(passed / total) for name, (passed, total) in sums.items() if total}


def paper_tables(trials: "pa.Table") -> dict[str, float]:
    """Repeats are averaged first. CPR and the regression and visual rates are pooled over checks, not over tasks."""
    repeats: dict[str, list[Shares]] = defaultdict(list)
    tags = {}
    columns = trials.select(["task", "status", "stage", "score", "metrics", "tags"])
    for trial in columns.to_pylist(maps_as_pydicts="strict"):
        repeats[trial["task"]].append(_shares(trial))
        tags[trial["task"]] = trial["tags"]
    tasks = {
        task: {name: (fmean(each[name][0] for each in found), total) for name, (_, total) in found[0].items()}
        for task, found in repeats.items()
    }
    figures = _figures(list(tasks.values()), list(next(iter(tasks.values()))))
    for tag in ("level", "game"):
        for value in sorted({each[tag] for each in tags.values()}):
            figures |= _figures([tasks[task] for task in tasks if tags[task][tag] == value], _BY_GROUP, f"_{value}")
    counts = {task: int(tags[task]["criteria"]) for task in tasks}
    edges = np.quantile(list(counts.values()), [0.25, 0.5, 0.75])
    cells: dict[str, list[Shares]] = defaultdict(list)
    for task, count in counts.items():
        cells[f"_{tags[task]['level']}_Q{np.searchsorted(edges, count) + 1}"].append(tasks[task])
    for suffix in sorted(cells):
        figures |= _figures(cells[suffix], ["WSR"], suffix)
    return figures
