"""The ledger: a folder with a file for each running sweep, each lease, and each place in the queue.

Whatever uses an entry keeps a lock on its file, so on one machine the kernel says exactly when a seat is free. Another
machine's entry must also have been silent for so long that its watchdogs have ended its processes.
"""

import contextlib
import fcntl
import json
import math
import os
import socket
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from actors.programs.watchdog import LEASE_SECONDS

Features = Mapping[str, int]
"""Seats, by the feature's name in lower case."""

FORMAT = 1
REISSUE_SECONDS = LEASE_SECONDS + 90
"""How long another machine's entry must have been silent before its seats are given out again."""
_QUEUE_SECONDS = 15
"""A sweep that has been silent for this long, as after Ctrl-Z, holds up no one, but keeps its place."""
_LOCK_SECONDS = 0.5
_CLOSING_TRIES, _CLOSING_PAUSE = 40, 0.05


def default_folder() -> Path:
    # Not under HOME or TMPDIR, which differ between one user's jobs on one machine.
    return Path(f"/tmp/benchgrid-ledger-{os.getuid()}")


def _machine() -> str:
    """An id for this machine's running kernel, within which file locks can be trusted."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    return boot.read_text().strip() if boot.exists() else socket.gethostname()


@dataclass(frozen=True)
class LedgerEntry:
    """One file of the ledger: a running `sweep`, a `lease`, or a `wait` in the queue."""

    path: Path
    facts: dict[str, Any]
    silent_for: float
    """Seconds since the file was last touched."""

    @property
    def kind(self) -> str:
        return self.path.name.partition("-")[0]


def _remove_if_unused(path: Path, silent_for: float, facts: Mapping[str, Any]) -> bool:
    """Removes an entry's file if no process locks it and it has been silent long enough. Returns whether it was unused.

    Silence is needed only of another machine's entry, or of one whose `facts` ask for it.
    """
    elsewhere = facts.get("machine") not in (None, _machine())
    silence_needed = facts.get("silence") or (REISSUE_SECONDS if elsewhere else 0)
    if silent_for < silence_needed:
        return False
    with open(path, "r+") as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        with contextlib.suppress(PermissionError):
            path.unlink()
    return True


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[list[LedgerEntry]]:
    """Locks the ledger for the block, removes its unused entries, and gives the rest.

    Raises `TimeoutError` if the ledger is busy, and `OSError` if a newer Benchgrid is using it.
    """
    with FileLock(folder / "ledger.lock", mode=0o666).acquire(_LOCK_SECONDS, poll_interval=0.002):
        # Machines' clocks differ, so ages are measured by the file system's.
        now, entries = _touched(folder / "clock"), []
        for path in folder.glob("*-*.json"):
            with contextlib.suppress(FileNotFoundError):
                facts: dict[str, Any] = {}
                with contextlib.suppress(ValueError):
                    facts = json.loads(path.read_text())
                silent_for = now - path.stat().st_mtime
                if not _remove_if_unused(path, silent_for, facts) and facts:
                    entries.append(LedgerEntry(path, facts, silent_for))
        if any(entry.facts["format"] > FORMAT for entry in entries):
            raise OSError(0, "a newer Benchgrid is using it", str(folder))
        yield entries


def _touched(path: Path) -> float:
    """Touches a file, and gives the time by the file system's clock."""
    if not path.exists():
        path.touch()
        path.chmod(0o666)
    os.utime(path)
    return path.stat().st_mtime


def _of_kind(kind: str, entries: list[LedgerEntry]) -> list[LedgerEntry]:
    """The entries of one kind. Waiting ones come in the order of the queue."""
    return sorted((entry for entry in entries if entry.kind == kind), key=lambda entry: entry.facts.get("place", 0))


def _held(entries: list[LedgerEntry]) -> Counter[str]:
    return sum((Counter(lease.facts["features"]) for lease in _of_kind("lease", entries)), Counter())


def _caps(entries: list[LedgerEntry]) -> dict[str, int]:
    """For each feature, the lowest cap that any running sweep sets."""
    caps: dict[str, int] = {}
    for sweep in _of_kind("sweep", entries):
        caps |= {name: min(cap, caps.get(name, cap)) for name, cap in sweep.facts["caps"].items()}
    return caps


def snapshot(folder: Path) -> dict[str, Any]:
    """The ledger as JSON values: the running sweeps, the seats held and capped, the leases and the queue."""
    entries: list[LedgerEntry] = []
    if folder.is_dir():
        with _locked(folder) as entries:
            pass
    held, caps = _held(entries), _caps(entries)

    def listed(kind: str) -> list[dict[str, Any]]:
        private = ("format", "machine", "place", "silence")
        return [{k: v for k, v in entry.facts.items() if k not in private} for entry in _of_kind(kind, entries)]

    features = {name: {"held": held[name], "cap": caps.get(name)} for name in sorted({*held, *caps})}
    return {"sweeps": listed("sweep"), "features": features, "holding": listed("lease"), "waiting": listed("wait")}


class Ledger:
    """One sweep's part in a ledger. For each feature it has one place in the queue, so sweeps take turns."""

    def __init__(self, folder: Path, name: str, caps: Features, silence: float = 0) -> None:
        """Enters the sweep `name` in the ledger with its cap on each feature, waiting while the ledger is busy.

        `silence` is for leases that are used where no file lock shows it: they last that many seconds past their last
        touch.
        """
        self.folder = folder
        self._silence = silence
        self._owner = {"sweep": name, "host": socket.gethostname(), "pid": os.getpid()}
        self._open: dict[Path, IO[str]] = {}
        self._waiting: dict[Path, dict[str, Any]] = {}
        self._caps = dict(caps)
        folder.mkdir(parents=True, exist_ok=True)
        while True:
            with contextlib.suppress(TimeoutError), _locked(folder):
                self._sweep = self._write("sweep", {"caps": self._caps, "progress": ""})
                return

    def _write(self, kind: str, facts: Mapping[str, Any], path: Path | None = None) -> Path:
        """Writes a new entry, or rewrites the one at `path` if that still exists, and gives the entry's path.

        Call it only under the ledger's lock, so that no one reads half an entry.
        """
        if path not in self._open or not path.exists():
            self.release(path)
            path = self.folder / f"{kind}-{uuid.uuid4().hex}.json"
            self._open[path] = open(path, "w+")  # noqa: SIM115
            fcntl.flock(self._open[path], fcntl.LOCK_SH)
            path.chmod(0o666)
        stream = self._open[path]
        stream.seek(0)
        json.dump({"format": FORMAT, "machine": _machine(), **self._owner, "since": time.time(), **facts}, stream)
        stream.truncate()
        return path

    def take(self, features: Features, purpose: str, outer_caps: Mapping[str, float], host: str = "") -> Path | None:
        """Takes a lease on all the features and gives its file, or else returns None and queues the sweep for them.

        `outer_caps` are limits from outside the ledger, such as the licence server's. `host` names the machine that
        will use the seats, if it is not this one. Raises `TimeoutError` if the ledger is busy.
        """
        with _locked(self.folder) as entries:
            caps, taken, queue = _caps(entries), _held(entries), _of_kind("wait", entries)

            def cap(name: str) -> float:
                return min(caps.get(name, math.inf), outer_caps.get(name, math.inf))

            own = [e for e in queue if e.path in self._waiting and features.keys() & e.facts["features"].keys()]
            # Seats that sweeps ahead in the queue are waiting for count as taken.
            for earlier in queue:
                if earlier in own:
                    break
                wants = earlier.facts["features"]
                if earlier.silent_for < _QUEUE_SECONDS and all(count <= cap(name) for name, count in wants.items()):
                    taken.update(wants)
            wanted = {"features": dict(features), "purpose": purpose}
            if all(taken[name] + count <= cap(name) for name, count in features.items()):
                self._leave(entry.path for entry in own)
                return self._write("lease", wanted | {"silence": self._silence, "host": host or self._owner["host"]})
            if [self._waiting[entry.path] for entry in own] != [wanted]:
                last = max((entry.facts["place"] for entry in queue), default=0)
                kept = {name: own[0].facts[name] for name in ("place", "since")} if own else {"place": last + 1}
                self._leave(entry.path for entry in own)
                self._waiting[self._write("wait", wanted | kept)] = wanted
            return None

    def withdraw(self, still_wanted: Set[str] = frozenset()) -> None:
        """Gives up this sweep's places in the queue, except those for the features that are `still_wanted`."""
        self._leave([path for path, wanted in self._waiting.items() if still_wanted.isdisjoint(wanted["features"])])

    def _leave(self, places: Iterable[Path]) -> None:
        for path in places:
            del self._waiting[path]
            self.release(path)
            path.unlink(missing_ok=True)

    def release(self, lease: Path | None) -> None:
        """Lets go of a lease. Its seats are free once every process that holds it has ended."""
        if lease in self._open:
            self._open.pop(lease).close()

    def contested(self, outer_caps: Mapping[str, float]) -> set[str]:
        """The features that another sweep waits for, or of which more are held than a cap now allows."""
        with _locked(self.folder) as entries:
            caps, held = _caps(entries), _held(entries)
        others = [e for e in _of_kind("wait", entries) if e.path not in self._waiting and e.silent_for < _QUEUE_SECONDS]
        over = {name for name in held if held[name] > min(caps.get(name, math.inf), outer_caps.get(name, math.inf))}
        return over | {name for entry in others for name in entry.facts["features"]}

    def beat(self, progress: str) -> None:
        """Marks this sweep and its leases as alive, and records its `progress`. Call it every few seconds.

        Raises `TimeoutError` if the ledger is busy.
        """
        with _locked(self.folder):
            self._sweep = self._write("sweep", {"caps": self._caps, "progress": progress}, self._sweep)
            for path in self._open:
                with contextlib.suppress(FileNotFoundError):
                    os.utime(path)

    def close(self) -> None:
        """Takes this sweep out of the ledger.

        A lease that a running program still holds lasts until that program ends.
        """
        ours = list(self._open)
        for path in ours:
            self.release(path)
        # Only this machine can tell at once that the entries are unused, so it waits briefly to remove them.
        for _ in range(_CLOSING_TRIES):
            with contextlib.suppress(OSError), _locked(self.folder):
                if not any(path.exists() for path in ours):
                    return
            time.sleep(_CLOSING_PAUSE)
