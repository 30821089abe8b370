"""The two classes that every game implements: a `Game` builds a mod and starts a `Server`, in which checks run."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from actors.folders import SkipRule, files_under
from actors.games.console import Console, Killed, ServerDied, ServerHung
from actors.resource import External
from actors.sandbox import Confinement, Finished, Sandbox, SandboxError, TooLarge, installs, require
from actors.sandbox.confinement import Kind

Files = Mapping[str, bytes]
_LARGEST_BUILD = 2**28
_CONTAINER_LIFETIME = 6 * 3600
_VERSION_SECONDS = 120


class ModFault(Exception):
    """A build or a load failed, and the mod is to blame beyond doubt."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


class GameError(Exception):
    """The game, the sandbox or the task is to blame, and never the mod."""


class CheckRaised(Exception):
    """A check's code raised an error in the modded world. The server lives on."""


class ModRaised(CheckRaised):
    """An error arose in the game or the mod while a check ran.

    It would have ended a real server, so this server's state cannot be trusted afterwards.
    """


class Server(ABC):
    """One running world. Any call may raise `ServerHung` or `ServerDied`, after which only `stop` and `log` work."""

    def __init__(self, box: Sandbox, console: Console, mod: str) -> None:
        self._box = box
        self._mod = mod
        self.console = console

    @abstractmethod
    def boot(self) -> None:
        """Returns when the world runs with the mod loaded."""

    @abstractmethod
    def blame(self) -> Exception | None:
        """The error to raise for a failed boot: a `ModFault` or a `GameError`, or None if the log does not tell."""

    @abstractmethod
    def query(self, code: str) -> Any:
        """Evaluates code in the game's own language, and gives its value as Python data that JSON could hold.

        Raises `CheckRaised` if the code fails in the world, and `GameError` if the task wrote it wrongly.
        """

    @abstractmethod
    def registry(self) -> dict[str, dict[str, Any]]:
        """Every item, recipe and entity that the game has, by kind and then by name."""

    def act(self, code: str) -> None:
        """Runs code for its effect on the world."""
        self.query(code)

    def begin(self, seconds: float) -> None:
        """Starts a check. All the calls that follow share a deadline, that many seconds from now."""
        self.console.allow(seconds)

    def wait(self, seconds: float) -> None:
        """Lets the world run for that many seconds of the game's time."""
        time.sleep(seconds)

    def trials(self, trigger: str, measure: str, draws: Sequence[float | None]) -> list[Any]:
        """Runs the code `trigger` and then the code `measure` once for each draw, and gives the measured values.

        If `Game.rigs` is true, a draw is what every random call returns in that trial, and None leaves it to chance.
        Other games use only the number of draws.
        """
        values = []
        for _ in draws:
            self.act(trigger)
            values.append(self.query(measure))
        return values

    def stop(self) -> None:
        self.console.close()
        self._box.close()

    @property
    def log(self) -> str:
        return self.console.log


@dataclass(frozen=True)
class Game(External, ABC):
    """A game as a step's resource, which builds mods and starts servers.

    A pool of these runs as many servers as the machine has room for. No server outlives its evaluation.
    """

    sandbox: Kind = "bubblewrap"
    image: str | None = None
    folder: Path | None = field(default=None, compare=False)
    """Where the user has put the game on this machine. An image has it in /opt/game."""
    release: str | None = field(default=None, compare=False)
    """The version to key results by, so that they can be judged again where the game is not installed."""
    mounts: tuple[Path, ...] = field(default=(), compare=False)
    hidden: tuple[Path, ...] = field(default=(), compare=False)

    name: ClassVar[str]
    sources: ClassVar[tuple[Path, ...]]
    """The folders that hold the code of the evaluator mod, which runs the checks inside the game."""
    boot_limit: ClassVar[float]
    rigs: ClassVar[bool] = False
    """Whether checks can dictate the game's random numbers."""
    try_script: ClassVar[str]
    """A shell script that builds and loads the mod in the working directory, for the agent."""
    _server: ClassVar[type[Server]]

    @abstractmethod
    def build(self, sources: Files, mod: str, seconds: float, executable: Set[str] = frozenset()) -> Files:
        """Builds a mod's sources into the files that the server loads, or raises `ModFault`.

        `executable` names the sources that the build may run.
        """

    @abstractmethod
    def _install(self, box: Sandbox, built: Files, mod: str, seed: int) -> Sequence[str]:
        """Writes a new world with the built mod into the sandbox, and gives the command that starts its server."""

    @abstractmethod
    def _version(self) -> str:
        """The version of the installed game. Raises `OSError` if the game is not there."""

    def versions(self) -> Mapping[str, str]:
        try:
            return {self.name: self.release or self._version()}
        except SandboxError as error:
            raise OSError(str(error)) from None

    def require(self) -> None:
        try:
            require(self._confinement())
            self._version()
        except SandboxError as error:
            raise OSError(str(error)) from None

    def serve(self, built: Files, mod: str, seed: int, seconds: float) -> Server:
        """Starts a server with a fresh world and the built mod, within `seconds`. The caller must `stop` it.

        Raises `ModFault` or `GameError` if it is clear who is to blame for a failed start, and `Killed` if SIGKILL
        ended it. Any other `ServerHung` or `ServerDied` has the log as its message, and means that the mod had begun to
        load.
        """
        box = Sandbox(self._confinement()).open()
        try:
            server = self._server(box, Console(box, self._install(box, built, mod, seed), self._env()), mod)
        except BaseException:
            box.close()
            raise
        try:
            server.console.allow(seconds)
            server.boot()
        except BaseException as fault:
            server.stop()
            if isinstance(fault, ServerHung | ServerDied | ModFault) and not isinstance(fault, Killed):
                raise server.blame() or (fault if isinstance(fault, ModFault) else type(fault)(server.log)) from None
            raise
        return server

    def _confinement(self) -> Confinement:
        java = Path("/etc").glob("java-*") if self.sandbox == "bubblewrap" else ()
        shown = [*self.mounts, *filter(None, [self.folder]), *java]
        return Confinement(self.sandbox, self.image, mounts=shown, hidden=self.hidden, lifetime=_CONTAINER_LIFETIME)

    def _env(self) -> dict[str, str]:
        game = self.folder or Path("/opt/game")
        return {"BENCHGRID_GAME": str(game), "PATH": f"{game}/bin:{installs.SYSTEM_PATH}"}

    def _run(
        self, script: str, seconds: float, files: Files, keep: str = "", executable: Set[str] = frozenset()
    ) -> tuple[Finished, Files]:
        """Runs a shell script in a new sandbox that holds `files`, and gives how it ended and its files in `keep`.

        `keep` is a folder's name with its slash, which is taken off the files' names. If it is empty, no file is
        collected.
        """

        async def run() -> tuple[Finished, Files]:
            async with Sandbox(self._confinement()) as box:
                for name, content in files.items():
                    box.put(name, content, executable=name in executable)
                finished = await box.exec(["sh", "-c", script], deadline=seconds, env=self._env())
                left = (await box.collect(_LARGEST_BUILD)).files if keep else {}
            return finished, {name.removeprefix(keep): left[name] for name in left if name.startswith(keep)}

        return asyncio.run(run())

    def _compile(self, script: str, sources: Files, seconds: float, keep: str, executable: Set[str]) -> Files:
        """Runs a build script, and gives the files that it made in the folder `keep`.

        Raises `ModFault` if the build fails, and `Killed` if a signal from outside ended it.
        """
        try:
            finished, made = self._run(f"exec >&2; {script}", seconds, sources, keep, executable)
        except TooLarge as error:
            raise ModFault(f"the build is too large: {error}") from None
        log = finished.stderr.decode(errors="replace")
        if finished.timed_out:
            raise ModFault(f"the build takes more than {seconds:g} s", log)
        if finished.status > 128 and not finished.out_of_memory:
            raise Killed(log)
        if finished.status:
            errors = [line.strip() for line in log.splitlines() if "error" in line.lower()]
            raise ModFault(errors[0][:300] if errors else f"the build exits with {finished.status}", log)
        return made

    def _output_of(self, script: str, remedy: str) -> str:
        """What a shell script prints in the game's sandbox. Raises `OSError`, with the remedy, if the script fails."""
        finished, _ = self._run(script, _VERSION_SECONDS, {})
        if finished.status or not finished.stdout.strip():
            where = f"the image {self.image}" if self.image else "the sandbox"
            raise OSError(f"{self.name} cannot run in {where}. {remedy}")
        return " ".join(finished.stdout.decode(errors="replace").split())


def files_of(folder: Path) -> dict[str, bytes]:
    """The content of every file under a folder, by its relative name."""
    return {name: path.read_bytes() for name, path in files_under(folder, SkipRule(folders="", files="")).items()}
