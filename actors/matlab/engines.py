"""Finds MATLAB or Octave on this machine, and says how to start it in a sandbox."""

import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from actors.sandbox import Confinement, SandboxError, installs, require

BRIDGE = Path(__file__).with_name("bridge.py")
_OCTAVE = ("--norc", "--quiet", "--no-history", "--no-line-editing", "--no-window-system")
_OCTAVE_MEMORY = 4 * 2**30
_LICENCE_VARIABLES = ("MLM_LICENSE_FILE", "LM_LICENSE_FILE")


@dataclass(frozen=True)
class Engine:
    """Which engine to run, MATLAB or Octave, and in what sandbox.

    Fields that are not compared cannot change a result, and stay out of keys.
    """

    name: Literal["matlab", "octave"]
    toolboxes: tuple[str, ...] = field(default=(), compare=False)
    """The licence features of the toolboxes in use, such as SIMULINK."""
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    mounts: tuple[Path, ...] = field(default=(), compare=False)
    hidden: tuple[Path, ...] = field(default=(), compare=False)
    start_limit: float = field(default=300, compare=False)

    def licences(self, capped: Set[str]) -> dict[str, int]:
        """The seats that one instance takes, by feature.

        Octave needs none, but takes those that the experiment caps, so that a cap can be rehearsed without MATLAB.
        """
        wanted = [name.lower() for name in ("MATLAB", *self.toolboxes)]
        return {name: 1 for name in wanted if self.name == "matlab" or name in capped}

    def program(self) -> Path:
        if found := installs.find("matlab" if self.name == "matlab" else "octave-cli"):
            return found
        if self.name == "matlab":
            raise OSError("MATLAB is not on the PATH. Add its bin folder, or use `engine: octave`.")
        raise OSError("Octave is not installed. Run: sudo apt-get install --no-install-recommends octave")

    def root(self) -> Path:
        return self.program().resolve().parent.parent

    def version(self) -> str:
        """The installed version, found without starting the engine; or a hash of its program if no version is found."""
        if self.name == "matlab" and (info := self.root() / "VersionInfo.xml").is_file():
            return " ".join(re.findall(r"<(?:release|version)>([^<]+)<", info.read_text(errors="replace")))
        if releases := sorted(path.name for path in self.root().glob("share/octave/[0-9]*")):
            return releases[-1]
        return hashlib.sha256(self.program().read_bytes()).hexdigest()[:12]

    def own_files(self) -> list[Path]:
        """The engine's files, to hide from an agent's shell: started from there, it would take an uncounted seat."""
        if self.name == "matlab":
            return [self.root()]
        return [*self.program().parent.glob("octave*"), *self.root().glob("libexec/octave")]

    def require(self) -> None:
        self.program()
        try:
            require(Confinement(self.sandbox))
        except SandboxError as error:
            raise OSError(str(error)) from None
        if self.name == "matlab" and not importlib.util.find_spec("matlab"):
            raise OSError(f"MATLAB's engine for Python is missing. {how_to_install_engine(self.version())}")

    def confinement(self, hidden: Sequence[Path] = ()) -> Confinement:
        if self.name == "octave":
            mounts = [*installs.needed_by(self.program()), Path("/etc/octave.conf")]
            return Confinement(self.sandbox, mounts=[*mounts, *self.mounts], hidden=[*self.hidden, *hidden])
        licences = [Path(part) for name in _LICENCE_VARIABLES for part in os.environ.get(name, "").split(":")]
        mounts = [self.root(), *installs.needed_by(Path(sys.executable)), _package(), *self.mounts]
        mounts += [path for path in licences if path.is_absolute()]
        # Some of the benchmark's references are MATLAB's own examples.
        masked = [self.root() / "examples", *self.hidden, *hidden]
        # A licence is checked against the network card or over the network.
        return Confinement(self.sandbox, network=True, mounts=mounts, hidden=masked)

    def command(self, door: Path) -> tuple[list[str], Mapping[str, str]]:
        """The command and the environment variables that start the engine.

        `door` is where the sandbox has bridge.py.
        """
        env = {"PATH": installs.search_path([self.program().resolve()], installs.SYSTEM_PATH)}
        if self.name == "octave":
            bounded = ["/bin/sh", "-c", f'ulimit -v {_OCTAVE_MEMORY >> 10}; exec "$0" "$@"']
            return [*bounded, str(self.program()), *_OCTAVE], env | {
                "OMP_NUM_THREADS": "1",
                "OPENBLAS_NUM_THREADS": "1",
            }
        passed = (*_LICENCE_VARIABLES, "LD_LIBRARY_PATH", "USER", "LOGNAME")
        env |= {name: os.environ[name] for name in passed if name in os.environ}
        return [sys.executable, "-P", "-u", str(door / BRIDGE.name)], env | {"PYTHONPATH": str(_package().parent)}


def how_to_install_engine(version: str, python: tuple[int, int] = sys.version_info[:2]) -> str:
    """Advice on installing MATLAB's engine for Python.

    The engine's version must be MATLAB's, and those up to R2025a refuse Python 3.13.
    """
    number = re.search(r"\b(\d+)\.(\d)\.", version)
    command = f"pip install 'matlabengine=={f'{number[1]}.{number[2]}' if number else '<its version>'}.*'"
    if number and (int(number[1]), int(number[2])) <= (25, 1) and python >= (3, 13):
        return f"The one for this MATLAB needs Python 3.12 or earlier. Install Benchgrid there, and run: {command}"
    return f"Run: {command}"


def _package() -> Path:
    """The folder of the Python package `matlab`."""
    spec = importlib.util.find_spec("matlab")
    if not (spec and spec.submodule_search_locations):
        raise OSError("MATLAB's engine for Python is missing")
    return Path(next(iter(spec.submodule_search_locations)))
