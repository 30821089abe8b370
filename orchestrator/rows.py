"""Every trial's current row, held as Arrow: a million of them as Python objects would take gigabytes."""

from array import array

import numpy as np
import pyarrow as pa

from orchestrator.api import AGENT
from orchestrator.trials import SCHEMA, Row, to_table

UNREPLIED, REPLIED, SETTLED = range(3)
_CHUNK = 2048


class Rows:
    def __init__(self, size: int) -> None:
        self.states = bytearray(size)
        self._places = array("q", bytes(8 * size))
        """Each trial's place among the chunks, which hold rows in the order in which they came."""
        self._chunks = [SCHEMA.empty_table()]
        self._fresh: list[Row] = []
        self._count = 0

    def __len__(self) -> int:
        return len(self.states)

    def put(self, number: int, row: Row) -> None:
        self.states[number] = SETTLED if row.score is not None else UNREPLIED if row.stage == AGENT else REPLIED
        self._places[number] = self._count
        self._count += 1
        self._fresh.append(row)
        if len(self._fresh) == _CHUNK:
            self._chunks.append(to_table(self._fresh))
            self._fresh = []

    def table(self) -> pa.Table:
        """In the grid's order. Every trial must have been put."""
        if self._fresh or len(self._chunks) > 1:
            columns = pa.concat_tables([*self._chunks, to_table(self._fresh)]).columns
            self._chunks, self._fresh = [], []
            # One column at a time, so that the old one is freed before the next is made.
            places = np.frombuffer(self._places, np.int64)
            self._chunks = [pa.table([columns.pop(0).take(places) for _ in SCHEMA], schema=SCHEMA)]
            self._places, self._count = array("q", np.arange(len(self)).tobytes()), len(self)
        return self._chunks[0]
