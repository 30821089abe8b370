"""`SandboxRunner`, the resource with which a verifier step runs untrusted code."""

import asyncio
import os
import typing
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from actors.programs.run import Finished
from actors.resource import External
from actors.sandbox import installs
from actors.sandbox.box import Sandbox, require
from actors.sandbox.confinement import WITH_IMAGES, Confinement, Kind, SandboxError, kind_of

_BUNDLED_ENVIRONMENTS = Path(__file__).parents[2] / "environments"
_PROBE_SECONDS = 60


class _Readable(Protocol):
    """A file to copy into the workspace, such as an `orchestrator.File` or a `Path`."""

    def read_bytes(self) -> bytes: ...


@dataclass
class SandboxRunner(External):
    """Runs untrusted programs for a step: `Step(grade, needs=SandboxRunner())`, then `given.resource.run(...)`.

    A program sees its workspace, and either the image or this machine's installed programs. It gets none of the
    worker's environment variables.
    """

    sandbox: Kind | None = None
    """By default bubblewrap, or Docker if there is an `image`, or Apptainer if that is a .sif file."""
    image: str | None = None
    network: bool = False
    memory_mb: int | None = 4096
    """The limit for all of a run's processes in Docker, and for each process's data elsewhere. None for no limit."""
    hidden: Sequence[Path] = field(default=(), compare=False)
    """Paths to hide from the program, such as true answers that lie among the installed programs.

    The bundled environments are always hidden.
    """

    def __post_init__(self) -> None:
        self._programs_in_image: set[str] = set()

    def require(self) -> None:
        """Raises `OSError` unless a sandbox can be made here and a shell runs in it."""
        try:
            require(self._confinement())
            # On a thread of its own, since the caller's may have an event loop running, as in a notebook.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(self._run, ["/bin/sh", "-c", ":"]).result()
        except SandboxError as error:
            raise OSError(str(error)) from None

    def run(
        self,
        command: Sequence[str],
        *,
        files: Mapping[str, bytes | str | _Readable] | None = None,
        stdin: bytes | str = "",
        time_limit: float = 60,
        output_limit: int = 2**20,
    ) -> Finished:
        """Runs a command in a new workspace that holds `files`, and returns when all its processes have ended.

        The program is stopped after `time_limit` seconds, or once its standard output passes `output_limit` bytes; the
        result says so. Raises `SandboxError` if the sandbox fails or the program is not installed. Do not catch that:
        it makes the trial an error, where a failed run would be the agent's zero.
        """
        if isinstance(command, str) or not command:
            raise ValueError(f'a command is a list of words, such as ["python3", "main.py"], not {command!r}')
        program = command[0]
        is_in_workspace = "/" in program and not os.path.isabs(program)
        installed = [] if is_in_workspace else self._locate(program)
        return self._run(command, installed, files, _as_bytes(stdin), time_limit, output_limit)

    def _locate(self, program: str) -> list[Path]:
        """A list of this machine's path of the program, or an empty list if the image has the program.

        Raises `SandboxError` if the program is absent. Exit status 127 cannot tell that, since untrusted code can exit
        with it too.
        """
        if not self.image:
            if not (path := installs.find(program)):
                raise SandboxError(f"{program} is not installed, or is not on the PATH")
            return [path]
        if program not in self._programs_in_image:
            if self._run(["/bin/sh", "-c", 'command -v "$0"', program]).status:
                raise SandboxError(f"the image {self.image} has no {program}")
            self._programs_in_image.add(program)
        return []

    def _confinement(self, mounts: Sequence[Path] = ()) -> Confinement:
        """What the sandbox allows. Raises `SandboxError` for settings that contradict each other."""
        kind = kind_of(self.sandbox, self.image)
        if kind not in typing.get_args(Kind):
            raise SandboxError(f'there is no sandbox "{kind}". Choose from: {", ".join(typing.get_args(Kind))}.')
        if kind in WITH_IMAGES and not self.image:
            raise SandboxError(f"`sandbox: {kind}` needs an `image`")
        if self.image and kind not in WITH_IMAGES:
            raise SandboxError("an `image` is used only with `sandbox: docker` or `apptainer`")
        if kind == "apptainer" and not os.path.isabs(self.image or ""):
            raise SandboxError("image: give the absolute path that the Apptainer image has on every node")
        hidden = [_BUNDLED_ENVIRONMENTS, *map(Path, self.hidden)]
        # To Docker, a limit of 0 is no limit.
        return Confinement(kind, self.image, self.network, memory_mb=self.memory_mb or 0, mounts=mounts, hidden=hidden)

    def _run(
        self,
        command: Sequence[str],
        installed: Sequence[Path] = (),
        files: Mapping[str, bytes | str | _Readable] | None = None,
        stdin: bytes = b"",
        time_limit: float = _PROBE_SECONDS,
        output_limit: int = 2**20,
    ) -> Finished:
        """Runs a command in a sandbox that shows the `installed` programs of this machine."""
        mounts, env = [], {}
        if not self.image:
            # Scripts call python3 by name, and mean the one that the user's shell finds.
            programs = [*installed, *filter(None, [installs.find("python3")])]
            mounts = [folder for program in programs for folder in installs.needed_by(program)]
            on_path = [path for program in programs for path in (program, installs.interpreter(program)) if path]
            env = {"PATH": installs.search_path(on_path, installs.SYSTEM_PATH)}
        confinement = self._confinement(mounts)
        if self.memory_mb and confinement.kind != "docker":
            # `ulimit` fails only where a lower limit is in force already.
            command = ["/bin/sh", "-c", f'ulimit -d {int(self.memory_mb) * 1024} 2>/dev/null; exec "$0" "$@"', *command]

        async def run_in_sandbox() -> Finished:
            async with Sandbox(confinement) as box:
                for name, file in (files or {}).items():
                    box.put(name, _as_bytes(file), executable=getattr(file, "executable", False))
                return await box.exec(command, deadline=time_limit, stdin=stdin, env=env, output_limit=output_limit)

        return asyncio.run(run_in_sandbox())


def _as_bytes(content: bytes | str | _Readable) -> bytes:
    if isinstance(content, str):
        return content.encode(errors="replace")
    return content if isinstance(content, bytes) else content.read_bytes()
