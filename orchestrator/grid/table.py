"""Every trial's current row, held as Arrow: a million of them as Python objects would take gigabytes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.api import AGENT
from orchestrator.grid.rows import SCHEMA, Charge, TrialRow, to_table
from orchestrator.store.index import Numbers
from orchestrator.store.record_tables import as_mask

AWAITING_REPLY, AWAITING_SCORE, SETTLED, NOT_NEEDED = range(4)
"""How far a trial has got: no reply yet, a reply that is still to be verified, a score, or spared by `stop`."""
CHARGES = pa.schema([("trial", pa.int64()), ("key", pa.string()), ("usd", pa.float64()), ("is_verifier", pa.bool_())])
"""A trial's number, and then the fields of `Charge`."""
_MOST_OBJECTS = 2048
_PAGE = 32_768
_ROUNDING = 1e-12


class Rows(NamedTuple):
    """The rows of some trials, with the trials' numbers and what their steps cost."""

    numbers: Numbers
    table: pa.Table
    charges: pa.Table = CHARGES.empty_table()


def _latest(parts: Sequence[Rows]) -> Rows:
    """Each trial's last row among the parts, in the grid's order."""
    numbers = np.concatenate([part.numbers for part in parts])
    distinct, from_end = np.unique(numbers[::-1], return_index=True)
    return Rows(distinct, pa.concat_tables(part.table for part in parts).take(len(numbers) - 1 - from_end))


def _sharing_columns(table: pa.Table, other: pa.Table) -> pa.Table:
    """The table, with the `other` one's columns in place of equal ones. Many have the same value in every row."""
    pairs = zip(table.columns, other.columns, strict=True)
    return pa.table([theirs if theirs.equals(own) else own for own, theirs in pairs], schema=SCHEMA)


def count_statuses(table: pa.Table) -> Counter[str]:
    return Counter({each["values"]: each["counts"] for each in table["status"].value_counts().to_pylist()})


class TrialTable:
    """Rows are put in any order, and again as trials end. `table` gives the latest row of each trial."""

    def __init__(self, size: int) -> None:
        self.states = bytearray(size)
        """By trial, `AWAITING_REPLY`, `AWAITING_SCORE`, `SETTLED` or `NOT_NEEDED`."""
        self._pages = [Rows(np.arange(0), SCHEMA.empty_table())] * (size // _PAGE + 1)
        """The rows in order, a range of trials to a page, so that bringing them up to date copies little at a time."""
        self._newer: list[Rows] = []
        self._newest: dict[int, TrialRow] = {}
        self._charges: list[pa.Table] = []
        self._newest_charges: list[tuple[int, str, float, bool]] = []

    def __len__(self) -> int:
        return len(self.states)

    def put(self, number: int, row: TrialRow, charges: Sequence[Charge] = ()) -> None:
        if row.score is not None:
            self.states[number] = SETTLED
        else:
            self.states[number] = AWAITING_REPLY if row.stage == AGENT else AWAITING_SCORE
        self._newest[number] = row
        self._newest_charges += [(number, *charge) for charge in charges]
        if len(self._newest) == _MOST_OBJECTS:
            self._turn_objects_into_columns()

    def put_many(self, rows: Rows) -> None:
        awaiting = np.where(as_mask(pc.equal(rows.table["stage"], AGENT)), AWAITING_REPLY, AWAITING_SCORE)
        states = np.frombuffer(self.states, np.uint8)
        states[rows.numbers] = np.where(as_mask(rows.table["score"].is_valid()), SETTLED, awaiting)
        self._turn_objects_into_columns()
        self._add(rows)

    def spare(self, numbers: Numbers) -> None:
        """Gives those trials, which have no reply, the status `not_needed`."""
        np.frombuffer(self.states, np.uint8)[numbers] = NOT_NEEDED

    @property
    def is_complete(self) -> bool:
        return self.states.count(SETTLED) + self.states.count(NOT_NEEDED) == len(self)

    def _turn_objects_into_columns(self) -> None:
        if self._newest:
            rows, charges, self._newest, self._newest_charges = self._newest, self._newest_charges, {}, []
            by_column = list(zip(*charges, strict=True)) or [()] * len(CHARGES)
            self._add(Rows(np.array(list(rows)), to_table(list(rows.values())), pa.table(by_column, schema=CHARGES)))

    def _add(self, rows: Rows) -> None:
        self._newer.append(rows)
        if len(rows.charges):
            self._charges.append(rows.charges)
        if sum(len(each.numbers) for each in self._newer) >= max(_PAGE, len(self) // 8):
            self._update_pages()

    def _update_pages(self) -> None:
        if not self._newer:
            return
        newer, self._newer = _latest(self._newer), []
        edges = newer.numbers.searchsorted(np.arange(len(self._pages) + 1) * _PAGE)
        for page in np.flatnonzero(np.diff(edges)):
            first, end = edges[page], edges[page + 1]
            rows = _latest([self._pages[page], Rows(newer.numbers[first:end], newer.table[first:end])])
            self._pages[page] = rows._replace(table=_sharing_columns(rows.table, self._pages[page - 1].table))
        del newer
        pa.default_memory_pool().release_unused()

    def table(self) -> pa.Table:
        """All rows in the grid's order. Every trial must have been put."""
        self._turn_objects_into_columns()
        self._update_pages()
        table = pa.concat_tables(page.table for page in self._pages)
        if NOT_NEEDED in self.states:
            is_spared = np.frombuffer(self.states, np.uint8) == NOT_NEEDED
            for name, value in (("status", "not_needed"), ("stage", None)):
                table = table.set_column(SCHEMA.get_field_index(name), name, pc.if_else(is_spared, value, table[name]))
        return self._paid_once(table) if self._charges else table

    def _paid_once(self, table: pa.Table) -> pa.Table:
        """Moves a shared step's cost to `shared_cost_usd` in all its rows but the first, so that sums are right."""
        latest = pa.concat_tables(self._charges).group_by(CHARGES.names[:2], use_threads=False)
        charges = latest.aggregate([("usd", "last"), ("is_verifier", "last")]).rename_columns(CHARGES.names)
        self._charges = [charges := charges.sort_by("trial")]
        is_shared = np.ones(len(charges), np.bool_)
        is_shared[np.unique(charges["key"].combine_chunks().dictionary_encode().indices, return_index=True)[1]] = False
        if not is_shared.any():
            return table
        trials, usd, is_verifier = (np.asarray(charges[name])[is_shared] for name in ("trial", "usd", "is_verifier"))
        shared = np.bincount(trials, usd, len(self))
        of_verifiers = np.bincount(trials, np.where(is_verifier, usd, 0), len(self))
        for name, change in (("cost_usd", -shared), ("verifier_cost_usd", -of_verifiers), ("shared_cost_usd", shared)):
            changed = pc.add(table[name], change)
            rounded = pc.if_else(pc.less(changed, _ROUNDING), 0.0, changed)
            table = table.set_column(SCHEMA.get_field_index(name), name, rounded)
        return table
