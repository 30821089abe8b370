"""Waits for a worker to end, and then ends the programs that its plug-ins started, even in sessions of their own.

Usage: python -I -S reaper.py WORKER_PID NAME=VALUE

A program is the worker's if it inherited that variable, or if it was seen among the worker's descendants. What runs
under `watchdog.py` is left to that watchdog, which may have a container to remove. This file runs alone, so that it
starts in milliseconds: it imports only the standard library.
"""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator

_POLL_SECONDS = 0.1
_POLLS_BETWEEN_SCANS = 5
_KILLING_ROUNDS = 20
_START_TIME = 19
"""Where a process's start time is among the fields that `_status` gives."""
_WATCHDOG = os.fsencode(os.path.join(os.path.dirname(os.path.abspath(__file__)), "watchdog.py"))
Process = tuple[int, bytes]
"""A process's id and its start time, which together are never reused."""


def _read(pid: int, name: str) -> bytes:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as stream:
        return stream.read()
    return b""


def _status(pid: int) -> list[bytes]:
    """The fields of a process's `stat` file that follow its name. Empty if the process has ended."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return [] if fields[:1] == [b"Z"] else fields


def _is_watchdog(pid: int) -> bool:
    return _WATCHDOG in _read(pid, "cmdline").split(b"\0")


def _is_under_a_watchdog(pid: int) -> bool:
    return pid > 1 and (_is_watchdog(pid) or any(_is_under_a_watchdog(int(parent)) for parent in _status(pid)[1:2]))


def _descendants(pid: int) -> Iterator[Process]:
    """A process's descendants, apart from this reaper, the watchdogs and what runs under them."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            for child in map(int, _read(pid, f"task/{thread}/children").split()):
                if child != os.getpid() and not _is_watchdog(child) and (status := _status(child)):
                    yield child, status[_START_TIME]
                    yield from _descendants(child)


def _is_alive(process: Process) -> bool:
    return _status(process[0])[_START_TIME : _START_TIME + 1] == [process[1]]


def _left_behind(seen: set[Process], mark: bytes) -> set[int]:
    """The live processes to end: those `seen`, those with the mark in their environment, and their descendants."""
    found = {process[0] for process in seen if _is_alive(process)}
    found |= {pid for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if mark in _read(pid, "environ")}
    found |= {child for pid in found for child, _ in _descendants(pid)}
    return {pid for pid in found if _status(pid) and not _is_under_a_watchdog(pid)}


def main(worker: int, mark: bytes) -> None:
    seen: set[Process] = set()
    polls = 0
    while os.getppid() == worker:
        if polls % _POLLS_BETWEEN_SCANS == 0:
            seen = {*filter(_is_alive, seen), *_descendants(worker)}
        polls += 1
        time.sleep(_POLL_SECONDS)
    # A program may start another just before it is ended.
    for _ in range(_KILLING_ROUNDS):
        if not (left := _left_behind(seen, mark)):
            return
        for pid in left:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


if __name__ == "__main__":
    main(int(sys.argv[1]), os.fsencode(sys.argv[2]))
