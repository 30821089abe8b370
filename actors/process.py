"""Running a program with a deadline and bounded output, leaving nothing behind."""

import asyncio
import contextlib
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from actors import guard


@dataclass(frozen=True)
class Finished:
    status: int
    """The exit status, or 128 plus the signal that ended it."""
    stdout: bytes
    stderr: bytes
    """Its end, if it was longer than the limit."""
    timed_out: bool
    overflowed: bool
    """It was stopped for writing more than the limit to standard output."""


async def run_program(
    command: Sequence[str], *, stdin: bytes, folder: Path, env: Mapping[str, str], seconds: float, output_limit: int
) -> Finished:
    """The program and its descendants end at the deadline, on cancellation, and if this process dies."""
    theirs, ours = os.pipe()
    with open(ours, "wb") as lifeline, open(theirs, "rb") as far_end, tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", guard.__file__, str(theirs), *command),
            stdin=given,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd=folder,
            env=env,
            pass_fds=[theirs],
            start_new_session=True,
        )
        far_end.close()
        stdout, stderr = bytearray(), bytearray()

        async def read_stdout() -> None:
            while process.stdout and (chunk := await process.stdout.read(2**16)):
                stdout.extend(chunk[: output_limit + 1 - len(stdout)])
                if len(stdout) > output_limit:
                    lifeline.close()

        async def read_stderr() -> None:
            while process.stderr and (chunk := await process.stderr.read(2**16)):
                stderr.extend(chunk)
                del stderr[:-output_limit]

        ending = asyncio.gather(process.wait(), read_stdout(), read_stderr())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(ending), seconds)
        timed_out = not ending.done()
        lifeline.close()
        status, *_ = await ending
    status = status if status >= 0 else 128 - status
    return Finished(status, bytes(stdout[:output_limit]), bytes(stderr), timed_out, len(stdout) > output_limit)
