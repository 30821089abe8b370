"""The `simuverity` agent: Codex or Claude Code, run by the SimuVerity benchmark's own `generate`."""

import asyncio
import contextlib
import dataclasses
import functools
import json
import math
import os
import shutil
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from actors.licences import refusal_in
from actors.programs.run import Finished, Launch, run_program
from actors.sandbox import Collected, TooLarge, files
from orchestrator import keys
from orchestrator.agents.builtin import BuiltIn
from orchestrator.agents.coding.agent import TRANSCRIPT_LIMIT, ProgramReport
from orchestrator.agents.coding.claude import ClaudeCode
from orchestrator.agents.coding.codex import Codex
from orchestrator.agents.coding.output import json_objects
from orchestrator.agents.profile import AgentProfile
from orchestrator.agents.sandboxed import FILES_LIMIT
from orchestrator.api import BadInput, Brief, File, InputPath, Outcome, Output, Task, Usage
from orchestrator.models.endpoint import Variable
from orchestrator.models.prices import Price, priced
from orchestrator.models.usage import total
from orchestrator.store import fixes
from orchestrator.store.records import TIMED_OUT

_HARNESSES: dict[str, type[ClaudeCode] | type[Codex]] = {"claude-code": ClaudeCode, "codex": Codex}
_API_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "CODEX_API_KEY")
_TOOL_SEARCH = "ENABLE_TOOL_SEARCH"


class SimuVerityAgent(BuiltIn):
    """The agent that runs SimuVerity's `generate` on a task, and delivers the Simulink model that it leaves.

    A model that `generate` has sealed (written its closing receipt for) is delivered whatever SimuVerity's replay of it
    said, since the environment replays it anyway.
    """

    operational = frozenset({"checkout", "python", "agent_home", "env_from", "price", "assumed_cost_usd"})

    harness: Literal["codex", "claude-code"]
    model: str
    mcp_config: InputPath
    checkout: InputPath
    sandbox: Literal["none"] | None = None
    python: str | None = None
    agent_home: InputPath | None = None
    env: dict[Variable, str] = Field(default_factory=dict)
    env_from: dict[Variable, Variable] = Field(default_factory=dict)
    simulation_limit: int = Field(1800, ge=1)
    price: Price | None = None
    assumed_cost_usd: float | None = Field(None, ge=0)
    licences: dict[str, Annotated[int, Field(ge=1)]] = Field(default={"MATLAB": 1, "SIMULINK": 1})

    @field_validator("python")
    @classmethod
    def _relative_to_the_file(cls, python: str | None, info: ValidationInfo) -> str | None:
        folder = (info.context or {}).get("folder", ".")
        return os.path.abspath(Path(folder, os.path.expanduser(python))) if python and "/" in python else python

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.sandbox is None:
            raise ValueError(
                "SimuVerity's generate lets the agent run any MATLAB code with your rights, beside the hidden checks. "
                "Set `sandbox: none` to accept that."
            )
        if not (self._root / "src/simuverity/cli.py").is_file():
            raise ValueError(f"checkout: {self.checkout} is not a checkout of SimuVerity")
        return self

    @property
    def _root(self) -> Path:
        """The benchmark's own folder: SimuVerity-benchmark inside `checkout` if there is one, or else `checkout`."""
        return inner if (inner := self.checkout / "SimuVerity-benchmark").is_dir() else self.checkout

    def identity(self) -> dict[str, Any]:
        return {"adapters": keys.path_digest(self._root / "src/simuverity/adapters")}

    def profile(self) -> AgentProfile:
        used_tool_search = self.harness == "claude-code" and _TOOL_SEARCH not in {*self.env, *self.env_from}
        return dataclasses.replace(
            super().profile(),
            hashed_folders=[self._root / "src/simuverity/adapters"],
            changed_by=lambda: [fixes.TOOL_SEARCH] if used_tool_search else [],
            has_workspace=True,
            secret_names=[*self.env_from.values(), *(name for name in _API_KEY_VARIABLES if name in os.environ)],
            cost_setting="assumed_cost_usd",
        )

    def check(self) -> None:
        if unset := [name for name in self.env_from.values() if name not in os.environ]:
            raise BadInput(f"env_from: {unset[0]} is not set")
        harness = _HARNESSES[self.harness]
        if not shutil.which(harness.usual_program, path=self.env.get("PATH")):
            raise BadInput(f"{harness.usual_program} is not on the PATH. Run: npm install -g {harness.package}")

    def check_task(self, task: Task) -> None:
        if self._task_file(task.id).get("prompt") != task.prompt:
            raise BadInput(f'checkout: it has no task "{task.id}" with that prompt. Use the environment\'s `path`.')
        if any(toolkit.access != "full" for toolkit in task.tools.values()):
            raise BadInput("their generate has only `access: full`. Use `kind: claude-code` or `kind: codex`.")

    def most_usd_for(self, task: Task) -> float:
        """`assumed_cost_usd`, or else infinity: this agent's calls bypass the gateway, so nothing bounds them."""
        return math.inf if self.assumed_cost_usd is None else self.assumed_cost_usd

    def _task_file(self, task: str, name: str = "public_spec.json") -> dict[str, Any]:
        """The object in the checkout's JSON file `name` for the task with that id. Empty if absent or not JSON."""
        return _read_json_object(self._root / "tasks" / task / name)

    async def solve(self, task: Brief) -> Output | Outcome:
        run = f"bg-{uuid.uuid4().hex[:20]}"
        # `generate` copies the user's login into this folder, and does not remove it if it is stopped.
        with tempfile.TemporaryDirectory(prefix="sv-", ignore_cleanup_errors=True) as scratch:
            launch = self._launch(task, run, Path(scratch))
            finished = await run_program(launch, stdin=b"", deadline=task.time_limit, output_limit=2**20)
            return await asyncio.to_thread(self._result, task, Path(scratch, run), finished)

    def _launch(self, task: Brief, run: str, scratch: Path) -> Launch:
        options = {
            "agent": self.harness,
            "model": self.model,
            "mcp-config": self.mcp_config,
            "agent-home": self.agent_home,
            "generation-run-id": run,
            "simulation-timeout-seconds": self.simulation_limit,
            "output": scratch,
        }
        command = [self.python or sys.executable, "-m", "simuverity.cli", "--repo", str(self._root), "generate"]
        command += [task.id, *(f"--{name}={value}" for name, value in options.items() if value)]
        # One provider's key must not go to another's address.
        elsewhere = any(name.endswith("_BASE_URL") for name in (*self.env, *self.env_from))
        withheld = ("RAY_", *_API_KEY_VARIABLES) if elsewhere else ("RAY_",)
        env = {name: value for name, value in os.environ.items() if not name.startswith(withheld)}
        # Claude Code would otherwise reach MATLAB's tools through ToolSearch, and their rules allow no other tool.
        env[_TOOL_SEARCH] = "false"
        env |= self.env | {name: os.environ[source] for name, source in self.env_from.items()}
        return Launch(command, env | {"PYTHONPATH": str(self._root / "src"), "TMPDIR": str(scratch)}, scratch)

    def _result(self, task: Brief, folder: Path, finished: Finished) -> Output | Outcome:
        """Reads what `generate` left in `folder`, and decides whether that is a reply, a failure or an error."""
        trace, stderr = _read_tail(folder / "agent_trace.jsonl"), _read_tail(folder / "agent_stderr.log")
        stderr += finished.stderr.decode(errors="replace")
        receipt = _read_json_object(folder / "generation_receipt.json")
        sealed = (folder / "candidate_closure/candidate_closure_receipt.json").is_file()
        report, refusal = self._read_report(trace), refusal_in(trace + stderr)
        usage = self._usage(report, trace)
        assumed = bool(trace) and usage.cost_usd is None and self.assumed_cost_usd is not None
        flags = {TIMED_OUT: finished.timed_out and not sealed, "licence_refused": refusal, "cost_assumed": assumed}
        output = Output(
            report.reply,
            transcript=trace + stderr,
            metrics={name: 1.0 for name, raised in flags.items() if raised},
            usage=dataclasses.replace(usage, cost_usd=self.assumed_cost_usd) if assumed else usage,
        )
        source = folder / ("candidate_closure/submission" if sealed else "w")
        try:
            left = files.collect(source, source, FILES_LIMIT) if source.is_dir() else Collected({}, [], set())
        except TooLarge as error:
            return Outcome.failed(str(error), stage="delivered", output=output)
        made = {name: File.of(content, executable=name in left.executable) for name, content in left.files.items()}
        output = dataclasses.replace(output, files=made)
        has_model = self._task_file(task.id, "task.json").get("required_model_file") in made
        if sealed or (finished.timed_out and has_model):
            return output
        if refusal:
            return Outcome.error("its MATLAB was refused a licence", retry=refusal == "busy", output=output)
        if finished.timed_out:
            reason = f"out of time after {task.time_limit:g} s"
            if not (usage.input_tokens or '"item.' in trace):
                return Outcome.error(f"{reason}, with no answer from the model", output=output)
            return Outcome.failed(reason, stage="delivered", output=output)
        if not receipt:
            reason = f"their generate ended with status {finished.status}: {stderr.strip()[-300:]}"
            return Outcome.error(reason, output=output)
        reason = f"{receipt['status']}: {'; '.join(receipt['failure_reasons'])} {report.error}".strip()
        if set(receipt.get("forbidden_tool_calls") or ()) == {"ToolSearch"}:
            reason += f". Claude Code hid MATLAB's tools behind ToolSearch; {_TOOL_SEARCH} must be false."
            return Outcome.error(reason, retry=False, output=output)
        if receipt["failure_attribution"] != "candidate":
            return Outcome.error(reason, output=output)
        return Outcome.failed(reason, stage="executable" if has_model else "delivered", output=output)

    def _read_report(self, trace: str) -> ProgramReport:
        try:
            return _HARNESSES[self.harness].read_report(trace, "")
        except (LookupError, TypeError, AttributeError):
            return ProgramReport()

    def _usage(self, report: ProgramReport, trace: str) -> Usage:
        """The run's usage, priced by `price` or the price list, or failing those by Claude Code's own figure."""
        if not (usage := report.usage or _usage_so_far(trace)):
            return Usage()
        usage = priced(usage, f"{_HARNESSES[self.harness].provider}/{self.model}", self.price)
        # Claude Code's own figure is at Anthropic's prices, whoever served the model.
        if usage.cost_usd is None and "ANTHROPIC_BASE_URL" not in {*self.env, *self.env_from, *os.environ}:
            stated = [event.get("total_cost_usd") for event in json_objects(trace) if event.get("type") == "result"]
            if stated and stated[-1]:
                return dataclasses.replace(usage, cost_usd=stated[-1])
        return usage


def _usage_so_far(trace: str) -> Usage | None:
    """Adds up the usage of the messages in a trace, for a Claude Code that was stopped before it gave its total.

    Claude Code repeats a message's usage with each of its blocks, so each message id counts once.
    """
    uses = {}
    for event in json_objects(trace):
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            used = event["message"]["usage"]
            cached, written = used.get("cache_read_input_tokens") or 0, used.get("cache_creation_input_tokens") or 0
            uses[event["message"]["id"]] = Usage(
                input_tokens=used["input_tokens"] + cached + written,
                cached_tokens=cached,
                cache_write_tokens=written,
                output_tokens=used["output_tokens"],
            )
    return functools.reduce(total, uses.values(), None)


def _read_tail(path: Path) -> str:
    """A file's text, or nothing if it is absent. Of a long file the end is kept, where a trace has its totals."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - TRANSCRIPT_LIMIT))
        return stream.read().decode("utf-8-sig", errors="replace")
    return ""


def _read_json_object(path: Path) -> dict[str, Any]:
    """A file's JSON object, or an empty one if the file is absent or is not JSON."""
    with contextlib.suppress(ValueError):
        return dict(json.loads(_read_tail(path)))
    return {}
