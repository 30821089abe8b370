"""Finds a step's records without loading the store, for the commands that show results.

`Store` turns every record into Python objects, because a run needs them all. A reader needs a few, and needs to see the
new ones while a sweep goes on, so this index holds only each record's place, in arrays.
"""

import contextlib
import functools
import json
import os
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.api import File, Output
from orchestrator.store import blobs, files, segments
from orchestrator.store.backends import backend_of
from orchestrator.store.bucket import Location
from orchestrator.store.records import decode_output
from orchestrator.store.segments import Record
from orchestrator.store.sorted_numbers import Column, SortedNumbers

KEY_DIGITS = 16
"""Steps are looked up by this many of their key's first hexadecimal digits, which fit in one number."""
KeyNumbers = npt.NDArray[np.uint64]
_OPEN_BATCHES = 64
_BATCHES_PER_SCAN = 256
_BYTES_PER_SCAN = 2**24


def key_numbers(digits: str) -> KeyNumbers:
    """The numbers for a text that holds `KEY_DIGITS` hexadecimal digits for each of them."""
    return np.frombuffer(bytes.fromhex(digits), ">u8").astype(np.uint64)


def _keys_of(batch: pa.RecordBatch) -> KeyNumbers:
    # A key has twice as many digits as a number takes.
    return key_numbers(batch["key"].buffers()[2][: 2 * KEY_DIGITS * len(batch)].to_pybytes().decode())[::2]


class _BatchPlace(NamedTuple):
    segment: Location
    start: int


class RecordLookup:
    """Reads records, outputs and files from a store, which a sweep may be adding to. It writes nothing."""

    def __init__(self, data: Location) -> None:
        self.data = data
        self._backend = backend_of(data)
        self._local: dict[Location, os.PathLike[str]] = {}
        """By segment, its path on this machine. A segment that `gc` has removed is not here."""
        self._read_to: dict[Location, int] = {}
        self._places: list[_BatchPlace] = []
        self._sorted = SortedNumbers()
        """The records' keys, each with the number of its batch and its row there."""
        self._batch = functools.lru_cache(_OPEN_BATCHES)(self._open_batch)
        self._recent_files: deque[dict[str, File]] = deque(maxlen=_OPEN_BATCHES)
        self._is_stale = True

    def expect_more(self) -> None:
        """Makes the next look-up read what has been added to the store since the last."""
        self._is_stale = True

    def refresh(self) -> None:
        """Reads the keys of the records that are new, unless that has been done since `expect_more`."""
        if not self._is_stale:
            return
        with files.reported("read"):
            present = self._backend.segments()
            self._local = {each: self._local.get(each) or self._backend.local(each) for each in present}
            parts = [part for segment in present for part in self._new_records(segment)]
        if parts:
            self._sorted.add([np.concatenate(pieces) for pieces in zip(*parts, strict=True)])
        self._is_stale = False

    def _new_records(self, segment: Location) -> Iterator[list[Column]]:
        """The columns of `_sorted` for each batch of the segment that has not been read."""
        with contextlib.suppress(FileNotFoundError):
            for found in segments.checked_batches(self._local[segment], self._read_to.get(segment, 0)):
                count = len(found.batch)
                number = np.full(count, len(self._places), np.int32)
                self._places.append(_BatchPlace(segment, found.start))
                self._read_to[segment] = found.end
                yield [_keys_of(found.batch), number, np.arange(count, dtype=np.int32)]

    def _open_batch(self, number: int) -> segments.StoredBatch:
        segment, start = self._places[number]
        return segments.batch_at(self._local[segment], start)

    def records(self, key: str) -> list[Record]:
        """Every attempt at the step whose key starts with these digits, the earliest first."""
        self.refresh()
        wanted, found = np.uint64(int(key[:KEY_DIGITS], 16)), {}
        for keys, batches, rows in self._sorted.parts:
            for index in range(keys.searchsorted(wanted), keys.searchsorted(wanted, "right")):
                number = int(batches[index])
                if segment := self._local.get(self._places[number].segment):
                    record = segments.record_at(segment, self._batch(number), int(rows[index]))
                    found[record.finished, record.experiment] = record._replace(result=record.result.repaired())
        return [found[when] for when in sorted(found)]

    def outputs(self, keys: KeyNumbers, containing: str) -> Iterator[tuple[int, dict[str, Any]]]:
        """The key and the stored `text` and `data` of those steps' outputs whose JSON contains that, in any case.

        This reads the whole store once, which for many steps is far quicker than `records`.
        """
        self.refresh()
        wanted = np.sort(keys)
        for batch in self._keys_and_outputs() if len(wanted) else ():
            matching = batch.filter(pc.match_substring(batch["output"], containing, ignore_case=True))
            own = _keys_of(matching)
            is_wanted = wanted[np.minimum(wanted.searchsorted(own), len(wanted) - 1)] == own
            outputs = matching["output"].filter(is_wanted).to_pylist()
            for key, encoded in zip(own[is_wanted].tolist(), outputs, strict=True):
                with contextlib.suppress(ValueError):
                    yield key, json.loads(encoded)

    def _keys_and_outputs(self) -> Iterator[pa.RecordBatch]:
        """Those two columns of every record, in large batches, since Arrow compiles a pattern anew for each."""
        small: list[pa.RecordBatch] = []
        size = 0
        for number, place in enumerate(self._places):
            if place.segment in self._local:
                small.append(self._open_batch(number).batch.select(["key", "output"]))
                size += small[-1]["output"].nbytes
            if size >= _BYTES_PER_SCAN or len(small) >= _BATCHES_PER_SCAN:
                yield pa.concat_batches(small)
                small, size = [], 0
        if small:
            yield pa.concat_batches(small)

    def blob_path(self, digest: str) -> Location:
        return blobs.path_of(self.data, digest)

    def blob(self, digest: str) -> File:
        """The file with that SHA-256. One that lies in a pack is found only if its `output` was read lately."""
        recent = (found[digest] for found in list(self._recent_files) if digest in found)
        return next(recent, None) or blobs.blob(self.data, digest)

    def output(self, record: Record) -> Output:
        """A record's output. Raises `OSError` if it is damaged."""
        stored = blobs.files_in(self.data, record.result.files)
        if len(stored) > blobs.MOST_UNPACKED:
            self._recent_files.appendleft({file.digest: file for file in stored.values()})
        return decode_output(record.output.read() if record.output else b"", stored)
