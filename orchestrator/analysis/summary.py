"""The leaderboard's figures. The terminal, `--json`, the report and MLflow all show these."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator import keys
from orchestrator.agents.sandboxed import Sandboxed
from orchestrator.analysis import stopped_replies
from orchestrator.analysis.ranking import Ranking
from orchestrator.analysis.scores import Estimate, pass_rates, ratio_of, task_means
from orchestrator.analysis.stopped_ranking import rankings_of
from orchestrator.api import Agent, Environment, Ratio
from orchestrator.experiment import Variant
from orchestrator.grid.agents import ResolvedAgent
from orchestrator.grid.early_stop import stop_rule
from orchestrator.grid.table import count_statuses
from orchestrator.grid.trials import Cell, Grid
from orchestrator.plugins import loading
from orchestrator.store.records import CACHE_SAVED, LOST, OF_VERIFIER
from orchestrator.text.redaction import Redactor

STATUSES = ("scored", "failed", "error", "pending", "not_needed")


def _settings(variant: Variant[Any]) -> Any:
    """An agent's or environment's settings as JSON, with secrets redacted."""
    return Redactor().json({"kind": variant.kind, **keys.settings_of(variant.value, set(), str)})


def _agent_settings(agent: ResolvedAgent) -> Any:
    """An agent's settings, without those of a sandbox and a tool loop if it only makes one call."""
    unused = {"max_turns", *Sandboxed.model_fields} - {*Agent.model_fields} if agent.profile.makes_one_call else set()
    return {name: value for name, value in _settings(agent.variant).items() if name not in unused}


def _values_and_intervals(group: str, estimates: Iterable[tuple[str, Estimate | None]]) -> dict[str, Any]:
    """The finite estimates as two entries of a summary: the values in `group`, the intervals in `GROUP_intervals`."""
    found = {str(name): each for name, each in estimates if each and math.isfinite(each.value)}
    return {
        group: {name: each.value for name, each in found.items()},
        f"{group}_intervals": {name: list(each[1:]) for name, each in found.items() if each.ci_low is not None},
    }


def headline_of(environment: Environment, trials: pa.Table) -> dict[str, Any]:
    """The summary's entries `headline` and `headline_intervals`: the environment's own figures for these trials.

    Only trials with a score count. If the environment's `headline` raises, both are empty and `headline_error` is
    added.
    """
    if type(environment).headline is Environment.headline:
        return _values_and_intervals("headline", [])
    with_score = trials.filter(pc.is_valid(trials["score"])) if trials["score"].null_count else trials
    try:
        figures = environment.headline(with_score) if len(with_score) else {}
        estimates = [
            (name, ratio_of(figure) if isinstance(figure, Ratio) else Estimate(float(figure), None, None))
            for name, figure in figures.items()
        ]
    except Exception as error:
        return _values_and_intervals("headline", []) | {"headline_error": loading.describe(error)}
    return _values_and_intervals("headline", estimates)


def _funnel(gates: Sequence[str], trials: pa.Table, tasks: int) -> dict[str, float]:
    """By gate, the share of the trials with a score that got past it, averaged over tasks.

    `trials` are one cell's, in the grid's order, and `tasks` is their number of tasks. A failure at a stage that is no
    gate counts against the first.
    """
    scores = trials["score"].to_numpy()
    failed_at = pc.index_in(trials["stage"], pa.array(gates, pa.string())).fill_null(0).to_numpy()
    reached = np.where(pc.equal(trials["status"], "scored").to_numpy(), len(gates), failed_at)
    shares = {}
    for index, gate in enumerate(gates):
        by_task = task_means(np.where(np.isnan(scores), np.nan, reached > index).reshape(tasks, -1))
        if not np.isnan(by_task).all():
            shares[gate] = float(np.nanmean(by_task))
    return shares


def _total(trials: pa.Table, metric: str) -> float:
    return pc.sum(pc.map_lookup(trials["metrics"], metric, "last")).as_py() or 0


def _cell_figures(cell: Cell, trials: pa.Table, ranking: Ranking) -> dict[str, Any]:
    """The summary's entry for one agent in one environment, from that cell's `trials`."""
    agent, environment = cell.agent.name, cell.environment.definition
    statuses = count_statuses(trials)
    has_run = pc.or_(pc.is_valid(trials["score"]), pc.greater(trials["output_tokens"], 0))
    ran = trials.select(["cost_usd", "seconds"]).filter(has_run)
    leader = ranking.ranked[0] if agent in ranking.ranked[1:] else None
    figures = {
        "environment": cell.environment.name,
        "agent": agent,
        **vars(ranking.score(agent)),
        **ranking.stop_of(agent),
        "may_stop": ranking.may_stop,
        "rank": ranking.rank(agent),
        "tier": ranking.tiers.get(agent),
        "vs_leader": leader and {"agent": leader, **ranking.compare(agent, leader)},
        "detectable_difference": ranking.detectable_difference,
        "trials": cell.count,
        **{status: statuses[status] for status in STATUSES},
        **stopped_replies.counts(trials),
        "skipped_items": len(cell.environment.skipped),
        "cost_usd": None if ran["cost_usd"].null_count else pc.sum(trials["cost_usd"]).as_py(),
        "verifier_cost_usd": pc.sum(trials["verifier_cost_usd"], skip_nulls=False).as_py(),
        "shared_cost_usd": pc.sum(trials["shared_cost_usd"]).as_py(),
        "cache_saved_usd": _total(trials, CACHE_SAVED) + _total(trials, OF_VERIFIER + CACHE_SAVED),
        "lost_attempts": int(_total(trials, LOST)),
        **{name: pc.sum(trials[name]).as_py() for name in ("input_tokens", "cached_tokens", "output_tokens")},
        "seconds_per_trial": pc.mean(ran["seconds"]).as_py(),
        "funnel": _funnel(environment.gates or ["gradable"], trials, len(cell.environment.tasks)),
        **_values_and_intervals("repeated", pass_rates(ranking.scores_of(agent))),
        **headline_of(environment, trials),
        "settings": {"agent": _agent_settings(cell.agent), "environment": _settings(cell.environment.variant)},
    }
    # These intervals are for a fixed number of tasks.
    return figures | {"repeated_intervals": {}, "headline_intervals": {}} if ranking.may_stop else figures


def describe_environments(grid: Grid) -> dict[str, dict[str, Any]]:
    """The summary's entry for each environment: what a report needs in order to work out and lay out its figures."""
    return {
        each.name: {"kind": each.variant.kind, "tables": dict(each.definition.tables), "stop": stop_rule(grid, each)}
        for each in grid.environments
    }


def summarise(grid: Grid, table: pa.Table) -> list[dict[str, Any]]:
    """The figures of each of the grid's cells."""
    ranking = rankings_of(table, describe_environments(grid))
    return [
        _cell_figures(cell, table.slice(cell.first, cell.count), ranking[cell.environment.name]) for cell in grid.cells
    ]
