"""Runs a program, and ends it with all its descendants when it exits, on SIGTERM, or when its owner dies.

Usage: python -I -S guard.py OWNER_PID GRACE_SECONDS PROGRAM [ARG...]

The program gets SIGTERM first, and SIGKILL after the grace period.
This file runs alone, so that it starts in milliseconds: it imports only the standard library.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time

CANNOT_RUN = 127
_PR_SET_CHILD_SUBREAPER = 36
_LOOK_SECONDS = 0.1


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
    """Each death hands its children to this process, so this reaches those that left the group too."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.wait()


def main(owner: int, grace: float, command: list[str]) -> int:
    """Gives the program's exit status, or 128 plus the signal that ended it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        # Ray's workers block SIGINT and Python ignores SIGPIPE; the program should inherit neither.
        program = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigmask=(), setsigdef=(signal.SIGPIPE, signal.SIGINT)
        )
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_RUN

    def watch() -> None:
        # Only the main thread runs handlers, and it wakes only for a signal that is delivered to it.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        while os.getppid() == owner and not stop.wait(_LOOK_SECONDS):
            pass
        _signal_group(program, signal.SIGTERM)
        time.sleep(grace)
        _signal_group(program, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    status = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
    _signal_group(program, signal.SIGKILL)
    if sys.platform == "linux":
        _end_orphans()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
