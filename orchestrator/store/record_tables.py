"""Records as the rows of an Arrow table, which is how the store reads and holds them in bulk."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.store import segments
from orchestrator.store.records import MOST_TOKENS, MOST_USD, TOKEN_COUNTS, Result
from orchestrator.store.segments import Record, Span, StoredBatch

_FACTS = [*Record._fields[:4], *Result._fields]
_SPANS = [f"{value}_{part}" for value in segments.LARGE for part in Span._fields[1:]]
SCHEMA = pa.schema([*map(segments.SCHEMA.field, _FACTS), *((name, pa.int64()) for name in _SPANS)])
"""A record's small facts, and then where its output and its transcript lie in its segment."""
Mask = npt.NDArray[np.bool_]
_ROWS_AT_ONCE = 65_536
_BATCHES_AT_ONCE = 1024
_NOWHERE = Span(Path(), 0, 0, 0)


def as_mask(condition: pa.Array | pa.ChunkedArray) -> Mask:
    """A column of booleans for NumPy, with False for null."""
    return np.asarray(condition.fill_null(False) if condition.null_count else condition, dtype=np.bool_)


def from_records(records: Iterable[Record]) -> pa.Table:
    rows = [(*r[:4], *r.result, *(r.output or _NOWHERE)[1:], *(r.transcript or _NOWHERE)[1:]) for r in records]
    return pa.table(list(zip(*rows, strict=True)), schema=SCHEMA) if rows else SCHEMA.empty_table()


def to_record(row: Sequence[object], segment: os.PathLike[str]) -> Record:
    """The record for the values of one row."""
    spans = (Span._make((segment, *place)) if any(place[1:]) else None for place in (row[-6:-3], row[-3:]))
    return Record._make((*row[:4], Result._make(row[4:-6]), *spans))


def to_records(table: pa.Table, segment: os.PathLike[str]) -> Iterator[Record]:
    for batch in table.to_batches(_ROWS_AT_ONCE):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            yield to_record(row, segment)


def from_batches(stored: Sequence[StoredBatch]) -> pa.Table:
    """The records of some batches of one segment. No output or transcript is read."""
    table = pa.Table.from_batches([each.batch for each in stored])
    columns = table.select(_FACTS).combine_chunks().columns
    for name in segments.LARGE:
        starts, lengths = [], []
        for each in stored:
            _, offsets, values = each.batch[name].buffers()
            edges = np.frombuffer(offsets, np.int64, len(each.batch) + 1)
            starts.append(edges[:-1] + (values.address - each.origin if values else 0))
            lengths.append(edges[1:] - edges[:-1])
        length = np.concatenate(lengths)
        columns += [np.where(length, np.concatenate(starts), 0), length, table[f"{name}_crc"].cast(pa.int64())]
    return pa.table(columns, schema=SCHEMA)


def read_segment(segment: os.PathLike[str]) -> Iterator[pa.Table]:
    """The same records as `segments.read_segment` gives, many to a table."""
    gathered: list[StoredBatch] = []
    rows = 0
    for stored in segments.checked_batches(segment):
        if rows >= _ROWS_AT_ONCE or len(gathered) >= _BATCHES_AT_ONCE:
            yield from_batches(gathered)
            gathered, rows = [], 0
        gathered.append(stored)
        rows += len(stored.batch)
    if gathered:
        table = from_batches(gathered)
        # Only the last batch can have missed its fsync, so only its replies need to be read now.
        before_last = rows - len(gathered[-1].batch)
        last = table.slice(before_last)
        is_whole = [
            None not in pair for pair in zip(*(read(last, name, segment) for name in segments.LARGE), strict=True)
        ]
        yield table.filter([True] * before_last + is_whole)


def read(table: pa.Table, name: str, segment: os.PathLike[str]) -> list[bytes | None]:
    """The `output` or the `transcript` of each of a segment's records, or None for one that is damaged."""
    return segments.read_spans(segment, *(table[f"{name}_{part}"].to_numpy().tolist() for part in Span._fields[1:]))


def are_possible(table: pa.Table) -> Mask:
    """Which rows are results, not errors, that `Result.repaired` would leave as they are."""

    def within(name: str, most: float) -> pa.ChunkedArray:
        return pc.and_(pc.greater_equal(table[name], 0), pc.less_equal(table[name], most))

    status, score = table["status"], table["score"]
    possible = as_mask(pc.and_(pc.equal(status, "done"), pc.is_null(score)))
    possible = possible | as_mask(pc.and_(pc.equal(status, "scored"), within("score", 1)))
    possible |= as_mask(pc.and_(pc.equal(status, "failed"), within("score", 0)))
    possible &= as_mask(within("cost_usd", MOST_USD).fill_null(True))
    for name in TOKEN_COUNTS:
        possible &= as_mask(within(name, MOST_TOKENS))
    return possible


def are_paid(table: pa.Table) -> Mask:
    """Which rows used money or tokens."""
    used = (as_mask(pc.not_equal(table[name], 0)) for name in ("cost_usd", "input_tokens", "output_tokens"))
    return np.asarray(np.logical_or.reduce(list(used)))
