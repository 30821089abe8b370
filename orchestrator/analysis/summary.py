"""The leaderboard's figures. The terminal, `--json` and MLflow all show these."""

import math
from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orchestrator import keys, plugins
from orchestrator.analysis.scores import score_of
from orchestrator.experiment import Entry
from orchestrator.grid import Cell
from orchestrator.redaction import Redactor

STATUSES = ("scored", "failed", "error", "pending")


def _settings(entry: Entry[Any]) -> Any:
    return Redactor().json({"kind": entry.kind, **keys.settings_of(entry.value, set(), str)})


def _headline(cell: Cell, trials: pa.Table) -> dict[str, Any]:
    settled = trials.filter(pc.is_valid(trials["score"]))
    try:
        figures = cell.suite.entry.value.headline(settled) if len(settled) else {}
        return {"headline": {str(name): float(value) for name, value in figures.items() if math.isfinite(value)}}
    except Exception as error:
        return {"headline": {}, "headline_error": plugins.describe(error)}


def summarise(cell: Cell, table: pa.Table) -> dict[str, Any]:
    trials = table.slice(cell.first, cell.count)
    statuses = Counter(trials["status"].to_pylist())
    ran = trials.filter(pc.or_(pc.is_valid(trials["score"]), pc.greater(trials["output_tokens"], 0)))
    return {
        "environment": cell.suite.name,
        "agent": cell.contestant.name,
        **vars(score_of(trials["score"].to_numpy().reshape(len(cell.suite.items), -1))),
        "trials": cell.count,
        **{status: statuses[status] for status in STATUSES},
        "skipped_items": len(cell.suite.skipped),
        "cost_usd": None if ran["cost_usd"].null_count else pc.sum(trials["cost_usd"]).as_py(),
        "verifier_cost_usd": pc.sum(trials["verifier_cost_usd"], skip_nulls=False).as_py(),
        **{name: pc.sum(trials[name]).as_py() for name in ("input_tokens", "cached_tokens", "output_tokens")},
        "seconds_per_trial": pc.mean(ran["seconds"]).as_py(),
        **_headline(cell, trials),
        "settings": {"agent": _settings(cell.contestant.entry), "environment": _settings(cell.suite.entry)},
    }
