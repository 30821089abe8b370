"""Lists the files of a user's folder, without those that editors, caches and version control leave there."""

import os
import re
from pathlib import Path

_CLUTTER = re.compile(
    r"__pycache__|\.(git|hg|svn|venv|tox|idea|vscode|hypothesis|ipynb_checkpoints|DS_Store)"
    r"|\.\w+_cache|\._.*|\.#.*|\..*\.sw[a-p]|\.nfs[0-9a-f]+"
)


def files_under(folder: Path) -> dict[str, Path]:
    """The files at any depth, sorted by their names relative to the folder. Other dot-files count like any file."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _CLUTTER.fullmatch(name)]
        for path in (Path(parent, name) for name in names if not _CLUTTER.fullmatch(name)):
            if path.is_file():
                found[path.relative_to(folder).as_posix()] = path
    return dict(sorted(found.items()))
