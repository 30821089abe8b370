"""An agent's own MATLAB, as an MCP server with the tool names of MathWorks' server.

The descriptions are part of what users' stored trials were given, so they never change.
"""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from actors.licences import Refused, is_worth_waiting, refusal_in
from actors.matlab.engines import Engine
from actors.matlab.instance import CallResult, Instance, StartFailed, quoted
from actors.matlab.pooled import MOST_REFUSALS
from actors.sandbox import Sandbox

Access = Literal["full", "no-simulation", "batch"]
_LONGEST_OUTPUT = 30_000
_SIMULATORS = ("sim", "parsim", "batchsim", "lsim", "ode45", "ode23", "ode113", "ode15s", "ode23s", "lsode")
_SIMULATING = re.compile(r"SimulationCommand|\b(?:sim|parsim|batchsim|simulation)\s*\(|@sim\b", re.IGNORECASE)
_NO_SIMULATION = "Simulation is not available in this trial."


@dataclass(frozen=True)
class MatlabTools:
    """The toolkit that gives an agent a MATLAB, for `Task.tools`.

    Each trial gets a new instance in the agent's workspace, which starts at the first call.
    """

    engine: Engine
    access: Access = "full"
    silent: bool = False
    """Whether to hide from the agent what its code prints. Errors are still shown.

    When simulation is forbidden, this stops the agent from trying out a model that is a plain function.
    """
    call_limit: float = 1800

    def licences(self, capped: Set[str]) -> Mapping[str, int]:
        return self.engine.licences(capped)

    def require(self) -> None:
        self.engine.require()

    def conceals(self) -> Sequence[Path]:
        """The paths to hide from the agent's own sandbox."""
        return self.engine.own_files()

    @contextlib.asynccontextmanager
    async def opened(
        self, box: Sandbox, hidden: Sequence[Path], wait: Callable[[str], Awaitable[None]]
    ) -> AsyncIterator[list[Callable[..., Awaitable[str]]]]:
        """Gives the tool functions that `access` allows, for one trial whose sandbox is `box`.

        `hidden` are further paths to mask from MATLAB. When a licence is refused, a tool awaits `wait` with the
        message, and then tries again.
        """
        session = _Session(self, box, hidden, wait)
        every: list[Any] = [
            session.detect_matlab_toolboxes,
            session.check_matlab_code,
            session.evaluate_matlab_code,
            session.run_matlab_file,
            session.run_matlab_test_file,
        ]
        try:
            yield {"full": every, "no-simulation": every[:4], "batch": every[3:4]}[self.access]
        finally:
            await session.close()


class _Session:
    """One trial's tools and its instance. The docstrings of the tools are shown to the agent."""

    def __init__(
        self, tools: MatlabTools, box: Sandbox, hidden: Sequence[Path], wait: Callable[[str], Awaitable[None]]
    ) -> None:
        self._tools = tools
        self._octave = tools.engine.name == "octave"
        self._box = box
        self._hidden = hidden
        self._wait = wait
        self._instance: Instance | None = None
        self._one_call_at_a_time = asyncio.Lock()

    async def close(self) -> None:
        if instance := self._instance:
            self._instance = None
            await asyncio.shield(instance.close())

    async def _started(self) -> Instance:
        """The running instance. One is started, waiting for a seat if need be, when there is none."""
        refusals = 0
        while not (self._instance and self._instance.alive):
            await self.close()
            instance = Instance(self._tools.engine, self._box.outside("workspace"), self._hidden)
            try:
                await instance.start()
            except Refused as refusal:
                refusals += 1
                if not refusal.is_worth_waiting_after(refusals):
                    raise StartFailed(f"matlab did not start: {refusal}") from None
                await self._wait(str(refusal))
                continue
            self._instance = instance
            if self._tools.access == "no-simulation":
                for name in _SIMULATORS:
                    stub = f"function varargout = {name}(varargin)\nerror('{_NO_SIMULATION}');\nend\n"
                    instance.box.put(f"barred/{name}.m", stub.encode(), folder="door")
                await instance.run(f"addpath({quoted(instance.box.inside('door') / 'barred')});", 60)
        return self._instance

    async def _run(self, code: Callable[[Instance], str], *, silent: bool = False) -> str:
        """Runs the MATLAB code that `code(instance)` gives, and returns the text for the agent.

        `silent` leaves out what the code prints. After a licence error it waits and runs the code again, and raises
        `StartFailed` once waiting cannot help.
        """
        async with self._one_call_at_a_time:
            for tries in range(1, MOST_REFUSALS + 1):
                instance = await self._started()
                # Octave notices a changed file only by its time in whole seconds.
                reload = "clear -f; rehash; " if self._octave else ""
                ran = await instance.run(reload + code(instance), self._tools.call_limit)
                if self._octave or not (refusal := refusal_in(ran.error)):
                    if self._tools.access == "batch":
                        await self.close()
                    return self._report(ran._replace(output="") if silent else ran, instance.alive)
                if not is_worth_waiting(refusal, tries):
                    break
                await self._wait(ran.error)
            raise StartFailed(" ".join(ran.error.split())[:500])

    def _report(self, ran: CallResult, alive: bool) -> str:
        """The text that the agent gets for a call."""
        lost = "" if alive or self._tools.access == "batch" else " The next call starts afresh, with no variables."
        notes = {
            "ok": "",
            "error": f"Error: {ran.error}",
            "timeout": f"Stopped after {self._tools.call_limit:g} s.{lost}",
            "died": f"MATLAB ended.{lost}",
        }
        return f"{ran.output[-_LONGEST_OUTPUT:].strip()}\n{notes[ran.ending]}".strip() or "(no output)"

    def _relative(self, written: str) -> PurePosixPath | None:
        """A path that the agent wrote, relative to the workspace; None if it lies outside.

        The agent may know the workspace by another path than the instance does.
        """
        path = Path(os.path.normpath(self._box.inside("workspace") / written))
        roots = [self._box.inside("workspace")]
        if self._instance:
            roots.append(self._instance.box.inside("workspace"))
        for root in roots:
            if path.is_relative_to(root):
                return PurePosixPath(path.relative_to(root))
        return None

    async def _with_file(self, script_path: str, call: str, *, runs: bool) -> str:
        """Runs the MATLAB code `call`, with the agent's file `script_path` for its `{0}`, and words the result.

        Anything but a .m file in the workspace gives an error text. `runs` says that the code executes the file, so
        that the ban on simulation and `silent` apply.
        """
        workspace, relative = self._box.outside("workspace"), self._relative(script_path)
        path = Path(os.path.realpath(workspace / (relative or "")))
        if not (relative and path.is_relative_to(workspace) and os.path.isfile(path) and path.suffix == ".m"):
            return f"Error: {script_path} is not a .m file in the working directory."
        if runs and self._is_forbidden(path.read_text(errors="replace")):
            return f"Error: {_NO_SIMULATION}"
        return await self._run(
            lambda instance: call.format(quoted(instance.box.inside("workspace") / relative)),
            silent=runs and self._tools.silent,
        )

    def _is_forbidden(self, code: str) -> bool:
        return self._tools.access == "no-simulation" and bool(_SIMULATING.search(code))

    async def detect_matlab_toolboxes(self) -> str:
        """Lists the installed version and toolboxes."""
        return await self._run(lambda _: "ver")

    async def check_matlab_code(self, script_path: str) -> str:
        """Reports problems in a .m file without running it."""
        call = "__parse_file__({0}); disp('No problems found.')" if self._octave else "checkcode({0})"
        return await self._with_file(script_path, call, runs=False)

    async def evaluate_matlab_code(self, code: str, project_path: str | None = None) -> str:
        """Runs MATLAB code, in project_path if given, and returns what it prints. Variables stay between calls."""
        if self._is_forbidden(code):
            return f"Error: {_NO_SIMULATION}"
        if project_path and self._relative(project_path) is None:
            return f"Error: {project_path} is not within the working directory."

        def whole(instance: Instance) -> str:
            folder = instance.box.inside("workspace") / (self._relative(project_path or ".") or "")
            return f"cd({quoted(folder)}); {code}" if project_path else code

        return await self._run(whole, silent=self._tools.silent)

    async def run_matlab_file(self, script_path: str) -> str:
        """Runs a .m script in the working directory, and returns what it prints."""
        return await self._with_file(script_path, "run({0})", runs=True)

    async def run_matlab_test_file(self, script_path: str) -> str:
        """Runs the tests in a .m file, and returns their results."""
        octave = "if any(strfind(fileread({0}), '%!')), test({0}); else, run({0}); disp('Passed.'); end"
        return await self._with_file(script_path, octave if self._octave else "disp(table(runtests({0})))", runs=True)
