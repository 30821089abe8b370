"""Runs a program with a deadline and bounded output, and leaves no process behind."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from actors import clock
from actors.programs import reaper, watchdog

lease: ContextVar[str] = ContextVar("lease", default="")
"""The file of the licence lease that programs started now will hold."""
_START_SECONDS = 120
_WORKER_MARK = "BENCHGRID_WORKER"
Deadline = float | Callable[[], Awaitable[object]]
"""Seconds, or a function that returns when the time is up."""


@dataclass(frozen=True)
class Launch:
    """A program to start on this machine."""

    command: Sequence[str]
    env: Mapping[str, str]
    folder: Path
    grace: float = 1
    """Seconds that the program gets between SIGTERM and SIGKILL."""

    def guarded(self) -> list[str]:
        """The command that runs the program under `watchdog.py`.

        The watchdog ends the program and its descendants on SIGTERM, when this process dies, or if the current licence
        lease is lost.
        """
        terms = str(os.getpid()), str(self.grace), lease.get()
        return [sys.executable, "-I", "-S", watchdog.__file__, *terms, *self.command]


@dataclass(frozen=True)
class Finished:
    """How a program ended, and what it printed."""

    status: int
    """The exit status, or 128 plus the signal that ended it."""
    stdout: bytes
    stderr: bytes
    """Standard error; only its end, if it was longer than the limit."""
    timed_out: bool
    overflowed: bool
    """Whether the program was stopped for writing more than the limit to standard output."""
    out_of_memory: bool = False
    """Whether one of its processes was killed at the memory limit of a Docker container."""


async def run_program(
    launch: Launch, *, stdin: bytes, deadline: Deadline, output_limit: int, up: bytes = b""
) -> Finished:
    """Runs a program, without a sandbox, and gives its status and output. A failure or a time-out raises nothing.

    The program and its descendants end at the deadline, on cancellation, if this process dies, and once standard output
    passes `output_limit` bytes. With `up`, the time starts only when standard error shows those bytes, and the program
    times out if they do not come within `_START_SECONDS`.
    """
    with tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        process = await asyncio.create_subprocess_exec(
            *launch.guarded(),
            stdin=given,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd=launch.folder,
            env=launch.env,
            start_new_session=True,
        )
    stdout, stderr, is_up = bytearray(), bytearray(), asyncio.Event()

    def stop() -> None:
        # `process.terminate` would poll, and could take the exit status from under the event loop.
        with contextlib.suppress(ProcessLookupError):
            if process.returncode is None:
                os.kill(process.pid, signal.SIGTERM)

    async def read_stdout() -> None:
        while process.stdout and (chunk := await process.stdout.read(2**16)):
            had = len(stdout)
            stdout.extend(chunk[: output_limit + 1 - had])
            if had <= output_limit < len(stdout):
                stop()

    async def read_stderr() -> None:
        while process.stderr and (chunk := await process.stderr.read(2**16)):
            stderr.extend(chunk)
            if not is_up.is_set() and up in stderr:
                is_up.set()
            del stderr[:-output_limit]

    async def expire() -> None:
        with contextlib.suppress(TimeoutError):
            if up:
                async with clock.timeout(_START_SECONDS):
                    await is_up.wait()
            await (deadline() if callable(deadline) else clock.wait_until(clock.now() + deadline))

    ending: asyncio.Future[object] = asyncio.ensure_future(asyncio.gather(process.wait(), read_stdout(), read_stderr()))
    timer: asyncio.Future[object] = asyncio.create_task(expire())
    try:
        await asyncio.wait([ending, timer], return_when=asyncio.FIRST_COMPLETED)
        timed_out = not ending.done()
    finally:
        timer.cancel()
        stop()
        await ending
    status = await process.wait()
    status = status if status >= 0 else 128 - status
    return Finished(status, bytes(stdout[:output_limit]), bytes(stderr), timed_out, len(stdout) > output_limit)


def end_descendants_with_this_process() -> None:
    """Starts `reaper.py`, which ends this process's descendants once it has ended.

    A worker that runs plug-ins needs that, since they start programs without a watchdog.
    """
    mark = uuid.uuid4().hex
    command = [sys.executable, "-I", "-S", reaper.__file__, str(os.getpid()), f"{_WORKER_MARK}={mark}"]
    subprocess.Popen(command, stdin=subprocess.DEVNULL, env={}, cwd="/", start_new_session=True)
    os.environ[_WORKER_MARK] = mark


def is_computing(pid: int) -> bool:
    """Whether one of the process's threads runs or waits for a core throughout the second for which this call blocks.

    A frozen process has no such thread.
    """

    def running_threads() -> set[str]:
        found = set()
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                if (thread / "stat").read_bytes().rpartition(b")")[2].split()[0] == b"R":
                    found.add(thread.name)
        return found

    running = running_threads()
    for _ in range(10):
        time.sleep(0.1)
        running &= running_threads()
    return bool(running)
