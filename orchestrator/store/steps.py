"""The store of step results, which all experiments share."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from orchestrator.api import BadInput, File, Output
from orchestrator.store import files
from orchestrator.store.records import decode_output, output_files
from orchestrator.store.segments import NewRecord, Record, SegmentWriter, intact, read_segment

FORMAT = 1


class Store:
    """One experiment's view of a store. Opening it writes nothing.

    <store>/<experiment>/trials.arrow         a view; can be deleted
    <store>/_data/format.json                 the format's version, and the store's id
    <store>/_data/segments/*.arrows           every attempt at every step
    <store>/_data/blobs/<2 hex>/<SHA-256>     files that steps made
    <store>/_data/experiments/<experiment>/   see `Revisions`
    """

    def __init__(self, root: Path, experiment: str) -> None:
        self.data = root / "_data"
        self.view = root / experiment / "trials.arrow"
        self.done: dict[str, Record] = {}
        """By key, the attempt that counts."""
        self.errors: dict[str, list[Record]] = {}
        self.damaged: dict[str, Record] = {}
        self.paid: list[Record] = []
        """The attempts that this experiment ran and that may have cost money, whether they count or not."""
        self._experiment = experiment
        self._writer = SegmentWriter(self.data / "segments", experiment)
        try:
            self._check_format()
            for segment in sorted(self.data.glob("segments/*.arrows")):
                for record in read_segment(segment):
                    self._index(record)
        except OSError as error:
            raise BadInput(f"store: cannot read {error.filename}: {error.strerror}") from None

    def _check_format(self) -> None:
        marker = self.data / "format.json"
        if not marker.exists():
            return
        found = files.read_json(marker)
        if not isinstance(found, dict) or not isinstance(found.get("format"), int):
            raise BadInput(f"store: {marker} is damaged. Restore it, or delete it if this version wrote the store.")
        if found["format"] > FORMAT:
            raise BadInput(f"store: {self.data.parent} has format {found['format']}, and this version reads "
                           f"up to {FORMAT}. Upgrade Benchgrid.")  # fmt: skip

    def create(self) -> str:
        """Makes the store if it is new, and gives its id."""
        files.make_folder(self.data)
        marker = self.data / "format.json"
        with FileLock(self.data / "format.lock"):
            if not marker.exists():
                files.write_json(marker, {"format": FORMAT, "id": uuid.uuid4().hex})
        return str(files.read_json(marker).get("id"))

    def _index(self, record: Record) -> None:
        if record.result.cost_usd != 0 and record.experiment == self._experiment:
            self.paid.append(record)
        if record.result.status == "error":
            self.errors.setdefault(record.key, []).append(record)
        elif (rival := self.done.get(record.key)) is None:
            self.done[record.key] = record
        else:
            self.done[record.key] = min(rival, record, key=lambda each: (not self._readable(each), self._rank(each)))

    def _readable(self, record: Record) -> bool:
        return intact(record.output) and all(
            self.blob_path(file.digest).exists() for file in self.files(record).values()
        )

    def sound(self, record: Record) -> bool:
        """Whether its output can be read. If not, it stops counting, and its step has to run again."""
        if not (readable := self._readable(record)):
            self.damaged[record.key] = self.done.pop(record.key)
        return readable

    def _rank(self, record: Record) -> tuple[bool, float]:
        # Two sweeps at once can both run a step. Each keeps its own, so that resuming changes no score.
        return record.experiment != self._experiment, record.finished

    def commit(self, records: Sequence[NewRecord]) -> None:
        """Makes the records durable, and only then visible."""
        for record in records:
            for digest, content in record.attempt.blobs.items():
                if not self.blob_path(digest).exists():
                    files.write_atomically(self.blob_path(digest), content)
        for stored in self._writer.append(records):
            self._index(stored)

    def blob_path(self, digest: str) -> Path:
        return self.data / "blobs" / digest[:2] / digest

    def files(self, record: Record) -> dict[str, File]:
        return output_files(record.result, lambda digest: File(digest, self.blob_path(digest)))

    def output(self, record: Record) -> Output:
        return decode_output(record.output.read() if record.output else b"", self.files(record))
