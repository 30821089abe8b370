"""The store's index from a step's key to its record. The records are held by the column, in Arrow."""

import bisect
import itertools
import os
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.store import record_tables
from orchestrator.store.record_tables import Mask
from orchestrator.store.segments import Record
from orchestrator.store.sorted_numbers import SortedNumbers

MOST_OBJECTS = 4096
"""Records that were added or looked up one at a time stay Python objects until there are this many."""
_BLOCK_ROWS = 65_536
_MOST_SMALL_BLOCKS = 32
_SCHEMA = record_tables.SCHEMA.append(pa.field("segment", pa.int32()))
_MOSTLY_DISTINCT = ("key", "digest", "seconds", "output_start", "output_crc")
_ZEROS = np.zeros(2 * _BLOCK_ROWS, np.int8)
"""The indices that all columns with one value share."""
_NO_SEGMENT = Path()
PLACE_OF_OUTPUT = ["segment", "output_start", "output_length", "output_crc"]
"""The columns that `Index.outputs` needs."""
Numbers = npt.NDArray[np.int64]


def _hashes(keys: Sequence[str]) -> Numbers:
    return np.fromiter(map(hash, keys), np.int64, len(keys))


def _compact(table: pa.Table) -> pa.RecordBatch:
    """The table in less than half the memory."""
    return pa.record_batch(
        [_compact_column(name, table[name].combine_chunks()) for name in _SCHEMA.names], _SCHEMA.names
    )


def _compact_column(name: str, column: pa.Array) -> pa.Array:
    """A column with few distinct values holds each of them once, and one of small numbers is narrower."""
    if name not in _MOSTLY_DISTINCT and len((encoded := column.dictionary_encode()).dictionary) < 128:
        if len(encoded.dictionary) == 1 and not column.null_count and len(column) <= len(_ZEROS):
            return pa.DictionaryArray.from_arrays(_ZEROS[: len(column)], encoded.dictionary)
        return encoded.cast(pa.dictionary(pa.int8(), column.type))
    if pa.types.is_int64(column.type) and 0 <= pc.min(column).as_py() <= pc.max(column).as_py() < 2**32:
        return column.cast(pa.uint32())
    return column


class Index(MutableMapping[str, Record]):
    """A mapping from key to record, which can also take and give many records at once, as tables.

    Rows are only ever added, and no two have the same hash of their key. A record that takes the place of another, and
    a removal, are kept apart as *overrides*.
    """

    def __init__(self) -> None:
        self.overrides: dict[str, Record | None] = {}
        """By key, what counts in place of its row, if it has one. None stands for no record."""
        self._blocks: list[pa.RecordBatch] = []
        self._starts = [0]
        """The number of each block's first row, and then the number of rows in all."""
        self._full_blocks = 0
        self._sorted = SortedNumbers()
        """The hashes of the keys, each with the number of its record's row."""
        self._segments: list[os.PathLike[str]] = []
        self._segment_numbers: dict[os.PathLike[str], int] = {}
        self._new: dict[int, Record] = {}
        """By the hash of their key, the records that are yet to become rows."""
        self._looked_up: dict[str, Record] = {}

    # One record at a time

    def get(self, key: str, default: Any = None) -> Any:
        if key in self.overrides:
            return self.overrides[key] or default
        found = self._looked_up.get(key) or self._with_hash_of(key)
        return found if found and found.key == key else default

    def _with_hash_of(self, key: str) -> Record | None:
        if new := self._new.get(wanted := hash(key)):
            return new
        for hashes, rows in self._sorted.parts:
            if (position := hashes.searchsorted(wanted)) < len(hashes) and hashes[position] == wanted:
                if len(self._looked_up) >= MOST_OBJECTS:
                    self._looked_up.clear()
                record = self._record_at(int(rows[position]))
                return self._looked_up.setdefault(record.key, record)
        return None

    def _record_at(self, row: int) -> Record:
        block = bisect.bisect(self._starts, row) - 1
        *values, segment = (column[row - self._starts[block]].as_py() for column in self._blocks[block].columns)
        return record_tables.to_record(values, self._segments[segment])

    def __getitem__(self, key: str) -> Record:
        found: Record | None = self.get(key)
        if found is None:
            raise KeyError(key)
        return found

    def __setitem__(self, key: str, record: Record) -> None:
        if key != record.key or key in self.overrides or self._with_hash_of(key):
            self.overrides[key] = record
            return
        if len(self._new) >= MOST_OBJECTS:
            self._turn_new_into_rows()
        self._new[hash(key)] = record

    def __delitem__(self, key: str) -> None:
        self.overrides[key] = None

    def __iter__(self) -> Iterator[str]:
        self._turn_new_into_rows()
        keys = (key for block in self._blocks for key in block["key"].to_pylist() if key not in self.overrides)
        return iter([*keys, *(key for key, record in self.overrides.items() if record)])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    # Many records at once

    def add_new(self, table: pa.Table, segment: os.PathLike[str], allowed: Mask) -> Mask:
        """Adds those `allowed` records of a segment whose keys are new, and gives which it added."""
        self._turn_new_into_rows()
        keys = table["key"].to_pylist()
        hashes = _hashes(keys)
        added = np.zeros(len(keys), np.bool_)
        added[np.unique(hashes, return_index=True)[1]] = True
        added &= allowed & (self._rows_with(hashes) < 0) & ~self.are_overridden(keys)
        segments = np.full(np.count_nonzero(added), self._number_of(segment), np.int32)
        self._append(
            (table if added.all() else table.filter(added)).append_column("segment", [segments]), hashes[added]
        )
        return added

    def are_overridden(self, keys: Sequence[str]) -> Mask:
        if not self.overrides:
            return np.zeros(len(keys), np.bool_)
        return np.fromiter(map(self.overrides.__contains__, keys), np.bool_, len(keys))

    def table(self, keys: Sequence[str]) -> pa.Table:
        """A row for each key, with nulls where there is no record. It does not show the overrides."""
        self._turn_new_into_rows()
        rows = self._rows_with(_hashes(keys)) if any(keys) else np.full(len(keys), -1)
        table = self._take(rows)
        if np.any(rows >= 0):
            is_other_key = record_tables.as_mask(pc.not_equal(table["key"], pa.array(keys, pa.string())))
            if is_other_key.any():
                table = self._take(np.where(is_other_key, -1, rows))
        return table

    def outputs(self, table: pa.Table) -> list[bytes | None]:
        """The encoded output of each row of a `table`, or None for one that is damaged. Every row must be a record."""
        found: list[Any] = [None] * len(table)
        segments, places = np.asarray(table["segment"]), table.select(PLACE_OF_OUTPUT)
        for number in np.unique(segments):
            rows = np.flatnonzero(segments == number)
            contents = record_tables.read(places.take(rows), "output", self._segments[number])
            if len(rows) == len(table):
                return contents
            for row, content in zip(rows.tolist(), contents, strict=True):
                found[row] = content
        return found

    def where(self, condition: Callable[[pa.Table], Mask]) -> Iterator[Record]:
        """The records that meet a condition, among all that were ever added as rows, overridden or not."""
        self._turn_new_into_rows()
        for block in list(self._blocks):
            table = pa.table(block).cast(_SCHEMA)
            columns = (column.to_pylist() for column in table.filter(condition(table)).columns)
            for *values, segment in zip(*columns, strict=True):
                yield record_tables.to_record(values, self._segments[segment])

    def _number_of(self, segment: os.PathLike[str]) -> int:
        if segment not in self._segment_numbers:
            self._segment_numbers[segment] = len(self._segments)
            self._segments.append(segment)
        return self._segment_numbers[segment]

    def _turn_new_into_rows(self) -> None:
        if self._new:
            records, hashes, self._new = list(self._new.values()), np.array(list(self._new), np.int64), {}
            spans = (record.output or record.transcript for record in records)
            segments = pa.array([self._number_of(span.segment if span else _NO_SEGMENT) for span in spans], pa.int32())
            self._append(record_tables.from_records(records).append_column("segment", segments), hashes)

    def _append(self, table: pa.Table, hashes: Numbers) -> None:
        if not len(table):
            return
        count = self._starts[-1]
        self._sorted.add([hashes, np.arange(count, count + len(table), dtype=np.uint32)])
        self._blocks += table.combine_chunks().to_batches()
        small = self._blocks[self._full_blocks :]
        if sum(map(len, small)) >= _BLOCK_ROWS:
            self._blocks[self._full_blocks :] = [_compact(pa.Table.from_batches(small))]
            self._full_blocks += 1
        elif len(small) > _MOST_SMALL_BLOCKS:
            self._blocks[self._full_blocks :] = [pa.concat_batches(small)]
        self._starts = [0, *itertools.accumulate(map(len, self._blocks))]

    def _rows_with(self, wanted: Numbers) -> Numbers:
        """The number of the row with each hash, or -1."""
        order = np.argsort(wanted)  # Searching in order is several times as fast.
        found, wanted = np.full(len(wanted), -1), wanted[order]
        for hashes, rows in self._sorted.parts:
            positions = np.minimum(hashes.searchsorted(wanted), len(hashes) - 1)
            matches = hashes[positions] == wanted
            found[order[matches]] = rows[positions[matches]]
        return found

    def _take(self, rows: Numbers) -> pa.Table:
        """Those rows, with nulls for -1."""
        order = np.argsort(rows)
        in_order = rows[order]
        edges = in_order.searchsorted(self._starts)
        pieces = [
            block.take(in_order[first:end] - start).cast(_SCHEMA)
            for block, start, first, end in zip(self._blocks, self._starts, edges, edges[1:], strict=False)
            if end > first
        ]
        if not pieces:
            return pa.table([pa.nulls(len(rows), field.type) for field in _SCHEMA], schema=_SCHEMA)
        positions = np.empty_like(order)
        positions[order] = np.arange(len(rows)) - edges[0]
        return pa.table(pa.concat_batches(pieces).take(pa.array(positions, mask=rows < 0)))
