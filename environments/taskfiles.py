"""Finds the folders in which users write tasks, and reads the files that a task hands out."""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from actors.folders import DOT_FILES, files_under
from orchestrator import BadInput, File


class Strict(BaseModel):
    """A part of a task's settings, in which an unknown key or a number that is not finite is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def task_folders(root: Path) -> list[tuple[str, Path]]:
    """The id and the path of each folder at or under `root` that has a task.yaml. Raises `BadInput` if none has."""
    folders = sorted(path.parent for path in root.rglob("task.yaml"))
    if not folders:
        raise BadInput(f"path: {root} holds no task. A task is a folder with a task.yaml.")
    return [(path.relative_to(root).as_posix() if path != root else path.name, path) for path in folders]


def files_in(folder: Path) -> dict[str, File]:
    """The files under a folder by relative name, apart from dot files. Empty if there is no such folder."""
    found = files_under(folder, DOT_FILES).items()
    return {name: File.of(path.read_bytes(), executable=os.access(path, os.X_OK)) for name, path in found}
