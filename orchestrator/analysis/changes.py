"""What differs between two sets of an experiment's results."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.results import Results
from orchestrator.analysis.scores import ROUNDING

_PLACE = ["environment", "agent", "task", "repeat"]
_VERDICT = ["status", "score", "stage", "reason"]


def _joined(before: pa.Table, after: pa.Table) -> pa.Table:
    old = before.select(_PLACE + _VERDICT).rename_columns({name: f"old_{name}" for name in _VERDICT})
    new = after.select(_PLACE + _VERDICT).append_column("row", pa.array(np.arange(len(after))))
    return new.join(old, _PLACE, join_type="inner")


def _flipped(joined: pa.Table) -> list[dict[str, Any]]:
    """A failure that moved to another stage counts, since it moves the gate rates."""
    moved = pc.abs(pc.field("score") - pc.field("old_score")) > ROUNDING
    restaged = (pc.field("status") == "failed") & (pc.field("stage") != pc.field("old_stage"))
    changed = joined.filter((pc.field("status") != pc.field("old_status")) | moved | restaged)
    return [
        {name: row[name] for name in _PLACE}
        | {"before": {name: row[f"old_{name}"] for name in _VERDICT}, "after": {name: row[name] for name in _VERDICT}}
        for row in changed.sort_by("row").to_pylist()
    ]


def _differ(old: float | None, new: float | None) -> bool:
    return old != new if old is None or new is None else abs(new - old) > ROUNDING


def _agents(before: Results, after: Results, flipped: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    moves: dict[tuple[str, str], list[float]] = {place: [] for place in after.cells | before.cells}
    for trial in flipped:
        old, new = trial["before"]["score"], trial["after"]["score"]
        moves[trial["environment"], trial["agent"]].append(0 if None in (old, new) else new - old)
    for place, moved in moves.items():
        cells = before.cells.get(place), after.cells.get(place)
        old, new = (
            cell and {name: cell.get(name) for name in ("score", "ci_low", "ci_high", "rank", "tier", "coverage")}
            for cell in cells
        )
        was, now = ((cell or {}).get("headline", {}) for cell in cells)
        figures = [name for name in now if name in was and _differ(was[name], now[name])]
        yield {
            "environment": place[0],
            "agent": place[1],
            "before": old,
            "after": new,
            "changed": len(moved),
            "rose": sum(move > 0 for move in moved),
            "fell": sum(move < 0 for move in moved),
            "headline": {name: {"before": was[name], "after": now[name]} for name in figures},
        }


def _conclusions(before: Results, after: Results) -> Iterator[dict[str, Any]]:
    """Only of the pairs that both have."""
    for environment, new in after.rankings.items():
        if (old := before.rankings.get(environment)) is None:
            continue
        both = set(old.agents) & set(new.agents)
        held, hold = ({pair: 0 for pair in side.conclusions() if both.issuperset(pair)} for side in (old, new))
        changes = {pair: "reversed" if pair[::-1] in hold else "lost" for pair in held if pair not in hold}
        changes |= {pair: "new" for pair in hold if pair not in held and pair[::-1] not in held}
        for (better, worse), change in changes.items():
            tests = {"before": old.compare(better, worse), "after": new.compare(better, worse)}
            yield {"environment": environment, "better": better, "worse": worse, "change": change, **tests}


def diff(before: Results, after: Results) -> dict[str, Any]:
    joined = _joined(before.table, after.table)
    flipped = _flipped(joined)
    return {
        "experiment": after.summary["experiment"],
        "revisions": [before.number, after.number],
        "trials_added": len(after.table) - len(joined),
        "trials_removed": len(before.table) - len(joined),
        "agents": list(_agents(before, after, flipped)),
        "conclusions": list(_conclusions(before, after)),
        "changes": flipped,
    }
