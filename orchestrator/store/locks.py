"""One holder at a time, on a disk or on S3."""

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

_BEAT_SECONDS = 3
STALE_SECONDS = 30
_SAFE_SECONDS = STALE_SECONDS - 5


class HeldLock:
    """A lock that is held. One on a disk is never lost."""

    lost = False
    """Another took it while this process was suspended or cut off."""

    @property
    def in_doubt(self) -> bool:
        """Whether it may have been lost, which will soon be known."""
        return False


@contextlib.contextmanager
def held(path: Location, patience: float) -> Iterator[HeldLock]:
    """Raises `TimeoutError` if another holds it for longer than `patience` seconds."""
    files.make_folder(path.parent)
    if isinstance(path, Remote):
        with contextlib.closing(_HeldRemoteLock(_claim(path, patience))) as hold:
            yield hold
    else:
        with FileLock(path).acquire(timeout=patience):
            yield HeldLock()


def _machine() -> str:
    """The same wherever a process id means the same process."""
    marks = [socket.gethostname(), psutil.boot_time() // 60, os.path.realpath(Path("/proc/self/ns/pid")).split("/")[-1]]
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:16]


def _has_died(claim: Remote) -> bool:
    machine, _, rest = claim.name.partition("-")
    return machine == _machine() and not psutil.pid_exists(int(rest.partition("-")[0]))


def _claim(folder: Remote, patience: float) -> Remote:
    """Each writes its claim and then lists the claims, so of two at once, at least one sees the other."""
    deadline = time.monotonic() + patience
    first_seen: dict[Remote, int] = {}
    while True:
        (ours := folder / f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex}").write_bytes(b"1")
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
        renewed = [claim for claim, beat in times.items() if beat > first_seen.setdefault(claim, beat)]
        if renewed and time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(random.uniform(0.2, 1))


class _HeldRemoteLock(HeldLock):
    def __init__(self, claim: Remote) -> None:
        self._claim = claim
        self._renewed = self._tried = clock.real()
        self._over = threading.Event()
        self._renewing = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewing.start()

    @property
    def in_doubt(self) -> bool:
        return not self.lost and clock.real() - self._tried > _SAFE_SECONDS

    def _keep_renewing(self) -> None:
        while not (self._over.wait(_BEAT_SECONDS) or self.lost):
            with contextlib.suppress(OSError):
                self._renew()
            self._tried = clock.real()

    def _renew(self) -> None:
        """After a long silence another may have taken the lock, and would then have removed this claim."""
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
        self._over.set()
        self._renewing.join()
        with contextlib.suppress(OSError):
            self._claim.unlink()
