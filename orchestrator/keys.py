"""Content keys. Stores hold them, so what goes into `reply_key` must never change: users would pay again."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from hashlib import sha256
from json.encoder import encode_basestring_ascii as _quoted
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from actors.containers import recipe
from actors.folders import HIDDEN, files_under
from orchestrator.api import File, Output, Settings, Task

DIGITS = 32
"""The hexadecimal digits of a key or a digest."""


def _chosen_fields(value: Any) -> dict[str, Any]:
    """A dataclass's compared fields, less those left empty or at their defaults, so that it can gain new ones."""
    chosen = {}
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        is_empty = isinstance(item, Mapping | list | tuple) and not item
        if field.compare and not is_empty and item != field.default:
            chosen[field.name] = float(item) if type(item) is int else item
    return chosen


def described(value: Any) -> Any:
    """A container's recipe, a check, or a list of them, as JSON and `File`s."""
    if dataclasses.is_dataclass(value) and not isinstance(value, File):
        value = _chosen_fields(value)
    if isinstance(value, Mapping):
        return {name: described(item) for name, item in value.items()}
    return [described(item) for item in value] if isinstance(value, list | tuple) else value


def _plain(value: object) -> object:
    if isinstance(value, File):
        return {"sha256": value.digest, "executable": True} if value.executable else {"sha256": value.digest}
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and type(value).__module__ == recipe.__name__:
        return _chosen_fields(value)
    raise TypeError(f"a {type(value).__name__} is neither JSON nor a File")


_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_plain).encode


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:DIGITS]


def _hashes(texts: Iterable[str]) -> list[str]:
    return [sha256(text).hexdigest()[:DIGITS] for text in map(str.encode, texts)]


def digest(value: Any) -> str:
    """A 128-bit digest of a JSON value, in which a `File` stands for its content."""
    return _hash(_encode(value))


def text_digests(texts: Iterable[str]) -> list[str]:
    """`digest` for many texts."""
    return _hashes(map(_quoted, texts))


def path_digest(path: Path) -> str:
    """The digest of a file's content, or of the names and content of a folder's files, without its dot-files."""
    if not path.is_dir():
        return File.at(path).digest
    return digest({name: File.at(file).digest for name, file in files_under(path, HIDDEN).items()})


def dot_files(path: Path) -> dict[str, str]:
    """By name, the digests of a folder's dot-files and of the files in its dot-folders, which `path_digest` omits."""
    found = files_under(path).items()
    return {name: File.at(file).digest for name, file in found if name.startswith(".") or "/." in name}


def name_of(value: object) -> str:
    """What to call a function, a class or another object that has no JSON form."""
    return str(getattr(value, "__name__", type(value).__name__))


def settings_of(
    model: Settings,
    exclude: Set[str],
    input_path: Callable[[Path], str],
    not_json: Callable[[Any], str] = name_of,
    **options: bool,
) -> dict[str, Any]:
    """A Pydantic model's fields, less those in `exclude`, as JSON that is the same in every process.

    Each `InputPath` is replaced by what `input_path` gives for it, and each value with no JSON form by what `not_json`
    gives. `options` go to `model_dump`.
    """

    def stable(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): stable(item) for key, item in value.items()}
        if isinstance(value, Set):
            return sorted(map(stable, value), key=_encode)
        if isinstance(value, list | tuple):
            return [stable(item) for item in value]
        return to_jsonable_python(value, fallback=not_json)

    dumped = model.model_dump(exclude=set(exclude), context={"input_path": input_path}, **options)  # type: ignore[arg-type]
    return {name: stable(value) for name, value in dumped.items()}


def input_paths(model: Settings, exclude: Set[str] = frozenset()) -> list[Path]:
    """The files and folders that a model's `InputPath` settings name."""
    paths: list[Path] = []

    def note(path: Path) -> str:
        paths.append(path)
        return ""

    settings_of(model, exclude, note)
    return paths


def fields_of(thing: Any) -> dict[str, Any]:
    """By name, the settings that a resource or a toolkit was made with.

    For a dataclass, these are the fields that have both `init` and `compare`. For any other object, all its attributes.
    """
    if not dataclasses.is_dataclass(thing):
        return dict(vars(thing))
    values = {each.name: getattr(thing, each.name) for each in dataclasses.fields(thing) if each.init and each.compare}
    return {
        name: fields_of(value) if dataclasses.is_dataclass(value) and not isinstance(value, File) else value
        for name, value in values.items()
    }


def public_digest(task: Task) -> str:
    """The digest of what an agent is given of a task, except which files are executable: see `modes_digest`."""
    if not (task.files or task.tools or task.container) and task.time_limit is None:
        return _hash(f"[{_quoted(task.id)},{_quoted(task.prompt)},{{}},null]")  # The same, in a third of the time.
    files = {name: {"sha256": file.digest} for name, file in task.files.items()}
    tools = [{name: fields_of(toolkit) for name, toolkit in task.tools.items()}] if task.tools else []
    container = [task.container] if task.container else []
    return digest([task.id, task.prompt, files, task.time_limit and float(task.time_limit), *tools, *container])


def content_digest(prompt: str, files: Mapping[str, File]) -> str:
    """The digest by which a task is recognised after its id or its environment's name has changed."""
    return digest([prompt, files])


def prompt_digests(prompts: Iterable[str]) -> list[str]:
    """`content_digest` for many tasks that have no files."""
    return _hashes([f"[{quoted},{{}}]" for quoted in map(_quoted, prompts)])


def reads_digest(hidden: Mapping[str, Any], names: Sequence[str]) -> str:
    """The digest of those of a task's hidden entries that a step reads."""
    if len(names) == 1 and isinstance(names[0], str):
        return _hash(f"{{{_quoted(names[0])}:{_encode(hidden[names[0]])}}}")  # The same, in half the time.
    return digest({name: hidden[name] for name in names})


def modes_digest(task: Task) -> str:
    """The digest of the names of a task's executable files, or empty text if it has none."""
    executable = sorted(name for name, file in task.files.items() if file.executable)
    return digest(executable) if executable else ""


def reply_digest(text: str) -> str:
    """What `output_digest` gives for an output that has nothing but text."""
    return _hash(f"[{_quoted(text)},{{}},null]")


def output_digest(output: Output) -> str:
    if not (output.files or output.deleted) and output.data is None:
        return reply_digest(output.text)
    deleted = [sorted(output.deleted)] if output.deleted else []
    return digest([output.text, output.files, output.data, *deleted])


def reply_key(agent: str, public: str, repeat: int) -> str:
    """The key of an agent's step, from the digest of the `agent` and that of what the task gives it, `public`."""
    return _hash(f"generate {agent} {public} {repeat}")


def step_key(*digests: str) -> str:
    return _hash(f"step {' '.join(digests)}")


def reply_keys(agent: str, publics: Iterable[str], repeats: Iterable[int]) -> list[str]:
    """`reply_key` for many trials of one agent."""
    return _hashes([f"generate {agent} {public} {repeat}" for public, repeat in zip(publics, repeats, strict=True)])


def step_keys(*columns: Iterable[str]) -> list[str]:
    """`step_key` for each row of the columns. A column may be endless, if another is not."""
    return _hashes(map(" ".join, zip(itertools.repeat("step"), *columns, strict=False)))
