"""MATLAB as a resource that verifier steps borrow."""

import asyncio
import os
import time
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from actors.licences import Licensed, Refused, refusal_in
from actors.matlab.engines import Engine
from actors.matlab.instance import CallResult, Instance, StartFailed, quoted

MOST_REFUSALS = 30
"""How many licence errors in a row, from code that runs, are waited out before giving up."""
_RESET_SECONDS = 60
_LARGEST_FILE = 2**28
_SAVE_PATH = "setenv('BENCHGRID_PATH', path);"
_RESET = """
cd({workspace}); path(getenv('BENCHGRID_PATH')); fclose('all');
if exist('bdclose', 'file') && ~isempty(license('inuse', 'simulink')), bdclose('all'); end
close all force; clear global; clear functions; clear variables; rng('default');
"""
_RESET_IN_OCTAVE = """
cd({workspace}); if ~strcmp(path, getenv('BENCHGRID_PATH')), path(getenv('BENCHGRID_PATH')); end
fclose('all'); clear -all; rand('state', 0); randn('state', 0);
"""


@dataclass
class Matlab(Licensed):
    """MATLAB or Octave as a step's resource.

    A step calls `put` and `run` within `with resource:`. Each `with` block gets a new instance, unless `reuse` is
    `reset`: then a running one is cleared and used again.
    """

    engine: Engine
    reuse: Literal["fresh", "reset"] = "fresh"
    release: str | None = field(default=None, compare=False)
    """The version to key results by, so that they can be re-scored where the engine is not installed."""
    most_uses: int = field(default=50, compare=False)
    most_seconds: float = field(default=4 * 3600, compare=False)
    """The age at which a reused instance is replaced, as it also is after `most_uses` uses.

    An old MATLAB can fail to check out toolboxes.
    """

    memory: ClassVar[int] = 2**30

    def __post_init__(self) -> None:
        self._instance: Instance | None = None
        self._uses = self._refusals = 0
        self._unusable = False

    def versions(self) -> Mapping[str, str]:
        return {self.engine.name: self.release or self.engine.version()}

    def licences(self, capped: Set[str]) -> Mapping[str, int]:
        return self.engine.licences(capped)

    def require(self) -> None:
        self.engine.require()
        if self.release and self.release not in self.engine.version().split():
            raise OSError(f"`release` is {self.release}, but {self.engine.version()} is installed")

    def start(self) -> None:
        self._loop = asyncio.new_event_loop()

    def warm(self) -> bool:
        return self._instance is not None

    def give_way(self) -> None:
        if instance := self._instance:
            self._instance = None
            self._loop.run_until_complete(instance.close(gently=not self._unusable))

    def close(self) -> None:
        self.give_way()

    def _reset(self, instance: Instance) -> CallResult:
        script = _RESET if self.engine.name == "matlab" else _RESET_IN_OCTAVE
        return self._loop.run_until_complete(
            instance.run(script.format(workspace=quoted(instance.box.inside("workspace"))), _RESET_SECONDS)
        )

    def __enter__(self) -> "Matlab":
        if instance := self._instance:
            instance.box.empty()
            young = self._uses < self.most_uses and time.monotonic() - instance.started_at < self.most_seconds
            # The reset is also the health check.
            if not (young and self._reset(instance).ending == "ok"):
                self.give_way()
        if not self._instance:
            instance = Instance(self.engine)
            self._loop.run_until_complete(instance.start())
            self._instance, self._uses, self._unusable = instance, 0, False
            # Seeded as a reset would leave it, so that both modes give the same numbers.
            seeding = "rand('state', 0); randn('state', 0);" if self.engine.name == "octave" else ""
            self.run(_SAVE_PATH + seeding, _RESET_SECONDS)
        self._uses += 1
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._refusals = self._refusals + 1 if kind is Refused else 0
        if kind or self._unusable or self.reuse == "fresh":
            self.give_way()

    @property
    def instance(self) -> Instance:
        assert self._instance, "use the resource in a `with` block"
        return self._instance

    @property
    def workspace(self) -> Path:
        """The workspace's path, as the instance sees it."""
        return self.instance.box.inside("workspace")

    @property
    def forget_functions(self) -> str:
        """MATLAB code that clears loaded functions, which then lose their persistent variables and are read anew."""
        return "clear -f;" if self.engine.name == "octave" else "clear functions;"

    def put(self, name: str, content: bytes, *, executable: bool = False) -> None:
        """Writes a file into the workspace."""
        self.instance.box.put(name, content, executable=executable)

    def show(self, name: str, content: bytes) -> Path:
        """Writes a read-only file outside the workspace, and gives its path as the instance sees it."""
        self.instance.box.put(name, content, folder="door")
        return self.instance.box.inside("door") / name

    def take(self, name: str) -> bytes | None:
        """Removes a file from the top of the workspace, and gives its content, cut off at `_LARGEST_FILE` bytes.

        None if the file is missing, is a link, or cannot be read.
        """
        path = self.instance.box.outside("workspace") / name
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
                path.unlink()
                return stream.read(_LARGEST_FILE)
        except OSError:
            return None

    def run(self, code: str, seconds: float) -> CallResult:
        """Evaluates code for at most `seconds`, and gives how it ended. An error or a time-out is returned, not raised.

        The exception is MATLAB's licence error, which raises `Refused`; or `StartFailed`, if waiting cannot help or has
        failed `MOST_REFUSALS` times in a row.
        """
        ran = self._loop.run_until_complete(self.instance.run(code, seconds))
        self._unusable |= ran.ending in ("timeout", "died")
        said = ran.error or (ran.output[-2000:] if ran.ending == "died" else "")
        if self.engine.name == "matlab" and (refusal := refusal_in(said)):
            # A model can write such a message itself, so the waiting has an end.
            message = " ".join(said.split())[:500]
            if refusal != "lasting" and self._refusals < MOST_REFUSALS:
                raise Refused(message, refusal)
            raise StartFailed(message)
        return ran
