"""The `command` agent: any program, with the prompt on standard input and the reply on standard output."""

import asyncio
import functools
import os
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from actors.guard import CANNOT_RUN
from actors.process import Finished, run_program
from orchestrator import keys, sources
from orchestrator.agents.builtin import BuiltIn
from orchestrator.api import BadInput, Brief, File, InputPath, Outcome, Output

OUTPUT_LIMIT = 16 * 2**20
FILES_LIMIT = 256 * 2**20
_SCRIPTS = {".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".lua", ".m", ".r", ".jl", ".jar"}
_NOT_ITS_FAULT = {os.EX_TEMPFAIL, 126, CANNOT_RUN, 128 + signal.SIGKILL, 128 + signal.SIGTERM}


class Command(BuiltIn):
    """Runs in a fresh folder that holds the task's files. What it adds or changes there is delivered too."""

    operational = frozenset({"run"})

    run: list[str] = Field(min_length=1)
    sandbox: Literal["none"]
    files: list[InputPath] = Field(default_factory=list)

    _own: dict[int, Path] = PrivateAttr(default_factory=dict)
    _digests: dict[Path, str] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _find_own_files(self, info: ValidationInfo) -> Self:
        folder = Path((info.context or {}).get("folder", "."))
        for index, word in enumerate(self.run):
            path = Path(os.path.abspath(folder / os.path.expanduser(word)))
            if index == 0 and "/" not in word:
                continue
            if os.path.isfile(path):
                # An absolute path may as well be a log or an interpreter, whose changes are not the agent's.
                if not os.path.isabs(os.path.expanduser(word)) or _is_script(path):
                    self._own[index] = path
            elif index == 0 or (path.suffix in _SCRIPTS and word.startswith(("./", "../"))):
                raise ValueError(f"run: {path} does not exist (paths are relative to the experiment file)")
        for path in self._own.values():
            self._digests |= {file: keys.path_digest(file) for file in _with_neighbours(path)}
        return self

    def identity(self) -> dict[str, Any]:
        words = [self._digests[self._own[i]] if i in self._own else word for i, word in enumerate(self.run)]
        return {"run": words, "its files": sorted(self._digests.values())}

    def check(self) -> None:
        program = self._arguments()[0]
        if not shutil.which(program):
            hint = "is not executable (chmod +x)" if os.path.exists(program) else "is not on the PATH"
            raise BadInput(f"run: {program} {hint}")

    def _arguments(self) -> list[str]:
        return [str(self._own.get(index, word)) for index, word in enumerate(self.run)]

    async def solve(self, task: Brief) -> Output | Outcome:
        for path, digest in self._digests.items():
            if keys.path_digest(path) != digest:
                return Outcome.error(f"{path.name} has changed since the run began")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment |= {"BENCHGRID_TASK": task.id, "BENCHGRID_REPEAT": str(task.repeat)}
        with tempfile.TemporaryDirectory(prefix="benchgrid-", ignore_cleanup_errors=True) as name:
            workspace = Path(name)
            for relative, file in task.files.items():
                (workspace / relative).parent.mkdir(parents=True, exist_ok=True)
                (workspace / relative).write_bytes(file.read_bytes())
            finished = await run_program(
                self._arguments(),
                stdin=task.prompt.encode(errors="replace"),
                folder=workspace,
                env=environment,
                seconds=task.time_limit,
                output_limit=OUTPUT_LIMIT,
            )
            made = await asyncio.to_thread(_collect, workspace, task)
        return _judge(finished, made, task.time_limit)


def _is_script(path: Path) -> bool:
    with open(path, "rb") as stream:
        return path.suffix.lower() in _SCRIPTS or stream.read(2) == b"#!"


def _with_neighbours(path: Path) -> list[Path]:
    if path.suffix != ".py":
        return [path]
    find = functools.partial(sources.read_beside, path.parent)
    found = sources.reachable(path.stem, sources.Source(path, path.read_bytes()), find, with_parents=True)
    return [source.path for source in found.values()]


def _collect(workspace: Path, task: Brief) -> dict[str, File] | None:
    """The new and changed regular files, or None if they are too large. Links are not followed."""
    paths = [Path(folder, name) for folder, _, names in os.walk(workspace) for name in names]
    paths = [path for path in paths if path.is_file() and not path.is_symlink()]
    if sum(path.stat().st_size for path in paths) > FILES_LIMIT:
        return None
    found = {path.relative_to(workspace).as_posix(): File.of(path.read_bytes()) for path in sorted(paths)}
    return {name: file for name, file in found.items() if task.files.get(name) != file}


def _judge(finished: Finished, made: dict[str, File] | None, time_limit: float) -> Output | Outcome:
    complaints = finished.stderr.decode(errors="replace")
    metrics = {"timed_out": 1.0} if finished.timed_out else {}
    output = Output(finished.stdout.decode(errors="replace"), files=made or {}, transcript=complaints, metrics=metrics)
    if finished.overflowed:
        return Outcome.failed(f"its reply is longer than {OUTPUT_LIMIT >> 20} MiB", output=output)
    if made is None:
        return Outcome.failed(f"its files are larger than {FILES_LIMIT >> 20} MiB", output=output)
    if finished.timed_out:
        delivered = output.text.strip() or made
        return output if delivered else Outcome.failed(f"out of time after {time_limit:g} s", output=output)
    if finished.status == 0:
        return output
    last_line = complaints.strip().rpartition("\n")[2][-300:]
    reason = f"exit status {finished.status}: {last_line}".removesuffix(": ")
    return (Outcome.error if finished.status in _NOT_ITS_FAULT else Outcome.failed)(reason, output=output)
