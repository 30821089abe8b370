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

from orchestrator.store import files
from orchestrator.store.bucket import Location, Remote, StorageError

_BEAT_SECONDS = 3
STALE_SECONDS = 30


def held(path: Location, patience: float) -> contextlib.AbstractContextManager[object]:
    """Raises `TimeoutError` if another holds it for longer than `patience` seconds."""
    files.make_folder(path.parent)
    return _claimed(path, patience) if isinstance(path, Remote) else FileLock(path).acquire(timeout=patience)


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


@contextlib.contextmanager
def _claimed(folder: Remote, patience: float) -> Iterator[None]:
    ours, over = _claim(folder, patience), threading.Event()

    def renew() -> None:
        while not over.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError):
                ours.write_bytes(b"1")

    (renewing := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        renewing.join()
        with contextlib.suppress(OSError):
            ours.unlink()
