"""Finds this machine's programs, and the folders that a sandbox has to show for them to run."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"


def find(program: str) -> Path | None:
    """The path of a program on the PATH or in the system's folders, or None.

    A version manager's shim needs the user's home, so the program that the shim would run is given instead.
    """
    found = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), SYSTEM_PATH]))
    path = Path(os.path.abspath(found)) if found else None
    return _behind_shim(path) if path and path.parent.name == "shims" else path


@functools.cache
def _behind_shim(shim: Path) -> Path | None:
    """The program that a shim of pyenv or its like would run, according to the version manager."""
    home = shim.parent.parent
    manager = shutil.which(home.name.lstrip("."), path=os.pathsep.join([str(home / "bin"), *os.get_exec_path()]))
    if not manager:
        return None
    # Under another HOME, a manager would not know its own folder, and would answer with the shim.
    env = {f"{home.name.lstrip('.').upper()}_ROOT": str(home), **os.environ}
    said = Path(subprocess.run([manager, "which", shim.name], capture_output=True, text=True, env=env).stdout.strip())
    return said if said.is_file() and said.parent != shim.parent else None


def search_path(programs: Iterable[Path], usual: str) -> str:
    """The PATH `usual`, with the folders of these programs put in front where it lacks them."""
    folders = [str(program.parent) for program in programs if str(program.parent) not in usual.split(":")]
    return ":".join(dict.fromkeys([*folders, *usual.split(":")]))


def interpreter(script: Path) -> Path | None:
    """The program that a script's `#!` line names, if it has one and that is installed."""
    with open(script, "rb") as stream:
        line = os.fsdecode(stream.readline(256))
    words = line.removeprefix("#!").split() if line.startswith("#!") else []
    names = [word for word in words if Path(word).name != "env" and not word.startswith("-") and "=" not in word]
    return find(names[0]) if names else None


def _install(path: Path) -> list[Path]:
    """The paths to mount for a file: the `node_modules` or the environment that holds it, or else the file alone."""
    if trees := [folder for folder in path.parents if folder.name == "node_modules"]:
        return trees[-1:]
    prefix = path.parent.parent
    marks = ("pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "include/node")
    shared = prefix in (Path("/"), Path("/usr"), Path.home())
    if path.parent.name == "bin" and not shared and any(next(prefix.glob(mark), None) for mark in marks):
        return [prefix / name for name in ("bin", "lib", "lib64", "share", "pyvenv.cfg")]
    return [path]


def is_installed(program: Path) -> bool:
    """Whether a program belongs to the system or to a language's environment, as an interpreter does."""
    return str(program.parent) in SYSTEM_PATH.split(":") or _install(program) != [program]


def needed_by(program: Path, *, with_interpreter: bool = True) -> list[Path]:
    """The paths to mount so that a program runs in a sandbox, apart from programs in the system's own folders.

    They cover its package tree or environment, each link on the way to it and, if `with_interpreter`, the program that
    its `#!` line names.
    """
    chain = [program]
    while chain[-1].is_symlink():
        chain.append(Path(os.path.normpath(chain[-1].parent / chain[-1].readlink())))
    found = [folder for path in [*chain, program.resolve()] for folder in _install(path)]
    # A virtual environment that holds a copy of Python still needs the original's library.
    if (settings := program.parent.parent / "pyvenv.cfg").is_file():
        homes = re.findall(r"^home *= *(.+)$", settings.read_text(errors="replace"), re.MULTILINE)
        found += [folder for home in homes for folder in _install(Path(home.strip(), "python3"))]
    if with_interpreter and (runner := interpreter(program)) and runner != program:
        found += needed_by(runner)
    system = [Path(folder) for folder in SYSTEM_PATH.split(":")]
    own = [path for path in found if path.parent not in system and not path.is_relative_to("/etc")]
    return [path for path in own if not any(other in path.parents for other in own)]
