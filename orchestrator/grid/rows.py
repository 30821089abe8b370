"""The trial table: one row for each trial, worked out from its steps' records."""

import functools
import json
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from orchestrator import keys
from orchestrator.api import AGENT
from orchestrator.grid.trials import StepState, Trial
from orchestrator.models.prices import Price
from orchestrator.store.records import LOST, Result
from orchestrator.store.steps import Store

SCHEMA = pa.schema(
    [
        ("environment", pa.string()),
        ("task", pa.string()),
        ("agent", pa.string()),
        ("repeat", pa.int64()),
        ("status", pa.string()),
        ("score", pa.float64()),
        ("stage", pa.string()),
        ("reason", pa.string()),
        ("metrics", pa.map_(pa.string(), pa.float64())),
        ("tags", pa.map_(pa.string(), pa.string())),
        ("input_tokens", pa.int64()),
        ("cached_tokens", pa.int64()),
        ("output_tokens", pa.int64()),
        ("cost_usd", pa.float64()),
        ("verifier_cost_usd", pa.float64()),
        ("seconds", pa.float64()),
        ("queued_seconds", pa.float64()),
        ("attempts", pa.int64()),
        ("sandbox", pa.string()),
        ("key", pa.string()),
        ("shared_cost_usd", pa.float64()),
    ]
)


class TrialRow(NamedTuple):
    environment: str
    task: str
    agent: str
    repeat: int
    status: str
    score: float | None
    stage: str | None
    reason: str
    metrics: Sequence[tuple[str, float]]
    tags: Sequence[tuple[str, str]]
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None
    verifier_cost_usd: float | None
    """The part of `cost_usd` that judges took."""
    seconds: float
    queued_seconds: float
    attempts: int
    sandbox: str | None
    key: str
    """Changes exactly when the reply or its verification would."""
    shared_cost_usd: float = 0.0
    """In the table, the cost of its steps that an earlier row's `cost_usd` holds."""

    @property
    def settled(self) -> bool:
        return self.score is not None


@functools.lru_cache(maxsize=1024)
def _metrics(encoded: str) -> dict[str, float]:
    return dict(json.loads(encoded))


def cost_of(trial: Trial, step: str, result: Result) -> float | None:
    """A `price` in the experiment file also corrects what was recorded before it was written."""
    if step == AGENT:
        price = vars(trial.cell.contestant.entry.value).get("price")
    else:
        price = next((node.model.price for node in trial.item.nodes if node.name == step and node.model), None)
    if isinstance(price, Price) and (result.input_tokens or result.output_tokens):
        return price.of(result.input_tokens, result.cached_tokens, result.cache_write_tokens, result.output_tokens)
    return result.cost_usd


def _verdict(stops: Sequence[StepState], store: Store) -> Result:
    missing = ""
    for stop in stops:
        if stop.record is None:
            if errors := store.errors.get(stop.key):
                return errors[-1].result
            missing = missing or stop.name
    return _pending(missing) if missing else stops[-1].record.result  # type: ignore[union-attr]


@functools.cache
def _pending(stage: str) -> Result:
    return Result("pending", stage=stage)


def make_row(trial: Trial, stops: Sequence[StepState], store: Store) -> TrialRow:
    verdict = _verdict(stops, store)
    metrics: dict[str, float] = {}
    input_tokens = cached_tokens = output_tokens = attempts = 0
    seconds = queued_seconds = 0.0
    costs = []
    verifier_costs = []
    for stop in stops:
        records = store.errors.get(stop.key, [])
        if stop.record:
            records = [*records, stop.record]
            if stop.record.result.metrics:
                metrics |= _metrics(stop.record.result.metrics)
        attempts += max(len(records) - 1, 0) if attempts else len(records)
        for record in records:
            result = record.result
            if record.experiment != store.experiment:
                store.borrowed.add(record.key)
            if not stop.node:
                input_tokens += result.input_tokens
                cached_tokens += result.cached_tokens
                output_tokens += result.output_tokens
            if result.status == "error" and LOST in result.metrics:
                metrics[LOST] = metrics.get(LOST, 0) + 1
            attempts += result.retries
            seconds += result.seconds
            queued_seconds += record.queued_seconds
            used_tokens = result.input_tokens or result.output_tokens
            cost = cost_of(trial, stop.name, result) if used_tokens else result.cost_usd
            # A call that failed before using any token does not make the trial's cost unknown.
            if cost is not None or result.status != "error" or used_tokens:
                costs.append(cost)
                if stop.node:
                    verifier_costs.append(cost)
    cell, item = trial.cell, trial.item
    return TrialRow(
        cell.suite.name,
        item.task.id,
        cell.contestant.name,
        trial.repeat,
        verdict.status,
        verdict.score,
        None if verdict.status == "scored" else verdict.stage,
        verdict.reason,
        tuple(metrics.items()),
        item.tags,
        input_tokens,
        cached_tokens,
        output_tokens,
        None if not costs or None in costs else sum(costs),  # type: ignore[arg-type]
        None if None in verifier_costs else sum(verifier_costs),  # type: ignore[arg-type]
        seconds,
        queued_seconds,
        attempts,
        "none" if vars(cell.suite.entry.value).get("sandbox") == "none" else cell.contestant.parts.get("sandbox"),
        keys.step_key(stops[0].key, *item.reads, *[node.digest for node in item.nodes]),
    )


class Charge(NamedTuple):
    """What all the attempts at one step cost."""

    key: str
    usd: float
    is_verifier: bool


def charges_of(row: TrialRow, trial: Trial, stops: Sequence[StepState], store: Store) -> list[Charge]:
    """The trial's steps that cost money. Other trials may share them."""
    if not (row.cost_usd or row.verifier_cost_usd):
        return []
    charges = []
    for stop in stops:
        records = filter(None, [*store.errors.get(stop.key, ()), stop.record])
        if usd := sum(cost_of(trial, stop.name, record.result) or 0 for record in records):
            charges.append(Charge(stop.key, usd, bool(stop.node)))
    return charges


def to_table(rows: Sequence[TrialRow]) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=SCHEMA) if rows else SCHEMA.empty_table()
