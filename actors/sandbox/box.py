"""The sandbox itself: a workspace, and programs that can touch nothing else."""

import asyncio
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from actors.programs import scratch
from actors.programs.run import Deadline, Finished, Launch, run_program
from actors.sandbox import apptainer, bubblewrap, containers, files
from actors.sandbox.confinement import Confinement, Mount, RunRequest, SandboxError

_BACK_ENDS = {"docker": containers, "apptainer": apptainer, "bubblewrap": bubblewrap}
_INSIDE = {"workspace": "/sandbox/workspace", "home": "/sandbox/home", "door": "/sandbox/door", "tmp": "/tmp"}
# A shell in the sandbox prints `_STARTED` first. Otherwise a back end's own failure would look like the program's.
_ANNOUNCE = 'printf "%s\\n" "$0" >&2; exec "$@"'
_STARTED = "benchgrid: the sandbox is up"


def require(confinement: Confinement) -> None:
    """Raises `SandboxError` if such a sandbox cannot be made here."""
    if confinement.kind != "none":
        _BACK_ENDS[confinement.kind].require(confinement)


class Sandbox:
    """One sandbox, to use with `async with`.

    Its programs share the workspace, a home and /tmp, and no process outlives its `exec`. The *door* is a folder that
    programs can read but not change, for sockets and settings from outside.
    """

    def __init__(self, confinement: Confinement, workspace: Path | None = None) -> None:
        """Prepares a sandbox. `workspace` is an existing folder to work in, such as another sandbox's."""
        self.confinement = confinement
        self._shared = workspace
        self._stack = contextlib.ExitStack()
        self._numbers = itertools.count()

    def open(self) -> Self:
        if self.confinement.kind == "docker":
            containers.reap()
        self._scratch = self._stack.enter_context(scratch.scratch())
        for name in (*_INSIDE, "blank"):
            (self._scratch / name).mkdir()
        (self._scratch / "blank.txt").touch()
        return self

    def close(self) -> None:
        self._stack.close()

    async def __aenter__(self) -> Self:
        if self.confinement.kind == "docker":
            await asyncio.to_thread(containers.reap)
        return self.open()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def outside(self, folder: str) -> Path:
        """This machine's path of `workspace`, `home` or `door`."""
        return self._shared if self._shared and folder == "workspace" else self._scratch / folder

    def empty(self) -> None:
        """Removes all that is in the workspace."""
        scratch.empty(self.outside("workspace"))

    def inside(self, folder: str) -> Path:
        """The path of `workspace`, `home` or `door` as the sandbox's programs see it."""
        return self.outside(folder) if self.confinement.kind == "none" else Path(_INSIDE[folder])

    def _writable_path(self, folder: str, name: str | Path) -> Path:
        """This machine's path for `name` in the sandbox's `folder`, such as `workspace`, with its parents made.

        Raises `SandboxError` if the path leads out of that folder.
        """
        path = self.outside(folder) / name
        if not Path(os.path.realpath(path)).is_relative_to(self.outside(folder)):
            raise SandboxError(f"{name} leads out of the sandbox's {folder}")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def put(self, name: str, content: bytes, *, folder: str = "workspace", executable: bool = False) -> None:
        path = self._writable_path(folder, name)
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        path.chmod(0o755 if executable else 0o644)

    def launch(self, command: Sequence[str], env: Mapping[str, str], status_file: Path | None = None) -> Launch:
        """The `Launch` that would run a command in the sandbox, for a caller that starts it and handles its streams.

        The program's environment is `env`, HOME and LANG, and what an image sets. `status_file` is where the back end
        reports its own failure, or that memory ran out.
        """
        env = {"HOME": str(self.inside("home")), "LANG": "C.UTF-8", **env}
        if self.confinement.kind == "none":
            return Launch(command, env, self.outside("workspace"))
        for mount in self.confinement.mounts:
            # A back end would make this mount point itself: as root, and through any link that a program left.
            if mount.is_relative_to("/tmp") and mount.exists():
                point = self._writable_path("tmp", mount.relative_to("/tmp"))
                if mount.is_dir():
                    point.mkdir(exist_ok=True)
                else:
                    point.touch()
        own = [Mount(self.inside(name), self.outside(name), name != "door") for name in _INSIDE]
        request = RunRequest(command, env, self._scratch, own, status_file or self._scratch / "status")
        launch: Launch = _BACK_ENDS[self.confinement.kind].launch(self.confinement, request)
        return launch

    async def exec(
        self,
        command: Sequence[str],
        *,
        deadline: Deadline,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        output_limit: int = 2**20,
    ) -> Finished:
        """Runs a program until it ends, its time is up, or its standard output passes `output_limit` bytes.

        The result says which. Raises `SandboxError` only if the sandbox itself fails.
        """
        status_file = self._scratch / f"status-{next(self._numbers)}"
        launch = self.launch(["/bin/sh", "-c", _ANNOUNCE, _STARTED, *command], env or {}, status_file)
        up = f"{_STARTED}\n".encode()
        finished = await run_program(launch, stdin=stdin, deadline=deadline, output_limit=output_limit, up=up)
        before, started, stderr = finished.stderr.partition(up)
        if status_file.exists() and (problem := status_file.read_text()):
            raise SandboxError(problem)
        if not started and len(before) < output_limit:
            raise SandboxError(f"the sandbox did not start: {before.decode(errors='replace').strip()[-500:]}")
        return dataclasses.replace(finished, stderr=stderr if started else before, out_of_memory=status_file.exists())

    async def collect(self, limit: int) -> files.Collected:
        """Reads the workspace's files, apart from installed packages and version control. No program may be running.

        Raises `TooLarge` past `limit` bytes or `files.MOST_FILES` entries.
        """
        await asyncio.to_thread(scratch.unlock, self.outside("workspace"))
        return await asyncio.to_thread(files.collect, self.outside("workspace"), self.inside("workspace"), limit)
