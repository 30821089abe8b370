"""Runs a program, and ends it with all its descendants when it exits, on SIGTERM, or when its owner dies.

Usage: python -I -S watchdog.py OWNER_PID GRACE_SECONDS LEASE PROGRAM [ARG...]

The program gets SIGTERM first, and SIGKILL after the grace period. LEASE is empty, or the file of a licence lease:
then the watchdog also ends the program if the lease is lost, and the seat is taken until both have ended.
This file runs alone, so that it starts in milliseconds: it imports only the standard library.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

CANNOT_RUN = 127
LEASE_SECONDS = 60
RELAYED = ".relayed"
"""The suffix of a lease that the driver renews from another machine. Its modification time is its expiry."""
_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.1
_LAST_CHANCE_SECONDS = 2


def lease_stands(path: str) -> bool:
    """Whether a lease is still valid: its file exists and, if it is relayed, has not expired."""
    try:
        return os.stat(path).st_mtime > time.time() or not path.endswith(RELAYED)
    except FileNotFoundError:
        return False


def join_lease(path: str) -> int:
    """Opens a descriptor that keeps the lease's seats taken until it is closed.

    Raises `OSError` if the lease has ended.
    """
    descriptor = os.open(path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    if not lease_stands(path):
        os.close(descriptor)
        raise FileNotFoundError(0, "its licence lease has ended", path)
    return descriptor


def watch_lease(path: str, over: threading.Event, on_loss: Callable[[], object]) -> None:
    """Renews the lease until `over` is set, and calls `on_loss` if it is lost.

    A lease is lost if it is deleted, or cannot be renewed for `LEASE_SECONDS`. A relayed lease is only watched.
    """
    if path.endswith(RELAYED):
        while not over.wait(_POLL_SECONDS):
            if not lease_stands(path):
                on_loss()
                break
        return
    renewed = time.time()  # 0 once the lease has been deleted.

    def renew() -> None:
        # On a thread of its own, since a call to a network file system can hang.
        nonlocal renewed
        while renewed and not over.wait(1):
            began = time.time()
            try:
                os.utime(path)
                renewed = began
            except OSError as error:
                if isinstance(error, FileNotFoundError):
                    renewed = 0

    threading.Thread(target=renew, daemon=True).start()
    overdue_polls = 0
    # After a pause of the whole machine, a renewal gets a moment to succeed.
    while not over.wait(_POLL_SECONDS):
        overdue_polls = overdue_polls + 1 if time.time() - renewed > LEASE_SECONDS else 0
        if not renewed or overdue_polls > _LAST_CHANCE_SECONDS / _POLL_SECONDS:
            on_loss()
            return


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _end_orphans() -> None:
    """Kills every remaining descendant, even those that left the program's process group.

    This process is a subreaper, so it inherits the children of each one that dies.
    """
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.wait()


def main(owner: int, grace: float, lease: str, command: list[str]) -> int:
    """Runs the program, and gives its exit status, 128 plus the signal that ended it, or `CANNOT_RUN`."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        if lease:
            os.set_inheritable(join_lease(lease), True)
        # Ray's workers block SIGINT and Python ignores SIGPIPE; the program should inherit neither.
        program = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigmask=(), setsigdef=(signal.SIGPIPE, signal.SIGINT)
        )
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_RUN

    def watch() -> None:
        while os.getppid() == owner and not stop.wait(_POLL_SECONDS):
            pass
        _signal_group(program, signal.SIGTERM)
        time.sleep(grace)
        _signal_group(program, signal.SIGKILL)

    # Only the main thread runs handlers, and it wakes only for a signal that is delivered to it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=watch, daemon=True).start()
    if lease:
        threading.Thread(target=watch_lease, args=[lease, stop, stop.set], daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    status = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
    _signal_group(program, signal.SIGKILL)
    if sys.platform == "linux":
        _end_orphans()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3], sys.argv[4:]))
