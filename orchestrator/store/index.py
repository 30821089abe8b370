"""The store's index from a step's key to its record. A large index spills to a temporary database on disk."""

import marshal
import os
import sqlite3
from collections.abc import Iterator, MutableMapping
from typing import Any

from orchestrator.store.records import Result
from orchestrator.store.segments import Record, Span

MOST_IN_MEMORY = 250_000
"""Records held in memory. A larger store spills to a temporary file, and then holds a tenth of this number."""


_FILTER_BYTES = 2**25


class Packer:
    """Turns records into bytes, which take a quarter of the memory. Only the same packer can read them back."""

    def __init__(self) -> None:
        self._segments: list[os.PathLike[str]] = []
        self._segment_numbers: dict[int, int] = {}

    def _pack_span(self, span: Span) -> tuple[int, int, int, int]:
        """The span with a number in place of its segment's path, which `marshal` cannot write."""
        segment, start, length, crc = span
        if (number := self._segment_numbers.get(id(segment))) is None:
            number = self._segment_numbers[id(segment)] = len(self._segments)
            self._segments.append(segment)
        return number, start, length, crc

    def pack(self, record: Record) -> bytes:
        *head, result, output, transcript = record
        return marshal.dumps(
            (head, tuple(result), output and self._pack_span(output), transcript and self._pack_span(transcript))
        )

    def unpack(self, packed: bytes) -> Record:
        head, result, *packed_spans = marshal.loads(packed)
        spans = [span and Span(self._segments[span[0]], *span[1:]) for span in packed_spans]
        return Record._make((*head, Result._make(result), *spans))


class Index(MutableMapping[str, Record]):
    """A mapping from key to record. Recent records are in a dict, and those that were spilled are in SQLite."""

    def __init__(self) -> None:
        self._recent: dict[str, Record] = {}
        self._packer = Packer()
        self._spilled: sqlite3.Connection | None = None
        self._filter = bytearray()
        """A Bloom filter of the spilled keys, with one hash, so that looking up an absent key seldom costs a query."""

    def get(self, key: str, default: Any = None) -> Any:
        found = self._recent.get(key)
        if found is None and self._spilled and self._filter[hash(key) % len(self._filter)]:
            row = self._spilled.execute("SELECT record FROM steps WHERE key = ?", (key,)).fetchone()
            found = row and self._packer.unpack(row[0])
        return found or default

    def __getitem__(self, key: str) -> Record:
        found: Record | None = self.get(key)
        if found is None:
            raise KeyError(key)
        return found

    def __setitem__(self, key: str, record: Record) -> None:
        if len(self._recent) >= MOST_IN_MEMORY / (10 if self._spilled else 1):
            self._spill()
        self._recent[key] = record

    def __delitem__(self, key: str) -> None:
        self._recent.pop(key, None)
        if self._spilled:
            self._spilled.execute("DELETE FROM steps WHERE key = ?", (key,))

    def __iter__(self) -> Iterator[str]:
        spilled = self._spilled.execute("SELECT key FROM steps") if self._spilled else ()
        return iter(dict.fromkeys([*(key for (key,) in spilled), *self._recent]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _spill(self) -> None:
        """Moves every record that is in memory to the database."""
        if not self._spilled:
            # SQLite keeps an unnamed database in a file that is already unlinked, so a crash leaves nothing behind.
            self._spilled, self._filter = sqlite3.connect("", check_same_thread=False), bytearray(_FILTER_BYTES)
            self._spilled.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768;"
                "CREATE TABLE steps (key TEXT PRIMARY KEY, record BLOB);"
            )
        for key in self._recent:
            self._filter[hash(key) % len(self._filter)] = 1
        with self._spilled:
            rows = zip(self._recent, map(self._packer.pack, self._recent.values()), strict=True)
            self._spilled.executemany("INSERT OR REPLACE INTO steps VALUES (?, ?)", rows)
        self._recent = {}
