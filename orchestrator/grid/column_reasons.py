"""Sorts many trials that lack one step by why they lack it, so that `History` explains only one of each sort."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator import keys
from orchestrator.grid.column_walk import ColumnWalk, StepColumns
from orchestrator.grid.rerun_reasons import History
from orchestrator.grid.revision_plans import PastRevision
from orchestrator.grid.steps import ResolvedStep
from orchestrator.grid.tasks import ResolvedEnvironment
from orchestrator.store.index import Numbers
from orchestrator.store.record_tables import Mask, as_mask
from orchestrator.store.steps import Store

UNSORTED = -1
"""The sort of a trial that has to be explained by itself, as when its step replaces one that may have been paid for."""


class Sorts(NamedTuple):
    labels: Numbers
    """For each of the walk's trials, a number that is the same for those with the same reason; or `UNSORTED`."""
    longest_seconds: float = 0
    """The time of the slowest step that is replaced."""


class ReasonSorter:
    """Compares trials with the experiment's earlier revisions by the column."""

    def __init__(self, history: History, store: Store) -> None:
        self._pasts = history.pasts
        self._store = store
        self._past_rows: dict[tuple[PastRevision, str], pa.Array] = {}
        self._past_steps = functools.cache(_steps_named)

    def sort(self, walk: ColumnWalk, column: StepColumns, where: Mask) -> Sorts:
        """Sorts the regular trials `where`, for which `column` is the first missing step."""
        return self._sort_checks(walk, column.step, where) if column.step else self._sort_replies(walk, where)

    def _rows_in(self, past: PastRevision, walk: ColumnWalk) -> pa.Array:
        """For each trial, the row of its task in that revision's table, or null."""
        environment = walk.cell.environment
        if (past, environment.name) not in self._past_rows:
            self._past_rows[past, environment.name] = _rows_of_tasks(past, environment)
        return self._past_rows[past, environment.name].take(walk.positions)

    def _are_stored(self, step_keys: list[str]) -> Mask:
        return self._store.are_irregular(step_keys) | as_mask(self._store.done.table(step_keys)["key"].is_valid())

    def _sort_replies(self, walk: ColumnWalk, where: Mask) -> Sorts:
        labels = np.zeros(len(walk), np.int64)
        if self._pasts:
            is_new_task = as_mask(self._rows_in(self._pasts[0], walk).is_null())
            labels += 2 * is_new_task + (walk.repeats >= self._pasts[0].plan["repeats"])
        for past in self._pasts if not walk.cell.replies else ():
            if (agent := past.plan["agents"].get(walk.cell.agent.name)) and past.table:
                candidates = where & (walk.repeats < past.plan["repeats"])
                labels[self._may_have_had_replies(past, agent["digest"], walk, candidates)] = UNSORTED
        return Sorts(labels)

    def _may_have_had_replies(self, past: PastRevision, agent: str, walk: ColumnWalk, where: Mask) -> Mask:
        assert past.table
        rows = self._rows_in(past, walk)
        old_public, is_known = past.table["public"].take(rows), as_mask(rows.is_valid())
        found = np.zeros(len(walk), np.bool_)
        if (is_new := where & ~is_known).any():
            contents = walk.cell.environment.tasks.content_digests(walk.positions[is_new].tolist())
            found[is_new] = as_mask(pc.is_in(pa.array(contents), past.table["content"]))
        if "modes" in past.table.column_names:
            found |= where & as_mask(pc.not_equal(past.table["modes"].take(rows), ""))
        is_changed = as_mask(pc.not_equal(old_public, walk.tasks["public"])) | (agent != walk.cell.agent.digest)
        if (asked := where & is_known & is_changed).any():
            publics, repeats = old_public.filter(asked).to_pylist(), walk.repeats[asked].tolist()
            found[asked] |= self._are_stored(keys.reply_keys(agent, publics, repeats))
        return found

    def _sort_checks(self, walk: ColumnWalk, step: ResolvedStep, where: Mask) -> Sorts:
        if self._store.has_paid_checks or step.model:
            return Sorts(np.full(len(walk), UNSORTED))
        labels, longest, left = np.zeros(len(walk), np.int64), 0.0, where.copy()
        reads = walk.reads([each.name for each in walk.verifier].index(step.name))
        for past in self._pasts:
            if not (left.any() and past.table):
                continue
            old = self._past_steps(past, step.name).take(self._rows_in(past, walk))
            asked = left & as_mask(old["digests"].is_valid())
            old_keys = walk.step_keys(step, iter(old["digests"].filter(asked).to_pylist()), old["reads"], asked)
            records = self._store.done.table(old_keys)
            found, irregular = as_mask(records["key"].is_valid()), self._store.are_irregular(old_keys)
            digests = np.asarray(old["digests"].combine_chunks().dictionary_encode().indices.fill_null(0))
            change = 2 * digests + as_mask(pc.not_equal(old["reads"], reads))
            labels[found] = max(labels.max(), 0) + 1 + change[found]
            labels[irregular] = UNSORTED
            longest = max(longest, pc.max(records["seconds"]).as_py() or 0)
            left &= ~(found | irregular)
        return Sorts(labels, longest)


def _rows_of_tasks(past: PastRevision, environment: ResolvedEnvironment) -> pa.Array:
    """For each of an environment's tasks, the row of the task with its id in that revision's table, or null."""
    if not past.table:
        return pa.nulls(len(environment.tasks), pa.int64())
    rows = pc.indices_nonzero(pc.equal(past.table["environment"], environment.name))
    return rows.take(pc.index_in(environment.tasks.columns["id"], past.table["task"].take(rows)))


def _steps_named(past: PastRevision, name: str) -> pa.Table:
    """For each row of a revision's tasks, the `digests` and `reads` of the step with that name, or nulls."""
    assert past.table
    steps = past.table["steps"].combine_chunks()
    is_it = as_mask(pc.equal(steps.flatten(), name))
    places = np.full(len(steps), -1)
    places[np.asarray(steps.value_parent_indices())[is_it]] = np.flatnonzero(is_it)
    chosen = pa.array(places, mask=places < 0)
    return pa.table({each: past.table[each].combine_chunks().flatten().take(chosen) for each in ("digests", "reads")})
