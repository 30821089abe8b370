"""Reads a CircuitSense download as it is. Nothing is ever written into it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_QUESTION = "_question.txt"
_LEVEL = re.compile(r"level[ _-]?(\d+)", re.IGNORECASE)


class Unusable(Exception):
    """Why an item cannot become a task."""


@dataclass(frozen=True)
class Item:
    """One question's folder, whose files are named `<stem>_question.txt`, `<stem>_ta.txt` and so on."""

    id: str
    folder: Path
    files: dict[str, Path]
    """By what follows the stem, in lower case."""

    def find(self, *endings: str) -> Path | None:
        return next((self.files[ending] for ending in endings if ending in self.files), None)

    def text(self, what: str, *endings: str) -> str:
        if not (path := self.find(*endings)):
            raise Unusable(f"it has no {what} (*_{endings[-1]})")
        try:
            text = path.read_text("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise Unusable(f"its {what} is not UTF-8 text") from None
        if not text:
            raise Unusable(f"its {what} is empty")
        return text

    def tags(self) -> dict[str, str | int]:
        """From the folders above it, which may lie above the chosen `path` too."""
        tags: dict[str, str | int] = {}
        for name in self.folder.parts[-4:-1]:
            if level := _LEVEL.match(name):
                tags["level"] = int(level[1])
            elif name.lower() in ("analysis", "perception", "design"):
                tags["task"] = name.lower()
            elif name.lower() in ("synthetic", "curated"):
                tags["source"] = name.lower()
        return tags


def _natural(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _raise(error: OSError) -> None:
    raise error


def items(root: Path) -> Iterator[Item]:
    """Every folder that holds a question or a truth, with q2 before q10. Hidden files and folders are passed over."""
    for folder, subfolders, names in os.walk(root, onerror=_raise, followlinks=True):
        subfolders[:] = sorted((name for name in subfolders if not name.startswith((".", "__MACOSX"))), key=_natural)
        lowered = {name.lower(): Path(folder, name) for name in names if not name.startswith(".")}
        stems = {name.rpartition("_")[0] for name in lowered if name.endswith((_QUESTION, "_ta.txt"))}
        relative = Path(folder).relative_to(root)
        for stem in sorted(stems, key=_natural):
            files = {
                name.removeprefix(f"{stem}_"): path for name, path in lowered.items() if name.startswith(f"{stem}_")
            }
            name = (relative / stem).as_posix() if len(stems) > 1 or not relative.parts else relative.as_posix()
            yield Item(name, Path(folder), files)
