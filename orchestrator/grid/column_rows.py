"""Works out the rows of many regular trials at once. `rows.make_row` does the same for one trial of any kind."""

import itertools
import json
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator import keys
from orchestrator.grid.column_walk import ColumnWalk, StepColumns, ascii_slice
from orchestrator.grid.rows import SCHEMA, sandbox_of
from orchestrator.grid.table import CHARGES, Rows
from orchestrator.store.lookup import KEY_DIGITS
from orchestrator.store.record_tables import Mask, as_mask
from orchestrator.store.records import TOKEN_COUNTS, UNMETERED, share_paid
from orchestrator.store.steps import Store

Floats = npt.NDArray[np.float64]


def _numbers(column: StepColumns, name: str) -> npt.NDArray[Any]:
    return np.asarray(column.records[name].fill_null(0))


def costs_of(walk: ColumnWalk, column: StepColumns) -> Floats:
    """`rows.cost_of` for each of a step's records. NaN is an unknown cost, or no record."""
    records = column.records
    costs = np.array(records["cost_usd"].to_numpy(), np.float64)
    price = (column.step.model and column.step.model.price) if column.step else walk.cell.agent.profile.price
    if price:
        rows = np.flatnonzero(_numbers(column, "input_tokens") | _numbers(column, "output_tokens"))
        values = (records[name].take(rows).to_pylist() for name in ("metrics", *TOKEN_COUNTS))
        for row, metrics, *tokens in zip(rows.tolist(), *values, strict=True):
            if not (UNMETERED in metrics and UNMETERED in json.loads(metrics)):
                costs[row] = price.of(*tokens) * share_paid(metrics)
    return costs


def _verdicts(walk: ColumnWalk) -> dict[str, pa.Array]:
    """The columns `status`, `score`, `stage` and `reason`: pending at the first missing step, or the last step's."""
    verdict = {name: walk.reply.records[name] for name in ("status", "score", "stage", "reason")}
    for column in list(walk.steps.values())[1:]:
        if column.stored.any():
            verdict = {name: pc.if_else(column.stored, column.records[name], old) for name, old in verdict.items()}
    for column in reversed(walk.steps.values()):
        if (missing := column.missing).any():
            pending = {"status": "pending", "score": None, "stage": column.name, "reason": ""}
            verdict = {name: pc.if_else(missing, pending[name], old) for name, old in verdict.items()}
    return verdict | {"stage": pc.if_else(pc.equal(verdict["status"], "scored"), None, verdict["stage"])}


def _metrics(walk: ColumnWalk) -> pa.Array:
    """The metrics of each trial's steps together. Trials mostly have the same, so each distinct text is read once."""
    texts = [column.records["metrics"].fill_null("") for column in walk.steps.values()]
    encoded = pc.binary_join_element_wise(*texts, "\n").combine_chunks().dictionary_encode()
    merged = [
        {name: value for text in joined.split("\n") if text for name, value in json.loads(text).items()}
        for joined in encoded.dictionary.to_pylist()
    ]
    return pa.array(merged, SCHEMA.field("metrics").type).take(encoded.indices)


def _step_links(walk: ColumnWalk) -> pa.Array:
    """`step_links.encode` for each trial."""
    links: list[pa.Array] = []
    for column in walk.steps.values():
        times = column.records["finished"].combine_chunks().dictionary_encode()
        written = pa.array(map(repr, times.dictionary.to_pylist()), pa.string()).take(times.indices).fill_null("0")
        starts = ascii_slice(pa.array(column.keys, pa.string()), 0, KEY_DIGITS)
        link = pc.binary_join_element_wise(f" {column.name}" if links else column.name, starts, written, " ")
        links.append(pc.if_else(column.reached, link, ""))
    return pc.binary_join_element_wise(*links, "")


def _charges(walk: ColumnWalk, costs: list[Floats], where: Mask) -> pa.Table:
    """`rows.charges_of` for those trials."""
    tables = [CHARGES.empty_table()]
    for column, usd in zip(walk.steps.values(), costs, strict=True):
        if (paid := where & (usd > 0)).any():
            of_verifier = np.full(np.count_nonzero(paid), bool(column.step))
            columns = [walk.numbers[paid], column.records["key"].filter(paid), usd[paid], of_verifier]
            tables.append(pa.table(columns, schema=CHARGES))
    return pa.concat_tables(tables)


def make_rows(walk: ColumnWalk, where: Mask, store: Store) -> Rows:
    """The rows of the trials `where`, all of which must be regular."""
    cell, columns, count = walk.cell, list(walk.steps.values()), len(walk)
    for column in columns:
        if (borrowed := where & as_mask(pc.not_equal(column.records["experiment"], store.experiment))).any():
            store.borrowed.update(column.records["key"].filter(borrowed).to_pylist())
    costs = [np.where(column.stored, costs_of(walk, column), 0) for column in columns]
    total = np.where(walk.reply.stored, np.sum(costs, axis=0), np.nan)
    of_verifier = np.sum(costs[1:], axis=0)
    digests = " ".join(step.digest for step in walk.verifier)
    reads = walk.tasks["reads"].to_pylist()
    values = {
        "environment": pa.repeat(cell.environment.name, count),
        "task": walk.tasks["id"],
        "agent": pa.repeat(cell.agent.name, count),
        "repeat": walk.repeats,
        **_verdicts(walk),
        "metrics": _metrics(walk),
        "tags": walk.tasks["tags"],
        **{name: _numbers(walk.reply, name) for name in ("input_tokens", "cached_tokens", "output_tokens")},
        "cost_usd": pa.array(total, from_pandas=True),
        "verifier_cost_usd": pa.array(of_verifier, from_pandas=True),
        **{name: sum(_numbers(column, name) for column in columns) for name in ("seconds", "queued_seconds")},
        "attempts": walk.reply.stored + sum(_numbers(column, "retries") for column in columns),
        "sandbox": pa.repeat(pa.scalar(sandbox_of(cell), pa.string()), count),
        "key": keys.step_keys(walk.reply.keys, reads, itertools.repeat(digests)),
        "shared_cost_usd": np.zeros(count),
        "steps": _step_links(walk),
    }
    table = pa.table(values, schema=SCHEMA)
    charges = _charges(walk, costs, where & ((total > 0) | (of_verifier > 0)))
    return Rows(walk.numbers[where], table if where.all() else table.filter(where), charges)
