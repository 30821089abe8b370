"""Reading the folders in which users write tasks."""

import difflib
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from actors.folders import DOT_FILES, files_under
from environments import taskyaml
from orchestrator import BadInput, File

Part = TypeVar("Part", bound=BaseModel)
Place = tuple[int | str, ...]
LARGEST_TEXT = 16 * 2**20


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


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_TEXT:
            raise BadInput(f"{path}: larger than the limit of {LARGEST_TEXT >> 20} MiB")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def nearest(word: str, valid: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(valid), n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(sorted(valid))}."


def read_yaml(
    path: Path,
    model: type[Part],
    nested: Sequence[type[BaseModel]] = (),
    explain: Callable[[Place], tuple[Place, str] | None] = lambda place: None,
) -> Part:
    """`nested` are the models whose keys to suggest too. `explain` may give a better place and cause for an error."""
    try:
        return model.model_validate(taskyaml.load(read_text(path)) or {})
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{path}{line}: not valid YAML: {error.problem}") from None
    except ValidationError as failure:
        first = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        place, cause = explain(first["loc"]) or (first["loc"], first["msg"].removeprefix("Value error, "))
        if first["type"] == "extra_forbidden":
            known = {*model.model_fields, *(name for part in nested for name in part.model_fields)}
            place, cause = first["loc"], f"unknown setting. {nearest(str(first['loc'][-1]), known)}"
        elif first["type"] == "string_type" and isinstance(first["input"], dict):
            cause = 'expected text. Put it in quotes if it holds ": " or starts with "{".'
        elif first["type"] in ("model_type", "dict_type"):
            cause = "expected YAML keys with values"
        raise BadInput(": ".join(filter(None, [str(path), ".".join(map(str, place)), cause]))) from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise BadInput(f"{path}: expected YAML keys with values") from None
