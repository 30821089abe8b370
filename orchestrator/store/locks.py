"""Exclusive locks, on a disk or on S3.

On a disk a lock is the operating system's file lock. S3 has none, so there a lock is a folder in which each contender
writes an object, its *claim*. The holder is the one whose claim is alone, and it rewrites that claim every few seconds.
"""

import contextlib
import errno
import hashlib
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import psutil
from filelock import FileLock

from actors import clock
from orchestrator.store import files
from orchestrator.store.bucket import Location, Remote, StorageError

_RENEW_SECONDS = 3
STALE_SECONDS = 30
"""A claim that has not been renewed for this long is abandoned, and any contender may remove it."""
_SAFE_SECONDS = STALE_SECONDS - 5
"""For this long after a renewal, the holder can be sure that nobody has removed its claim."""


class HeldLock:
    """A lock that this process holds. A lock on a disk is never lost, but one on S3 can be."""

    lost = False
    """Whether another process took the lock while this one was suspended or cut off."""

    @property
    def in_doubt(self) -> bool:
        """Whether the lock may have been lost. The next attempt to renew it settles the question."""
        return False


@contextlib.contextmanager
def held(path: Location, timeout: float) -> Iterator[HeldLock]:
    """Holds the lock for the block. Raises `TimeoutError` if another process keeps it for over `timeout` seconds.

    On S3 the wait can be longer: a holder that has stopped renewing its claim is waited out, for up to `STALE_SECONDS`.
    """
    files.make_folder(path.parent)
    if isinstance(path, Remote):
        with contextlib.closing(_HeldRemoteLock(_claim(path, timeout))) as lock:
            yield lock
    else:
        with FileLock(path).acquire(timeout=timeout):
            yield HeldLock()


def _machine_id() -> str:
    """An id for this host, boot and PID namespace. Processes with the same id can check each other's PIDs."""
    facts = [socket.gethostname(), psutil.boot_time() // 60, os.path.realpath(Path("/proc/self/ns/pid")).split("/")[-1]]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _has_died(claim: Remote) -> bool:
    """Whether the claim was written by a process on this machine that no longer exists."""
    machine, _, rest = claim.name.partition("-")
    return machine == _machine_id() and not psutil.pid_exists(int(rest.partition("-")[0]))


def _claim(folder: Remote, timeout: float) -> Remote:
    """Waits until this process's claim is the only one in the folder, and gives that claim.

    Raises `TimeoutError` after `timeout` seconds, but only once another claim has been seen to be renewed. Each
    contender writes its claim and then lists the folder, so of two at once, at least one sees the other.
    """
    deadline = time.monotonic() + timeout
    first_seen: dict[Remote, int] = {}
    while True:
        ours = folder / f"{_machine_id()}-{os.getpid()}-{uuid.uuid4().hex}"
        ours.write_bytes(b"1")
        # Ages are measured by the server's clock.
        times = {claim: info.mtime_ns for claim, info in folder.listing().items()}
        if (now := times.pop(ours, None)) is None:
            ours.unlink()
            raise StorageError(
                errno.EIO, "it does not list what was just written, so it cannot hold a lock", str(folder)
            )
        for claim in [claim for claim in times if now - times[claim] > STALE_SECONDS * 1e9 or _has_died(claim)]:
            claim.unlink()
            del times[claim]
        if not times:
            return ours
        ours.unlink()
        # A claim that is not renewed may be a crashed run's, and is waited out.
        renewed = [claim for claim, written in times.items() if written > first_seen.setdefault(claim, written)]
        if renewed and time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(random.uniform(0.2, 1))


class _HeldRemoteLock(HeldLock):
    """A lock on S3, whose claim a thread renews until `close`."""

    def __init__(self, claim: Remote) -> None:
        self._claim = claim
        self._renewed = self._tried = clock.real()
        self._released = threading.Event()
        self._renewing = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewing.start()

    @property
    def in_doubt(self) -> bool:
        return not self.lost and clock.real() - self._tried > _SAFE_SECONDS

    def _keep_renewing(self) -> None:
        while not (self._released.wait(_RENEW_SECONDS) or self.lost):
            with contextlib.suppress(OSError):
                self._renew()
            self._tried = clock.real()

    def _renew(self) -> None:
        """Rewrites the claim, or sets `lost`.

        After a long gap another process may have taken the lock. It would then have removed this claim, and written its
        own.
        """
        began = clock.real()
        if began - self._renewed > _SAFE_SECONDS and not self._claim.exists():
            self.lost = True
            return
        self._claim.write_bytes(b"1")
        if clock.real() - self._renewed > _SAFE_SECONDS and self._claim.parent.listing().keys() != {self._claim}:
            self.lost = True
            self._claim.unlink()
        self._renewed = began

    def close(self) -> None:
        self._released.set()
        self._renewing.join()
        with contextlib.suppress(OSError):
            self._claim.unlink()
