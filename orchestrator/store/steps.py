"""The store of step results, which all experiments share."""

import functools
import json
import math
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

from orchestrator.api import AGENT, BadInput, File, Output
from orchestrator.store import files, fixes, locks
from orchestrator.store.backends import IO_THREADS, backend_of
from orchestrator.store.bucket import Location, Remote
from orchestrator.store.index import Index, Packer
from orchestrator.store.records import decode_output
from orchestrator.store.revisions import Revisions
from orchestrator.store.segments import NewRecord, Record, intact

FORMAT = 1
_MOST_FRESH = 10_000
_LARGEST_FRESH = 4096


def check_format(data: Location) -> bool:
    """Whether the store exists. Call it before touching anything there."""
    marker = data / "format.json"
    with files.reported("read"):
        if not marker.exists():
            return False
    found = files.read_json(marker)
    if not isinstance(found, dict) or not isinstance(found.get("format"), int):
        raise BadInput(f"store: {marker} is damaged. Restore it, or delete it if this version wrote the store.")
    if found["format"] > FORMAT:
        raise BadInput(
            f"store: {data.parent} has format {found['format']}, and this version reads up to {FORMAT}. "
            "Upgrade Benchgrid."
        )
    return True


class Store:
    """One experiment's view of a store. Opening it writes nothing.

    <store>/<experiment>/trials.arrow         a view; can be deleted
    <store>/_data/format.json                 the format's version, and the store's id
    <store>/_data/fixes.json                  when each of `fixes` first reached the store
    <store>/_data/segments/*.arrows           every attempt at every step
    <store>/_data/blobs/<2 hex>/<SHA-256>     files that steps made
    <store>/_data/experiments/<experiment>/   see `Revisions`
    """

    def __init__(self, root: Location, experiment: str) -> None:
        self.data = root / "_data"
        self.view = root / experiment / "trials.arrow"
        self.done = Index()
        """By key, the attempt that counts."""
        self.errors: dict[str, list[Record]] = {}
        self.damaged: dict[str, Record] = {}
        self._packer = Packer()
        self._paid: list[bytes] = []
        self._fresh: dict[str, bytes] = {}
        """Small outputs that were just committed, which the next steps are about to need."""
        self.experiment = experiment
        self.has_paid_checks = False
        """Whether any verifier step in it cost money, or may have."""
        self.borrowed: set[str] = set()
        """The keys of other experiments' steps that its trials rest on."""
        self._noted = 0
        self._competing: dict[str, list[Record]] = {}
        check_format(self.data)
        self._fixed_at: dict[str, float] = files.read_json(self.data / "fixes.json") or {}
        self._amendments_path = Revisions.of(self.data, experiment).folder / "amendments.json"
        amendments = files.read_json(self._amendments_path) or {}
        self._withdrawn: dict[str, list[float]] = amendments.get("withdrawn", {})
        """By key, when the attempts ended that this experiment's user asked to have run again."""
        self._adopted: dict[str, str] = amendments.get("adopted", {})
        """By the key that an earlier release gave a reply, the key that it has now."""
        self.just_withdrawn: dict[str, Record] = {}
        self._amended = False
        with files.reported("read"):
            backend = backend_of(self.data)
            self._writer = backend.writer()
            for record in backend.records():
                self._index(self._as_it_counts(record))
        for errors in self.errors.values():
            errors.sort(key=lambda record: record.finished)
        for released_key, key in self._adopted.items():
            self.adopt(released_key, key)

    def _as_it_counts(self, record: Record) -> Record:
        result = record.result.repaired()
        if record.key in self._withdrawn and record.finished in self._withdrawn[record.key]:
            reason = f"run again on request, after: {result.reason or 'out of time'}"
            result = result._replace(status="error", score=None, digest="", metrics="", reason=reason)
        return record if result is record.result else record._replace(result=result)

    def predates(self, record: Record, fix: str) -> bool:
        return record.finished < self._fixed_at.get(fix, math.inf)

    def adopt(self, released_key: str, key: str) -> None:
        """Lets a step that an earlier release stored count under its new key. It can have only one."""
        self._amended |= released_key not in self._adopted
        if self._adopted.setdefault(released_key, key) != key:
            return
        if self.done.get(key) is None and (record := self.done.get(released_key)):
            self.done[key] = record
        if released_key in self.errors:
            self.errors[key] = list(dict.fromkeys([*self.errors[released_key], *self.errors.get(key, ())]))

    def withdraw(self, key: str) -> None:
        """From now on this experiment counts the step's results as errors, so that it runs again."""
        self.just_withdrawn[key] = counting = self.done.pop(key)
        if counting.key != key:
            # The reply was adopted, and would be adopted again from its released key.
            self.done.pop(counting.key, None)
        records = self._competing.pop(counting.key, [counting])
        self._withdrawn.setdefault(counting.key, []).extend(record.finished for record in records)
        self.errors.setdefault(key, []).extend(map(self._as_it_counts, records))
        self._amended = True

    @property
    def withdrawals(self) -> int:
        return sum(map(len, self._withdrawn.values()))

    def save_amendments(self) -> None:
        """Makes what `adopt` and `withdraw` did last. The experiment must be locked."""
        if self._amended:
            files.write_json(self._amendments_path, {"withdrawn": self._withdrawn, "adopted": self._adopted})

    def create(self) -> str:
        """Makes the store if it is new, and gives its id."""
        marker = self.data / "format.json"
        if not marker.exists():
            with locks.held(self.data / "format.lock", 60):
                if not marker.exists():
                    files.write_json(marker, {"format": FORMAT, "id": uuid.uuid4().hex})
        if fixes.BEFORE.keys() - self._fixed_at.keys():
            with locks.held(self.data / "format.lock", 60):
                noted = files.read_json(self.data / "fixes.json") or {}
                self._fixed_at = dict.fromkeys(fixes.BEFORE, time.time()) | noted
                files.write_json(self.data / "fixes.json", self._fixed_at)
        return str(files.read_json(marker).get("id"))

    @property
    def paid(self) -> Iterator[Record]:
        """The attempts that this experiment ran and that used money or tokens, whether they count or not."""
        return map(self._packer.unpack, self._paid)

    def note_borrowed(self) -> None:
        """Keeps `gc` from removing them."""
        if len(keys := self.borrowed.copy()) > self._noted:
            Revisions.of(self.data, self.experiment).borrow(keys)
            self._noted = len(keys)

    def close(self) -> None:
        self._writer.close()

    def _index(self, record: Record) -> None:
        key, result = record.key, record.result
        if not (erred := result.status == "error") and self.done.get(key) is None:
            self.done[key] = record
        else:
            others = self.errors.setdefault(key, []) if erred else self._competing.setdefault(key, [self.done[key]])
            # A compaction that was stopped leaves records twice.
            again = any(other[:5] == record[:5] for other in others)
            others += [record] * (not again)
            if not erred:
                self.done[key] = min(self.done[key], record, key=lambda r: (not self._readable(r), self._rank(r)))
            if again:
                return
        if result.stage != AGENT and not erred and (result.cost_usd != 0 or result.output_tokens):
            self.has_paid_checks = True
        if (result.cost_usd or result.input_tokens or result.output_tokens) and record.experiment == self.experiment:
            self._paid.append(self._packer.pack(record))

    @functools.cached_property
    def _uploaded(self) -> set[str]:
        return {path.name for path in files.sizes(self.data / "blobs")}

    def _has_blob(self, digest: str) -> bool:
        if isinstance(self.data, Remote) and digest in self._uploaded:
            return True
        return self.blob_path(digest).exists()

    def _readable(self, record: Record) -> bool:
        """Raises `OSError` if S3 cannot be reached, which says nothing of the record."""
        if record.output:
            os.fspath(record.output.segment)
        return intact(record.output) and all(self._has_blob(file.digest) for file in self.files(record).values())

    def check_readable(self, record: Record) -> bool:
        """Whether its output can be read. If not, it stops counting, and its step has to run again."""
        if not (readable := self._readable(record)):
            for key in filter(None, [record.key, self._adopted.get(record.key)]):
                if self.done.get(key) == record:
                    self.damaged[key] = self.done.pop(key)
        return readable

    def _rank(self, record: Record) -> tuple[bool, float]:
        # Two sweeps at once can both run a step. Each keeps its own, so that resuming changes no score.
        return record.experiment != self.experiment, record.finished

    def commit(self, records: Sequence[NewRecord]) -> None:
        """Makes the records durable, and only then visible."""
        if blobs := {digest: content for record in records for digest, content in record.attempt.blobs.items()}:
            with ThreadPoolExecutor(IO_THREADS) as threads:
                list(threads.map(self._keep_blob, blobs, blobs.values()))
        for stored in self._writer.append(records, self.experiment):
            self._index(stored)
        if len(self._fresh) > _MOST_FRESH:
            self._fresh.clear()
        for key, _, attempt in records:
            if attempt.result.digest and len(attempt.output) <= _LARGEST_FRESH and key not in self._competing:
                self._fresh[key] = attempt.output

    def _keep_blob(self, digest: str, content: bytes) -> None:
        if not self.blob_path(digest).exists():
            files.write_atomically(self.blob_path(digest), content)

    def blob_path(self, digest: str) -> Location:
        return self.data / "blobs" / digest[:2] / digest

    def files(self, record: Record) -> dict[str, File]:
        named = json.loads(record.result.files) if record.result.files else {}
        return {name: File(digest, cast(Path, self.blob_path(digest))) for name, digest in named.items()}

    def encoded(self, record: Record) -> tuple[bytes, dict[str, File]]:
        """Its output, for `decode_output`."""
        fresh = self._fresh.pop(record.key, None) if record.result.digest else None
        return fresh or (record.output.read() if record.output else b""), self.files(record)

    def output(self, record: Record) -> Output:
        return decode_output(record.output.read() if record.output else b"", self.files(record))
