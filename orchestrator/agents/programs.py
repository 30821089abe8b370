"""A command line from the experiment file, and the user's own files that it names."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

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

    @classmethod
    def of(cls, run: Sequence[str], folder: Path) -> Self:
        own: dict[int, Path] = {}
        for index, word in enumerate(run):
            path = Path(os.path.abspath(folder / os.path.expanduser(word)))
            if index == 0 and "/" not in word:
                continue
            if os.path.isfile(path):
                # An absolute path may as well be a log or an interpreter, whose changes are not the agent's.
                if not os.path.isabs(os.path.expanduser(word)) or _is_script(path):
                    own[index] = path
            elif index == 0 or (path.suffix in _SCRIPTS and word.startswith(("./", "../"))):
                raise ValueError(f"run: {path} does not exist (paths are relative to the experiment file)")
        digests = {file: keys.path_digest(file) for path in own.values() for file in _with_neighbours(path)}
        words = [str(own.get(index, word)) for index, word in enumerate(run)]
        return cls(words, [digests[own[i]] if i in own else word for i, word in enumerate(run)], digests)

    def identity(self) -> dict[str, Any]:
        return {"run": self.keyed, "its files": sorted(self.digests.values())}

    def require_unchanged(self) -> None:
        for path, digest in self.digests.items():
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
