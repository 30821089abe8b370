"""`gc`: merges small segments, and removes what no revision uses."""

import contextlib
import hashlib
import itertools
import json
import uuid
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from orchestrator.api import BadInput
from orchestrator.store import files, locks
from orchestrator.store.backends import LARGEST_SEGMENT, SegmentBackend, backend_of
from orchestrator.store.bucket import Location
from orchestrator.store.revisions import Revisions
from orchestrator.store.segments import Record, intact, read_segment
from orchestrator.store.steps import check_format
from orchestrator.text.suggest import suggest

_SMALL = LARGEST_SEGMENT // 8
_BATCH_BYTES = 16 * 2**20


@dataclass
class CollectionCounts:
    steps_kept: int = 0
    steps_removed: int = 0
    paid_steps_removed: int = 0
    paid_usd: float = 0
    files_removed: int = 0
    bytes_freed: int = 0
    segments_merged: int = 0
    segments_damaged: int = 0


def collection_marker(data: Location) -> Any:
    """Changes when a collection starts, and when it ends."""
    return files.read_json(data / "collected.json")


def require_no_collection(data: Location, earlier_marker: Any) -> None:
    """A sweep calls this once it holds its own lock, which keeps later collections out."""
    with contextlib.suppress(TimeoutError), locks.held(data / "gc.lock", 1):
        if collection_marker(data) == earlier_marker:
            return
    raise BadInput("`benchgrid gc` is at work on this store. Run this again when it has ended.")


def _size(record: Record) -> int:
    return sum(span.length for span in (record.output, record.transcript) if span)


def _is_whole(local_copy: Any, records: Sequence[Record]) -> bool:
    try:
        with pa.memory_map(local_copy.__fspath__()) as source:
            rows = sum(batch.num_rows for batch in pa.ipc.open_stream(source))
    except (OSError, pa.ArrowException):
        return False
    return rows == len(records) and all(intact(record.output, record.transcript) for record in records)


class _Survey:
    def __init__(self, backend: SegmentBackend, living: Set[str], borrowed: Set[str]) -> None:
        self.counts = CollectionCounts()
        self.blobs: set[str] = set()
        self.rewritten: dict[Any, tuple[Any, list[bool]]] = {}
        """By segment, its local copy and which of its records stay."""
        seen: set[bytes] = set()
        sizes = files.sizes(backend.folder)
        for segment in backend.segments():
            records = list(read_segment(copy := backend.local(segment)))
            # A damaged segment may yet be repaired by hand, so it stays as it is.
            whole, stays = _is_whole(copy, records), []
            self.counts.segments_damaged += not whole
            for record in records:
                identity = hashlib.sha256(repr(record[:5]).encode()).digest()[:16]
                used = record.experiment in living or record.key in borrowed
                stays.append(not whole or (used and identity not in seen))
                self._count(record, stays=stays[-1], again=identity in seen)
                if whole:
                    seen.add(identity)
            if whole and (not all(stays) or sizes[segment] < _SMALL):
                self.rewritten[segment] = copy, stays
        if len(self.rewritten) == 1 and all(all(stays) for _, stays in self.rewritten.values()):
            self.rewritten = {}
        self.counts.segments_merged = len(self.rewritten)

    def _count(self, record: Record, *, stays: bool, again: bool) -> None:
        result, counts = record.result, self.counts
        if stays:
            counts.steps_kept += 1
            self.blobs.update(json.loads(result.files).values() if result.files else ())
            return
        counts.bytes_freed += _size(record)
        if not again:
            counts.steps_removed += 1
            counts.paid_steps_removed += result.cost_usd != 0 and result.status != "error"
            counts.paid_usd += result.cost_usd or 0

    def batches(self) -> Iterator[list[Record]]:
        batch, size = [], 0
        for copy, stays in self.rewritten.values():
            for record in itertools.compress(read_segment(copy), stays):
                batch.append(record)
                if (size := size + _size(record) + 1000) >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        yield from filter(None, [batch])


def _rewrite(backend: SegmentBackend, survey: _Survey) -> None:
    """The old segments go only once the new are durable. Stopped between, the store holds records twice."""
    batches = survey.batches()
    for first in batches:
        with contextlib.closing(backend.writer()) as writer:
            for batch in itertools.chain([first], itertools.islice(batches, LARGEST_SEGMENT // _BATCH_BYTES - 1)):
                writer.copy(batch)
    for segment in survey.rewritten:
        backend.remove(segment)


def collect(
    root: Location, forget: Sequence[str], approve: Callable[[CollectionCounts], bool], *, dry_run: bool
) -> dict[str, Any]:
    """An experiment uses all that it ran and all that it reused. `approve` is asked before paid work is removed."""
    data = root / "_data"
    if not check_format(data):
        raise BadInput(f"there is no store at {root}")
    with contextlib.ExitStack() as stack:
        try:
            hold = stack.enter_context(locks.held(data / "gc.lock", 5))
        except TimeoutError:
            raise BadInput("another `benchgrid gc` is at work on this store") from None
        experiments = {folder.name: Revisions(folder) for folder in files.children(data / "experiments")}
        for name in set(forget) - experiments.keys():
            raise BadInput(f'--forget: the store has no experiment "{name}". {suggest(name, experiments)}')
        for name, revisions in experiments.items():
            if not name.startswith("."):
                stack.enter_context(revisions.locked(f'"{name}" is running on this store. Collect when it has ended.'))
        living = experiments.keys() - set(forget)
        survey = _Survey(
            backend := backend_of(data), living, {key for n in living for key in experiments[n].borrowed()}
        )
        unused = {path: size for path, size in files.sizes(data / "blobs").items() if path.name not in survey.blobs}
        if survey.counts.segments_damaged:
            unused = {}  # Its unreadable records may name any of them.
        survey.counts.files_removed = len(unused)
        survey.counts.bytes_freed += sum(unused.values())
        if not dry_run:
            if survey.counts.paid_steps_removed and not approve(survey.counts):
                raise BadInput("Nothing was removed. To remove work that may have cost money, pass --yes.")
            if hold.lost or hold.in_doubt:
                raise BadInput(
                    "Nothing was removed: `gc` was suspended for so long that it lost its lock. Run it again."
                )
            files.write_json(data / "collected.json", uuid.uuid4().hex)
            for name in forget:
                (root / name / "trials.arrow").unlink(missing_ok=True)
                files.remove_tree(experiments[name].folder)
            _rewrite(backend, survey)
            for path in unused:
                path.unlink()
            files.write_json(data / "collected.json", uuid.uuid4().hex)
    for name in () if dry_run else forget:
        # Renewing a lock on S3 may have brought its folder back.
        files.remove_tree(experiments[name].folder)
    return {"store": str(root), "dry_run": dry_run, "experiments": sorted(living), **asdict(survey.counts)}
