"""Reads a CircuitSense download as it is. Nothing is ever written into it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator import Skipped

_FILE = re.compile(
    r"(.+?)_((?:question|ta|ta_exact|ta_high|a|mc|netlist|category)\.txt|spec\.yaml|image\.(?:png|jpe?g|webp|gif|svg))"
)
_LEVEL = re.compile(r"level[ _-]?(\d+)", re.IGNORECASE)
_TASKS = ("analysis", "perception", "design")
_LONGEST = 2**20


class Unusable(Exception):
    """An item cannot become a task. The message says why."""


def slug(text: str) -> str:
    """The text in a form that can name a metric: `CMR & PSRR` is `cmr_psrr`."""
    return "_".join(re.findall(r"[^\W_]+", text.lower()))[:60]


@dataclass(frozen=True)
class ItemFiles:
    """One question's files, which are named `<stem>_question.txt`, `<stem>_ta.txt` and so on."""

    id: str
    folder: Path
    files: dict[str, Path]
    """The paths, by the ending that follows the stem, in lower case."""

    def find(self, *endings: str) -> Path | None:
        return next((self.files[ending] for ending in endings if ending in self.files), None)

    def optional(self, what: str, *endings: str) -> str:
        """The text of the file for the first of `endings` that the item has, or "" if it has none.

        Raises `Unusable`, calling the file `what`, if it is too large, is not UTF-8 or cannot be read.
        """
        if not (path := self.find(*endings)):
            return ""
        try:
            if path.stat().st_size > _LONGEST:
                raise Unusable(f"its {what} is larger than 1 MiB")
            return path.read_text("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise Unusable(f"its {what} is not UTF-8 text") from None
        except OSError as error:
            raise Unusable(f"its {what} cannot be read: {error.strerror}") from None

    def text(self, what: str, *endings: str) -> str:
        """The same as `optional`, but raises `Unusable` if the file is missing or empty."""
        if not (text := self.optional(what, *endings)):
            raise Unusable(f"its {what} is empty" if self.find(*endings) else f"it has no {what} (*_{endings[-1]})")
        return text

    def tags(self) -> dict[str, str | int]:
        """The item's `task`, `level`, `source` and `subcategory` tags, as far as they are known.

        They come from its category file and the last five names in its folder's path, even those above the data set's
        root.
        """
        tags: dict[str, str | int] = {}
        for name in self.folder.parts[-5:]:
            if level := _LEVEL.match(name):
                tags["level"] = int(level[1])
            elif name.lower() in _TASKS:
                tags = {"task": name.lower()}
            elif (source := name.lower().partition("_")[0]) in ("synthetic", "curated"):
                tags["source"] = source
            elif tags.get("task") in ("perception", "design") and name != self.folder.name:
                tags["subcategory"] = slug(name)
        if category := slug(self.optional("category", "category.txt").partition("\n")[0]):
            tags["subcategory"] = category
        return tags


def _natural(name: str) -> list[str | int]:
    """A sort key that puts q2 before q10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _within(folder: Path, relative: Path, names: list[str]) -> Iterator[ItemFiles]:
    """The items that the files of one folder make up."""
    stems: dict[str, dict[str, Path]] = defaultdict(dict)
    for name in names:
        if found := _FILE.fullmatch(name.lower()):
            stems[found[1]][found[2]] = folder / name
    # A stray file is named as an item of its own, but does not change the id of the question beside it.
    main = [stem for stem, files in stems.items() if files.keys() & {"question.txt", "ta.txt"}] or list(stems)
    for stem in sorted(stems, key=_natural):
        alone = main == [stem] and relative.parts
        yield ItemFiles((relative if alone else relative / stem).as_posix(), folder, stems[stem])


def items(root: Path, relative: Path = Path(), above: tuple[Path, ...] = ()) -> Iterator[ItemFiles | Skipped]:
    """Every item under `root` of which there is any file, with q2 before q10. Hidden files and folders are passed over.

    An unreadable folder, or an empty one named like q1, gives a `Skipped`. `relative` and `above` are for the
    recursion: the subfolder to list, and the real paths of its parents, which stop a loop of links.
    """
    folder = root / relative
    if (real := folder.resolve()) in above:
        return
    try:
        names = sorted((name for name in os.listdir(folder) if not name.startswith((".", "__MACOSX"))), key=_natural)
    except OSError as error:
        yield Skipped(relative.as_posix(), f"the folder cannot be read: {error.strerror}")
        return
    subfolders = [name for name in names if os.path.isdir(folder / name)]
    yield from _within(folder, relative, sorted({*names} - {*subfolders}))
    if not names and re.fullmatch(r"q\d+", folder.name):
        yield Skipped(relative.as_posix(), "its folder is empty")
    for name in subfolders:
        yield from items(root, relative / name, (*above, real))
