"""Takes the files out of a workspace in which an untrusted program has run."""

import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MOST_FILES = 10_000
_SKIPPED_FOLDERS = {".git", "node_modules", "__pycache__"}


class TooLarge(Exception):
    """The files pass a cap, and none is collected."""


class Collected(NamedTuple):
    """A workspace's files by name, the names that were refused, and the names of the executable files."""

    files: dict[str, bytes]
    refused: list[str]
    """Links that lead outside or to a folder, and whatever else is not a plain file."""
    executable: set[str]


def _entries(workspace: Path) -> Iterator[Path]:
    folders, seen = [workspace], 0
    while folders:
        for path in sorted(folders.pop().iterdir()):
            seen += 1
            if seen > MOST_FILES:
                raise TooLarge(f"it left more than {MOST_FILES:,} files and folders")
            if path.is_symlink() or not path.is_dir():
                yield path
            elif path.name not in _SKIPPED_FOLDERS and not (path / "pyvenv.cfg").exists():
                folders.append(path)


def _target(path: Path, workspace: Path, inside: Path) -> Path:
    """This machine's real path of a file. A link may name the workspace by its path `inside` the sandbox."""
    if path.is_symlink() and (written := path.readlink()).is_relative_to(inside):
        path = workspace / written.relative_to(inside)
    return Path(os.path.realpath(path))


def collect(workspace: Path, inside: Path, limit: int) -> Collected:
    """Reads a workspace's files, apart from installed packages and version control.

    No process may be running in the workspace. Raises `TooLarge` past `limit` bytes or `MOST_FILES` entries.
    """
    found, room = Collected({}, [], set()), limit
    try:
        for path in _entries(workspace):
            name = os.fsencode(path.relative_to(workspace)).decode(errors="replace")
            target = _target(path, workspace, inside)
            if not (target.is_relative_to(workspace) and os.path.isfile(target)):
                found.refused.append(name)
            elif (room := room - target.stat().st_size) < 0:
                raise TooLarge(f"its files are larger than {limit / 2**20:g} MiB")
            else:
                found.files[name] = target.read_bytes()
                if target.stat().st_mode & stat.S_IXUSR:
                    found.executable.add(name)
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise TooLarge("its folders are nested too deeply") from None
        raise
    return found
