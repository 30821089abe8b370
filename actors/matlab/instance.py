"""One running MATLAB or Octave, in a sandbox, with a deadline on everything that is asked of it."""

import asyncio
import contextlib
import os
import secrets
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from actors import clock
from actors.licences import Refused, refusal_in
from actors.matlab.engines import BRIDGE, Engine
from actors.sandbox import Sandbox

OUTPUT_LIMIT = 2**20
INTERRUPT_SECONDS = 3
_QUIT_SECONDS = {"matlab": 15, "octave": 0}
_OCTAVE_SETTINGS = "crash_dumps_octave_core(false); more off; page_screen_output(false);"


class StartFailed(Exception):
    """The engine did not start or was refused a licence, and waiting will not help."""


class CallResult(NamedTuple):
    """How one piece of code ended, and what it printed."""

    ending: Literal["ok", "error", "timeout", "died"]
    output: str
    """What the code printed; only the end, if that was long."""
    error: str = ""


def quoted(text: str | Path) -> str:
    """A MATLAB expression whose value is the text, with its quotes and line breaks. Carriage returns are dropped."""
    lines = ["'" + line.replace("'", "''") + "'" for line in str(text).replace("\r", "").split("\n")]
    return f"[{' char(10) '.join(lines)}]" if lines[1:] else lines[0]


class Instance:
    """One running engine.

    Calls to it must not overlap. After a `timeout` the instance may still be `alive`, with its variables; after `died`
    it is not.
    """

    def __init__(self, engine: Engine, workspace: Path | None = None, hidden: Sequence[Path] = ()) -> None:
        """Prepares an instance that works in the folder `workspace` of this machine, or else in one of its own."""
        self.engine = engine
        self.box = Sandbox(engine.confinement(hidden), workspace)
        self.started_at = 0.0
        self._process: asyncio.subprocess.Process | None = None
        self._stack = contextlib.AsyncExitStack()
        self._output = bytearray()

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def start(self) -> None:
        """Starts the engine.

        Raises `Refused` if the licence server has no seat for now, and otherwise `StartFailed`.
        """
        await self._stack.enter_async_context(self.box)
        try:
            self.box.put(BRIDGE.name, BRIDGE.read_bytes(), folder="door")
            launch = self.box.launch(*self.engine.command(self.box.inside("door")))
            self._process = await asyncio.create_subprocess_exec(
                *launch.guarded(),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                cwd=launch.folder,
                env=launch.env,
                start_new_session=True,
            )
            settings = _OCTAVE_SETTINGS if self.engine.name == "octave" else ""
            ran = await self._exchange(
                f"{settings} cd({quoted(self.box.inside('workspace'))});", self.engine.start_limit
            )
            if ran.ending != "ok":
                said = " ".join(ran.output.split())[-500:]
                if (refusal := refusal_in(ran.output)) and refusal != "lasting":
                    raise Refused(said, refusal)
                cause = f"no answer within {self.engine.start_limit:g} s" if ran.ending == "timeout" else said
                raise StartFailed(f"{self.engine.name} did not start: {cause}")
        except BaseException:
            await self.close(gently=False)
            raise
        self.started_at = time.monotonic()

    async def run(self, code: str, seconds: float) -> CallResult:
        """Evaluates code in the base workspace, and gives how it ended. An error in the code is returned, not raised.

        After `seconds` the code is interrupted, and the engine is killed if that fails.
        """
        self.box.put("call.txt", code.encode(errors="replace"), folder="door")
        # From a file, since an unclosed `if` or quote would swallow whatever followed it on the pipe.
        line = f"eval(fileread({quoted(self.box.inside('door') / 'call.txt')}));"
        try:
            ran = await self._exchange(line, seconds)
        except asyncio.CancelledError:
            await self._recover()
            raise
        if ran.ending == "timeout":
            await self._recover()
        return ran

    async def _recover(self) -> None:
        """Interrupts the running code, and ends the engine if it does not answer afterwards."""
        self._interrupt()
        if (await self._exchange("", INTERRUPT_SECONDS)).ending != "ok":
            await self._end(gently=False)

    def _interrupt(self) -> None:
        word = BRIDGE.name if self.engine.name == "matlab" else "--no-line-editing"
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(self._process.pid).children(recursive=True) if self._process else []
            # The sandbox's own processes repeat the command line, and would die of the signal.
            engines = [each for each in family if each.name() != "bwrap" and word in " ".join(each.cmdline())]
            if engines:
                engines[-1].send_signal(signal.SIGINT)

    async def _exchange(self, line: str, seconds: float) -> CallResult:
        """Sends one line of code, and reads the output up to the mark that is printed after it."""
        assert self._process and self._process.stdin and self._process.stdout
        # A new mark for each call, since that of an interrupted call can still arrive.
        mark = secrets.token_hex(8)
        caught = f"catch benchgrid_error, fprintf('\\n{mark}!%s', {self._message()}); clear benchgrid_error; end"
        flush = " fflush(stdout);" if self.engine.name == "octave" else ""
        self._output.clear()
        ending: Literal["timeout", "died"] = "died"
        try:
            async with clock.timeout(seconds):
                with contextlib.suppress(ConnectionError):
                    self._process.stdin.write(f"try, {line} {caught}; fprintf('\\n{mark}.\\n');{flush}\n".encode())
                    await self._process.stdin.drain()
                while chunk := await self._process.stdout.read(2**16):
                    self._output += chunk
                    del self._output[:-OUTPUT_LIMIT]
                    if f"\n{mark}.\n".encode() in self._output[-len(chunk) - 32 :]:
                        output, failed, error = self._text().partition(f"\n{mark}.")[0].partition(f"\n{mark}!")
                        return CallResult("error" if failed else "ok", output, error)
                await self._process.wait()
        except TimeoutError:
            ending = "timeout"
        return CallResult(ending, self._text())

    def _message(self) -> str:
        """A MATLAB expression for the message of the error that was caught."""
        # Only MATLAB's full report holds the causes, among which a licence error may be.
        full = "getReport(benchgrid_error, 'extended', 'hyperlinks', 'off')"
        return full if self.engine.name == "matlab" else "benchgrid_error.message"

    def _text(self) -> str:
        return self._output.decode(errors="replace")

    async def _end(self, *, gently: bool) -> None:
        if not (process := self._process):
            return
        assert process.stdin and process.stdout
        process.stdin.close()
        # A MATLAB that quits by itself hands its seats back at once.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _QUIT_SECONDS[self.engine.name] if gently else 0)
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGTERM)
        while await process.stdout.read(2**16):
            pass
        await process.wait()

    async def close(self, *, gently: bool = True) -> None:
        """Ends the engine, and returns when all its processes have ended. `gently` lets MATLAB quit by itself."""
        await self._end(gently=gently)
        await self._stack.aclose()
