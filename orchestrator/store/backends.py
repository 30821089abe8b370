"""Where a store's segments are kept: in a folder, or on S3, where nothing can be appended to.

On S3 each commit is an object of its own, a *piece*. The writer also keeps them as one local segment, which now and
then takes the pieces' place, with an index beside it so that resuming downloads no reply or transcript.
"""

import contextlib
import os
import uuid
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa

from actors.programs import scratch
from orchestrator.store import files
from orchestrator.store.bucket import Location, Remote
from orchestrator.store.records import Result
from orchestrator.store.segments import SCHEMA, Record, SegmentWriter, Span, read_segment

LARGEST_SEGMENT = 256 * 2**20
MOST_PIECES = 500
IO_THREADS = 16


class SegmentBackend:
    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def segments(self) -> list[Any]:
        return [path for path in files.children(self.folder) if path.name.endswith(".arrows")]

    def local(self, segment: Any) -> os.PathLike[str]:
        return Path(segment)

    def records(self) -> Iterator[Record]:
        for segment in self.segments():
            yield from read_segment(segment)

    def writer(self) -> SegmentWriter:
        assert isinstance(self.folder, Path)
        return SegmentWriter(self.folder)

    def remove(self, segment: Any) -> None:
        segment.unlink()


class _Fetched(os.PathLike[str]):
    """Downloaded when it is first opened."""

    def __init__(self, segment: Remote, backend: "S3Backend") -> None:
        self._segment, self._backend = segment, backend
        self._copy = ""

    def __fspath__(self) -> str:
        if not self._copy:
            (copy := self._backend.spool / uuid.uuid4().hex).write_bytes(self._segment.read_bytes())
            self._copy = str(copy)
        return self._copy

    def __str__(self) -> str:
        return str(self._segment)


def _index_of(segment: Remote) -> Remote:
    return segment.parent / segment.name.replace(".arrows", ".index")


def _index(records: Iterable[Record]) -> pa.Table:
    nowhere = Span(Path(), 0, 0, 0)
    rows = [(*r[:4], *r.result, *(r.output or nowhere)[1:], *(r.transcript or nowhere)[1:]) for r in records]
    spans = [f"{value}_{part}" for value in ("output", "transcript") for part in Span._fields[1:]]
    return pa.table(list(map(list, zip(*rows, strict=True))), names=[*Record._fields[:4], *Result._fields, *spans])


def _indexed(index: pa.Table, segment: os.PathLike[str]) -> Iterator[Record]:
    for batch in index.to_batches(10_000):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            output, transcript = (Span(segment, *place) if place[1] else None for place in (row[-6:-3], row[-3:]))
            yield Record._make((*row[:4], Result._make(row[4:-6]), output, transcript))


class S3Backend(SegmentBackend):
    folder: Remote

    def __init__(self, folder: Remote) -> None:
        super().__init__(folder)
        stack = contextlib.ExitStack()
        self.spool = stack.enter_context(scratch.scratch())
        weakref.finalize(self, stack.close)

    def local(self, segment: Remote) -> os.PathLike[str]:
        return _Fetched(segment, self)

    def _read(self, segment: Remote) -> Iterable[Record] | None:
        is_piece = segment.name.count(".") > 1
        if not is_piece and (index := files.read_table(_index_of(segment))):
            return _indexed(index, self.local(segment))
        try:
            return list(read_segment(self.local(segment)))
        except FileNotFoundError:
            return None

    def records(self) -> Iterator[Record]:
        seen: set[Remote] = set()
        moved = True
        # Another sweep may merge its pieces meanwhile. The store passes over what it then gets twice.
        while moved:
            unread, moved = [segment for segment in self.segments() if segment not in seen], False
            seen.update(unread)
            with ThreadPoolExecutor(IO_THREADS) as threads:
                for records in threads.map(self._read, unread):
                    moved |= records is None
                    yield from records or ()

    def writer(self) -> SegmentWriter:
        return _Uploader(self)

    def remove(self, segment: Remote) -> None:
        segment.unlink()
        _index_of(segment).unlink()


class _Uploader(SegmentWriter):
    def __init__(self, backend: S3Backend) -> None:
        super().__init__(backend.spool)
        self._backend = backend
        self._pieces: list[Remote] = []
        self._merging = ThreadPoolExecutor(1)

    def _write(self, message: pa.Buffer) -> tuple[Path, int]:
        if self._path and (len(self._pieces) >= MOST_PIECES or self._path.stat().st_size >= LARGEST_SEGMENT):
            self._roll()
        self._path = self._path or self._create()
        # A write that fails may have taken effect, so the next try replaces it.
        piece = self._backend.folder / f"{self._path.stem}.{len(self._pieces):06}.arrows"
        piece.write_bytes(SCHEMA.serialize().to_pybytes() + message.to_pybytes())
        try:
            written = super()._write(message)
        except OSError:
            self._pieces = []
            piece.unlink()
            raise
        self._pieces.append(piece)
        return written

    def _roll(self) -> None:
        if self._path and self._pieces:
            self._merging.submit(self._merge, self._path, self._pieces)
        self._path, self._pieces = None, []

    def _merge(self, whole: Path, pieces: list[Remote]) -> None:
        """Stopped anywhere, it leaves each record at least once."""
        segment = self._backend.folder / whole.name
        files.write_table(_index(read_segment(whole)), _index_of(segment))
        segment.write_bytes(whole.read_bytes())
        with ThreadPoolExecutor(IO_THREADS) as threads:
            threads.map(Remote.unlink, pieces)

    def close(self) -> None:
        self._roll()
        self._merging.shutdown()


def backend_of(data: Location) -> SegmentBackend:
    return S3Backend(data / "segments") if isinstance(data, Remote) else SegmentBackend(data / "segments")
