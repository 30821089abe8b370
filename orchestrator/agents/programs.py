"""A command line from the experiment file, and the user's own files that it names."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from actors.sandbox import installs
from orchestrator import keys
from orchestrator.plugins import imports


@dataclass(frozen=True)
class CommandLine:
    parts: list[tuple[str, Path | None]]
    """Each word as text and then, if it names one of its own files, that file. On another node, the file moves."""
    keyed: list[str]
    """With their digests in place of those paths."""
    digests: dict[Path, str]
    """Of those files, and of the neighbours that its Python scripts import."""
    modules: list[Path]
    """Those that `-m` names."""

    @property
    def words(self) -> list[str]:
        return [f"{text}{path or ''}" for text, path in self.parts]

    @property
    def env(self) -> dict[str, str]:
        """What it needs to find its files."""
        return {"PYTHONPATH": str(self.modules[-1].parent)} if self.modules else {}

    @classmethod
    def of(cls, run: Sequence[str], folder: Path, *, complete: bool = True) -> Self:
        """Unless it is `complete`, a script that is not here may be in the workspace or the image."""
        parts: list[tuple[str, Path | None]] = [(word, None) for word in run]
        keyed = list(run)
        digests: dict[Path, str] = {}
        modules = []
        for index, word in enumerate(run):
            option = re.match(r"(--?[\w-]+=)?", word)[0]  # type: ignore[index]
            written = os.path.expanduser(word.removeprefix(option))
            path = Path(os.path.abspath(folder / written))
            if index == 0 and "/" not in word:
                continue
            if index and run[index - 1] == "-m" and (module := imports.module_file(folder, word.partition(".")[0])):
                module = module.parent if module.name == "__init__.py" else module
                digests |= {file: keys.path_digest(file) for file in imports.with_neighbours(module)}
                modules.append(module)
                continue
            if not os.path.isfile(path):
                script = (
                    path.suffix in imports.SCRIPT_SUFFIXES
                    and not option
                    and len(word.split()) == 1
                    and "://" not in word
                )
                if complete and (index == 0 or script):
                    raise ValueError(f"run: {path} does not exist (paths are relative to the experiment file)")
            elif index == 0 and installs.is_installed(path):
                parts[index] = str(path), None
            # An argument with an absolute path may as well be a log, whose changes are not the agent's.
            elif index == 0 or not os.path.isabs(written) or _is_script(path):
                digests |= {file: keys.path_digest(file) for file in imports.with_neighbours(path)}
                parts[index], keyed[index] = (option, path), option + digests[path]
        return cls(parts, keyed, digests, modules)

    def identity(self) -> dict[str, Any]:
        return {"run": self.keyed, "its files": sorted(self.digests.values())}


def require_unchanged(digests: Mapping[Path, str]) -> None:
    for path, digest in digests.items():
        if keys.path_digest(path) != digest:
            raise OSError(f"{path.name} has changed since the run began")


def _is_script(path: Path) -> bool:
    with open(path, "rb") as stream:
        return path.suffix.lower() in imports.SCRIPT_SUFFIXES or stream.read(2) == b"#!"
