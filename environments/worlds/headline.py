"""The tables of the IGMWorld paper.

A trial's tags count its task's `criteria`, `regression` checks and `visuals`, and its metrics count those passed. A mod
that fails a gate has passed none.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from orchestrator import Ratio

if TYPE_CHECKING:
    import pyarrow as pa

STAGES = ("build", "load", "behaviour", "regression")
TABLES = {
    "Success, criteria and builds": "WSR|CPR|BSR|regression|visual|style|identity",
    "WSR and CPR by level": r"(WSR|CPR)_L\d",
    "Builds, regression and visuals by level": r".*_L\d",
    "WSR by level, and by quartile of the number of criteria": r".*_Q\d",
    "Failures by stage": "failed_(?P<heading>.*)",
    "By game": ".*",
}
_POOLED = {
    "CPR": ("criteria_passed", "criteria"),
    "regression": ("regression_passed", "regression"),
    "visual": ("visuals_passed", "visuals"),
    "style": ("style_passed", "visuals"),
    "identity": ("identity_passed", "visuals"),
}
_BY_GROUP = ("WSR", "CPR", "BSR", "regression", "visual")
Shares = Mapping[str, tuple[float, float]]
"""By figure, what one trial adds to its numerator and to its denominator."""


def _contributions(trial: Mapping[str, Any]) -> Shares:
    # An agent that fails by itself, as by running out of time, has delivered nothing that builds.
    stage = "" if trial["status"] == "scored" else trial["stage"] if trial["stage"] in STAGES else "build"
    pooled = {
        name: (trial["metrics"].get(passed, 0), float(trial["tags"].get(total, 0)))
        for name, (passed, total) in _POOLED.items()
    }
    gates = {"WSR": (trial["score"], 1), "CPR": pooled["CPR"], "BSR": (stage not in STAGES[:2], 1)}
    return gates | pooled | {f"failed_{name}": (stage == name, 1) for name in STAGES}


def paper_tables(trials: "pa.Table") -> dict[str, Ratio]:
    """The paper's figures, by name.

    Repeats are averaged first. CPR and the regression and visual rates are pooled over checks, not over tasks.
    """
    rows = trials.select(["task", "status", "stage", "score", "metrics", "tags"]).to_pylist(maps_as_pydicts="strict")
    edges = np.quantile(list({row["task"]: int(row["tags"]["criteria"]) for row in rows}.values()), [0.25, 0.5, 0.75])
    groups: dict[tuple[int, str], dict[str, Ratio]] = defaultdict(lambda: defaultdict(Ratio))
    for row in rows:
        shares, tags = _contributions(row), row["tags"]
        quartile = np.searchsorted(edges, int(tags["criteria"])) + 1
        names = {"": list(shares), f"_{tags['level']}": _BY_GROUP, f"_{tags['game']}": _BY_GROUP}
        for order, (suffix, figures) in enumerate([*names.items(), (f"_{tags['level']}_Q{quartile}", ["WSR"])]):
            for name in figures:
                groups[order, suffix][name].add(row["task"], *shares[name])
    return {name + suffix: ratio for (_, suffix), group in sorted(groups.items()) for name, ratio in group.items()}
