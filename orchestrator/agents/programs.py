"""A command line from the experiment file, and the user's own files that it names."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from actors.sandbox import installs
from orchestrator import keys, sources

_SCRIPTS = {".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".lua", ".m", ".r", ".jl", ".jar"}


@dataclass(frozen=True)
class Program:
    words: list[str]
    """With the paths of its own files made absolute."""
    keyed: list[str]
    """With their digests in place of those paths."""
    digests: dict[Path, str]
    """Of those files, and of the neighbours that its Python scripts import."""
    env: dict[str, str]
    """What it needs to find them."""

    @classmethod
    def of(cls, run: Sequence[str], folder: Path, *, complete: bool = True) -> Self:
        """Unless it is `complete`, a script that is not here may be in the workspace or the image."""
        words, keyed = list(run), list(run)
        digests: dict[Path, str] = {}
        env = {}
        for index, word in enumerate(run):
            option = re.match(r"(--?[\w-]+=)?", word)[0]  # type: ignore[index]
            written = os.path.expanduser(word.removeprefix(option))
            path = Path(os.path.abspath(folder / written))
            if index == 0 and "/" not in word:
                continue
            if index and run[index - 1] == "-m" and (module := sources.module_file(folder, word.partition(".")[0])):
                module = module.parent if module.name == "__init__.py" else module
                digests |= {file: keys.path_digest(file) for file in _with_neighbours(module)}
                env["PYTHONPATH"] = str(folder)
                continue
            if not os.path.isfile(path):
                script = path.suffix in _SCRIPTS and not option and len(word.split()) == 1 and "://" not in word
                if complete and (index == 0 or script):
                    raise ValueError(f"run: {path} does not exist (paths are relative to the experiment file)")
            elif index == 0 and installs.is_installed(path):
                words[index] = str(path)
            # An argument with an absolute path may as well be a log, whose changes are not the agent's.
            elif index == 0 or not os.path.isabs(written) or _is_script(path):
                digests |= {file: keys.path_digest(file) for file in _with_neighbours(path)}
                words[index], keyed[index] = f"{option}{path}", option + digests[path]
        return cls(words, keyed, digests, env)

    def identity(self) -> dict[str, Any]:
        return {"run": self.keyed, "its files": sorted(self.digests.values())}


def require_unchanged(digests: Mapping[Path, str]) -> None:
    for path, digest in digests.items():
        if keys.path_digest(path) != digest:
            raise OSError(f"{path.name} has changed since the run began")


def _is_script(path: Path) -> bool:
    with open(path, "rb") as stream:
        return path.suffix.lower() in _SCRIPTS or stream.read(2) == b"#!"


def _with_neighbours(path: Path) -> list[Path]:
    if path.suffix != ".py":
        return [path]
    find = functools.partial(sources.read_beside, path.parent)
    found = sources.reachable(path.stem, sources.Source(path, path.read_bytes()), find, with_parents=True)
    return [source.path for source in found.values()]
