"""Reading the folders in which users write tasks."""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from actors.folders import DOT_FILES, files_under
from orchestrator import BadInput, File


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def task_folders(root: Path) -> list[tuple[str, Path]]:
    """Each with its id."""
    folders = sorted(path.parent for path in root.rglob("task.yaml"))
    if not folders:
        raise BadInput(f"path: {root} holds no task. A task is a folder with a task.yaml.")
    return [(path.relative_to(root).as_posix() if path != root else path.name, path) for path in folders]


def files_in(folder: Path) -> dict[str, File]:
    found = files_under(folder, DOT_FILES).items()
    return {name: File.of(path.read_bytes(), executable=os.access(path, os.X_OK)) for name, path in found}
