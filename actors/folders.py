"""Lists the files of a folder. Every walk of a user's folder goes through here, with one of the rules below."""

import os
import re
from pathlib import Path
from typing import NamedTuple


class SkipRule(NamedTuple):
    """The names to leave out of a listing, as regular expressions that match a whole name."""

    folders: str
    files: str


_CLUTTER = (
    r"__pycache__|\.(git|hg|svn|venv|tox|idea|vscode|hypothesis|ipynb_checkpoints|DS_Store)"
    r"|\.\w+_cache|\._.*|\.#.*|\..*\.sw[a-p]|\.nfs[0-9a-f]+"
)
CLUTTER = SkipRule(_CLUTTER, _CLUTTER)
"""Skips what editors, caches and version control leave behind. New code uses this rule."""

# Released agents' keys hash the listings that the next three rules give, so none of them may change.
HIDDEN = SkipRule(r"(\.|__pycache__).*", r"(\.|__pycache__).*")
"""Skips files and folders that start with a dot or `__pycache__`. For a folder that an agent's setting names."""
GIT_AND_BYTECODE = SkipRule(r"\.git|__pycache__", r"\.git|__pycache__")
"""Skips only `.git` and `__pycache__`. For an agent's `workspace`.

Files sent to other machines use it too, since it keeps all that any key hashes.
"""
DOT_FILES = SkipRule("", r"\..*")
"""Skips files, but not folders, whose names start with a dot. For the files of a task."""


def files_under(folder: Path, skip: SkipRule = CLUTTER) -> dict[str, Path]:
    """The files at any depth, by their names relative to the folder, in the order of their paths."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not re.fullmatch(skip.folders, name, re.DOTALL)]
        found += [Path(parent, name) for name in names if not re.fullmatch(skip.files, name, re.DOTALL)]
    return {path.relative_to(folder).as_posix(): path for path in sorted(found) if path.is_file()}
