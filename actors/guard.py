"""Runs a program, and ends it with all its descendants when it exits or when its owner lets go.

Usage: python -I -S guard.py LIFELINE_FD PROGRAM [ARG...]

The owner holds the other end of the lifeline, a pipe, which therefore closes even if the owner is SIGKILLed.
This file runs alone, so that it starts in milliseconds: it imports only the standard library.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading

CANNOT_RUN = 127
_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _end_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _end_orphans() -> None:
    """Each death hands its children to this process, so this reaches those that left the group too."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.wait()


def main(lifeline: int, command: list[str]) -> int:
    """Gives the program's exit status, or 128 plus the signal that ended it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)
    try:
        # Ray's workers block SIGINT and Python ignores SIGPIPE; the program should inherit neither.
        program = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigmask=(), setsigdef=(signal.SIGPIPE, signal.SIGINT)
        )
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_RUN

    def watch() -> None:
        os.read(lifeline, 1)
        _end_group(program)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: _end_group(program))
    status = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
    _end_group(program)
    if sys.platform == "linux":
        _end_orphans()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
