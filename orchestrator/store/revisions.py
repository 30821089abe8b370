"""An experiment's numbered revisions: one for each state of its resolved plan."""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from orchestrator.api import BadInput
from orchestrator.store import files, locks
from orchestrator.store.bucket import Location


@dataclass(frozen=True)
class Revision:
    """
    plan.json      agents, environments and steps, with their settings and digests; written last
    tasks.arrow    each task's digests
    approved       present once the user has agreed to buy this plan's trials again
    trials.arrow   the trials as last seen
    summary.json   their headline figures
    timeline.json  for each of its runs, what the workers and seats were doing
    report.html    the latest report, which MLflow is to hold
    """

    folder: Location

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @functools.cached_property
    def plan(self) -> dict[str, Any]:
        return files.read_json(self.folder / "plan.json") or {}

    def tasks(self) -> pa.Table | None:
        return files.read_table(self.folder / "tasks.arrow")

    def trials(self) -> pa.Table | None:
        return files.read_table(self.folder / "trials.arrow")

    def summary(self) -> dict[str, Any] | None:
        return files.read_json(self.folder / "summary.json")  # type: ignore[no-any-return]

    def timeline(self) -> list[dict[str, Any]]:
        return files.read_json(self.folder / "timeline.json") or []

    def write_timeline(self, runs: list[dict[str, Any]]) -> None:
        files.write_json(self.folder / "timeline.json", runs)

    def report(self) -> bytes | None:
        path = self.folder / "report.html"
        return path.read_bytes() if path.exists() else None

    def write_report(self, page: bytes) -> None:
        files.write_atomically(self.folder / "report.html", page)

    @property
    def approved(self) -> bool:
        return (self.folder / "approved").exists()

    def approve(self) -> None:
        files.write_atomically(self.folder / "approved", b"")


@dataclass(frozen=True)
class Revisions:
    folder: Location

    @classmethod
    def of(cls, data: Location, experiment: str) -> "Revisions":
        return cls(data / "experiments" / experiment)

    def all(self) -> list[Revision]:
        """Oldest first."""
        with files.reported("read"):
            found = [Revision(path) for path in files.children(self.folder) if path.name.isdecimal()]
        return sorted((revision for revision in found if revision.plan), key=lambda revision: revision.number)

    def open(self, plan: dict[str, Any], tasks: Callable[[], pa.Table]) -> Revision:
        """The latest revision if it has this plan; otherwise a new one."""
        existing = self.all()
        if existing and existing[-1].plan["digest"] == plan["digest"]:
            return existing[-1]
        folder = self.folder / f"{existing[-1].number + 1 if existing else 1:04}"
        files.write_table(tasks(), folder / "tasks.arrow")
        files.write_json(folder / "plan.json", {**plan, "id": uuid.uuid4().hex})
        return Revision(folder)

    def borrowed(self) -> set[str]:
        """The keys of the steps that any revision reused from other experiments."""
        path = self.folder / "borrowed.arrow"
        if (table := files.read_table(path)) is None and path.exists():
            raise BadInput(f"store: {path} is damaged, so what it reused is unknown. Delete it, and run it again.")
        return set(table["key"].to_pylist()) if table else set()

    def borrow(self, keys: Set[str]) -> None:
        if not keys <= (known := self.borrowed()):
            files.write_table(pa.table({"key": sorted(known | keys)}), self.folder / "borrowed.arrow")

    @contextlib.contextmanager
    def locked(self, refusal: str = "") -> Iterator[None]:
        """Held for a whole run, since two runs of one experiment would buy the same trials."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locks.held(self.folder / "run.lock", 1))
            except TimeoutError:
                usual = f'"{self.folder.name}" is already running on this store. Wait, or set another name.'
                raise BadInput(refusal or usual) from None
            yield
