"""The attempts that count, by key. Past a size, the older ones move to a temporary database on disk."""

import marshal
import os
import sqlite3
from collections.abc import Iterator, MutableMapping
from typing import Any

from orchestrator.store.records import Result
from orchestrator.store.segments import Record, Span

MOST_IN_MEMORY = 250_000
"""Once a store has passed this, it keeps a tenth as many."""


class Packer:
    """A record as bytes, which take a quarter of the memory. Only this packer can read them back."""

    def __init__(self) -> None:
        self._segments: list[os.PathLike[str]] = []
        self._numbers: dict[int, int] = {}

    def _place(self, span: Span) -> tuple[int, int, int, int]:
        segment, start, length, crc = span
        if (number := self._numbers.get(id(segment))) is None:
            number = self._numbers[id(segment)] = len(self._segments)
            self._segments.append(segment)
        return number, start, length, crc

    def pack(self, record: Record) -> bytes:
        *head, result, output, transcript = record
        return marshal.dumps(
            (head, tuple(result), output and self._place(output), transcript and self._place(transcript))
        )

    def unpack(self, packed: bytes) -> Record:
        head, result, *places = marshal.loads(packed)
        spans = [place and Span(self._segments[place[0]], *place[1:]) for place in places]
        return Record._make((*head, Result._make(result), *spans))


class Index(MutableMapping[str, Record]):
    def __init__(self) -> None:
        self._recent: dict[str, Record] = {}
        self._packer = Packer()
        self._older: sqlite3.Connection | None = None
        self._marks = bytearray()
        """A byte for each hash of an older key, so that most absent keys cost no query."""

    def get(self, key: str, default: Any = None) -> Any:
        found = self._recent.get(key)
        if found is None and self._older and self._marks[hash(key) % len(self._marks)]:
            row = self._older.execute("SELECT record FROM steps WHERE key = ?", (key,)).fetchone()
            found = row and self._packer.unpack(row[0])
        return found or default

    def __getitem__(self, key: str) -> Record:
        found: Record | None = self.get(key)
        if found is None:
            raise KeyError(key)
        return found

    def __setitem__(self, key: str, record: Record) -> None:
        if len(self._recent) >= MOST_IN_MEMORY / (10 if self._older else 1):
            self._spill()
        self._recent[key] = record

    def __delitem__(self, key: str) -> None:
        self._recent.pop(key, None)
        if self._older:
            self._older.execute("DELETE FROM steps WHERE key = ?", (key,))

    def __iter__(self) -> Iterator[str]:
        older = self._older.execute("SELECT key FROM steps") if self._older else ()
        return iter(dict.fromkeys([*(key for (key,) in older), *self._recent]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _spill(self) -> None:
        if not self._older:
            # With no name, SQLite keeps it in a file that has none either, so no crash can leave it behind.
            self._older, self._marks = sqlite3.connect("", check_same_thread=False), bytearray(2**25)
            self._older.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768;"
                "CREATE TABLE steps (key TEXT PRIMARY KEY, record BLOB);"
            )
        for key in self._recent:
            self._marks[hash(key) % len(self._marks)] = 1
        with self._older:
            rows = zip(self._recent, map(self._packer.pack, self._recent.values()), strict=True)
            self._older.executemany("INSERT OR REPLACE INTO steps VALUES (?, ?)", rows)
        self._recent = {}
