"""Every trial's current row, held as Arrow: a million of them as Python objects would take gigabytes."""

from array import array
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.api import AGENT
from orchestrator.grid.rows import SCHEMA, Charge, TrialRow, to_table

AWAITING_REPLY, AWAITING_SCORE, SETTLED = range(3)
"""How far a trial has got: no reply yet, a reply that is still to be verified, or a score."""
_CHUNK = 2048
_ROUNDING = 1e-12


class TrialTable:
    """Rows are put in any order, and again as trials end. `table` gives the latest row of each trial."""

    def __init__(self, size: int) -> None:
        self.states = bytearray(size)
        """By trial, `AWAITING_REPLY`, `AWAITING_SCORE` or `SETTLED`."""
        self._places = array("q", bytes(8 * size))
        """Each trial's place among the chunks, which hold rows in the order in which they came."""
        self._chunks = [SCHEMA.empty_table()]
        self._fresh: list[TrialRow] = []
        self._count = 0
        self._payers: dict[str, int] = {}
        """By the key of a step that cost money, the first trial that has it."""
        self._shared: dict[int, dict[str, Charge]] = defaultdict(dict)
        """By trial, its steps that an earlier trial pays for."""

    def __len__(self) -> int:
        return len(self.states)

    def put(self, number: int, row: TrialRow, charges: Sequence[Charge] = ()) -> None:
        for charge in charges:
            if (payer := self._payers.setdefault(charge.key, number)) != number:
                self._payers[charge.key] = min(payer, number)
                self._shared[max(payer, number)][charge.key] = charge
        if row.score is not None:
            self.states[number] = SETTLED
        else:
            self.states[number] = AWAITING_REPLY if row.stage == AGENT else AWAITING_SCORE
        self._places[number] = self._count
        self._count += 1
        self._fresh.append(row)
        if len(self._fresh) == _CHUNK:
            self._chunks.append(to_table(self._fresh))
            self._fresh = []

    def table(self) -> pa.Table:
        """All rows in the grid's order. Every trial must have been put."""
        if self._fresh or len(self._chunks) > 1:
            columns = pa.concat_tables([*self._chunks, to_table(self._fresh)]).columns
            self._chunks, self._fresh = [], []
            # One column at a time, so that the old one is freed before the next is made.
            places = np.frombuffer(self._places, np.int64)
            self._chunks = [pa.table([columns.pop(0).take(places) for _ in SCHEMA], schema=SCHEMA)]
            self._places, self._count = array("q", np.arange(len(self)).tobytes()), len(self)
        return self._paid_once(self._chunks[0]) if self._shared else self._chunks[0]

    def _paid_once(self, table: pa.Table) -> pa.Table:
        """Moves a shared step's cost to `shared_cost_usd` in all its rows but the first, so that sums are right."""
        shared, of_verifiers = np.zeros(len(self)), np.zeros(len(self))
        for number, charges in self._shared.items():
            shared[number] = sum(charge.usd for charge in charges.values())
            of_verifiers[number] = sum(charge.usd for charge in charges.values() if charge.is_verifier)
        for name, change in (("cost_usd", -shared), ("verifier_cost_usd", -of_verifiers), ("shared_cost_usd", shared)):
            changed = pc.add(table[name], change)
            rounded = pc.if_else(pc.less(changed, _ROUNDING), 0.0, changed)
            table = table.set_column(SCHEMA.get_field_index(name), name, rounded)
        return table
