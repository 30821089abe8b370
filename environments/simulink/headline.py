"""The tables of the SimuVerity paper.

A trial that failed has the gate as its stage. One that passed has its dimensions as metrics, from 0 to 1. The tag
`dimensions` lists those that apply to its task, or is empty if only its scorer says; `domain` names its domain.
"""

from collections import defaultdict
from typing import TYPE_CHECKING

from orchestrator import Ratio

if TYPE_CHECKING:
    import pyarrow as pa

GATES = ("delivered", "executable", "G")
DIMENSIONS = "AQMCRD"
TABLES = {
    "Gates, and dimensions end to end": "|".join([*GATES, *DIMENSIONS]),
    "Dimensions of the models that passed G": "(?P<heading>.*)_after_G",
    "Score by domain": "domain_(?P<heading>.*)",
}


def paper_tables(trials: "pa.Table") -> dict[str, Ratio]:
    """The paper's figures, by name.

    Repeats are averaged first. End to end, a trial that failed a gate has 0 in each dimension that applies.
    """
    figures: dict[str, Ratio] = defaultdict(Ratio)
    rows = trials.select(["task", "status", "stage", "score", "metrics", "tags"]).to_pylist(maps_as_pydicts="strict")
    reported: dict[str, set[str]] = defaultdict(set)
    for trial in rows:
        reported[trial["task"]] |= trial["metrics"].keys() & set(DIMENSIONS)
    for trial in rows:
        passed_all = trial["status"] == "scored"
        failed_at = GATES.index(trial["stage"]) if trial["stage"] in GATES else 0
        gates_passed = len(GATES) if passed_all else failed_at
        found = {gate: float(gates_passed > index) for index, gate in enumerate(GATES)}
        for name in trial["tags"].get("dimensions") or reported[trial["task"]]:
            found[name] = trial["metrics"].get(name, 0) if passed_all else 0
            if passed_all:
                found[f"{name}_after_G"] = found[name]
        found[f"domain_{trial['tags'].get('domain', 'other')}"] = trial["score"]
        for name, value in found.items():
            figures[name].add(trial["task"], value)
    order = dict.fromkeys([*GATES, *DIMENSIONS, *(f"{name}_after_G" for name in DIMENSIONS), *sorted(figures)])
    return {name: figures[name] for name in order if name in figures}
