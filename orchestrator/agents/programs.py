"""A command line from the experiment file, and the user's own files that it names."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from actors.sandbox import installs
from orchestrator import keys
from orchestrator.plugins import imports


class _Word(NamedTuple):
    """One word of a command line: `text`, followed by the path of `file` if the word names one of the user's files."""

    text: str
    file: Path | None = None
    """Kept apart from the text because the file has another path once it is sent to another node."""


@dataclass(frozen=True)
class CommandLine:
    """A command, with the user's own files that it names found and hashed, so that editing one changes the key."""

    parts: list[_Word]
    keyed: list[str]
    """The words as they enter a key, with each file's digest in place of its path."""
    digests: dict[Path, str]
    """By path, the digests of the user's files, and of the neighbours that the Python scripts among them import."""
    modules: list[Path]
    """The user's modules and packages that `-m` names."""

    @property
    def words(self) -> list[str]:
        return [f"{text}{path or ''}" for text, path in self.parts]

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that Python needs in order to find `modules`."""
        return {"PYTHONPATH": str(self.modules[-1].parent)} if self.modules else {}

    @classmethod
    def of(cls, run: Sequence[str], folder: Path, *, complete: bool = True) -> Self:
        """Reads the words of a command, `run`, and hashes the user's files that they name relative to `folder`.

        With `complete`, a script, or a program given by path, that does not exist raises `ValueError`. Without it, the
        file is taken to be in the workspace or the image. A program's bare name is never looked up.
        """
        parts = [_Word(word) for word in run]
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
                parts[index] = _Word(str(path))
            # An argument with an absolute path may as well be a log, whose changes are not the agent's.
            elif index == 0 or not os.path.isabs(written) or _is_script(path):
                digests |= {file: keys.path_digest(file) for file in imports.with_neighbours(path)}
                parts[index], keyed[index] = _Word(option, path), option + digests[path]
        return cls(parts, keyed, digests, modules)

    def identity(self) -> dict[str, Any]:
        return {"run": self.keyed, "its files": sorted(self.digests.values())}


def require_unchanged(digests: Mapping[Path, str]) -> None:
    """Raises `OSError` if a file no longer has its digest, so that edited code never runs under the old key."""
    for path, digest in digests.items():
        if keys.path_digest(path) != digest:
            raise OSError(f"{path.name} has changed since the run began")


def _is_script(path: Path) -> bool:
    with open(path, "rb") as stream:
        return path.suffix.lower() in imports.SCRIPT_SUFFIXES or stream.read(2) == b"#!"
