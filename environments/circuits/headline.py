"""The tables of the CircuitSense paper."""

from collections import defaultdict
from typing import TYPE_CHECKING

from orchestrator import Ratio

if TYPE_CHECKING:
    import pyarrow as pa

_AXES = ("level", "task", "subcategory", "format")
TABLES = {
    "Accuracy": "strict|sign_tolerant",
    **{f"Accuracy by {axis}": f"{axis}_(?P<heading>.*)" for axis in _AXES},
    "The same without regard to sign": "sign_tolerant_(?P<heading>.*)",
}


def paper_tables(trials: "pa.Table") -> dict[str, Ratio]:
    """Accuracy, strict and without regard to sign: over all, and for each value of each axis. Repeats average first."""
    figures: dict[tuple[int, str], Ratio] = defaultdict(Ratio)
    for trial in trials.select(["task", "score", "metrics", "tags"]).to_pylist(maps_as_pydicts="strict"):
        # Only formulas and quantities have a sign. For the rest, and for a trial that failed, the score is both.
        strict, tolerant = (trial["metrics"].get(name, trial["score"]) for name in ("strict", "sign_tolerant"))
        found = {(0, "strict"): strict, (1, "sign_tolerant"): tolerant}
        for index, axis in enumerate(_AXES, 1):
            if axis in trial["tags"]:
                name = f"{axis}_{trial['tags'][axis]}"
                found |= {(2 * index, name): strict, (2 * index + 1, f"sign_tolerant_{name}"): tolerant}
        for key, value in found.items():
            figures[key].add(trial["task"], value)
    return {name: figures[order, name] for order, name in sorted(figures)}
