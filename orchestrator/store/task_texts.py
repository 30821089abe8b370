"""What a revision keeps of its tasks for people to read: prompts, truths and small files. No run depends on it.

task_texts.arrow   a row for each task, in the order of tasks.arrow
task_files.bin     the content of the tasks' files that no earlier revision holds, end to end
task_files.json    by SHA-256, each such file's start and length there; null for a file that is too large
"""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic_core import to_json

from actors.containers.recipe import COMPOSE_FILE, Tree
from orchestrator.api import File, Output, Task
from orchestrator.store import files
from orchestrator.store.revisions import Revision
from orchestrator.text.redaction import Redactor

LARGEST_FILE = 2 * 2**20
MOST_FILE_BYTES = 256 * 2**20
"""The bytes of files that one revision adds."""
LONGEST_HIDDEN = 2**18
"""The characters that one hidden entry may take as JSON."""
_RECIPES = ("Dockerfile", COMPOSE_FILE)
_TASKS_PER_BATCH = 256
_SCHEMA = pa.schema([("task", pa.large_string())])
PlainTask = tuple[str, Mapping[str, Any], Any]
"""The prompt, the hidden entries and the solution of a task that has neither files nor a container."""


class TaskText(NamedTuple):
    """A task as a reader sees it."""

    prompt: str
    files: Mapping[str, str]
    """By name, the SHA-256 of each file that the agent is given."""
    hidden: Mapping[str, Any]
    """The hidden entries, in which a file is `{"sha256": ...}`."""
    solution: str
    """What the `oracle` agent replies, if that is text."""
    background: Mapping[str, Mapping[str, str]]
    """Under a title, such as "Tests", the files that explain the task to a reader, as in `files`."""
    has_container: bool

    @property
    def truth(self) -> str:
        """The right answer in words. Empty if the task has none, as when it is checked by running something."""
        answer = self.hidden.get("answer")
        if answer is None:
            return self.solution
        return " or ".join(map(str, answer)) if isinstance(answer, list) else str(answer)


class TaskEncoder:
    """Writes tasks as JSON without secrets, and collects the files that they name."""

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self.redactor = Redactor()
        self._json = json.JSONEncoder(default=self._stand_in).encode

    def _stand_in(self, value: object) -> object:
        if isinstance(value, File):
            self.files[value.digest] = value
            return {"sha256": value.digest}
        return dict(value) if isinstance(value, Mapping) else repr(value)

    def _hidden_entry(self, value: object) -> object:
        try:
            length = len(self._json(value))
        except (TypeError, ValueError, RecursionError):
            return "(not kept, since it has no form in JSON)"
        return value if length <= LONGEST_HIDDEN else f"(not kept, since it has {length:,} characters)"

    def _digests(self, tree: Tree) -> dict[str, str]:
        named = {name: file for name, file in tree.items() if isinstance(file, File)}
        self.files |= {file.digest: file for file in named.values()}
        return {name: file.digest for name, file in named.items()}

    def _encode_plain(self, prompt: str, hidden: Mapping[str, Any], solution: Any) -> str:
        """Encodes a `PlainTask`. Most are short, and need no look at each entry."""
        try:
            encoded = to_json([prompt, {}, hidden, solution if isinstance(solution, str) else "", {}, False])
        except ValueError:
            encoded = b""
        if 0 < len(encoded) <= LONGEST_HIDDEN:
            return self.redactor.text(encoded.decode())
        return self.encode(Task("", prompt, hidden=hidden, solution=solution))

    def encode(self, task: Task | PlainTask) -> str:
        if isinstance(task, tuple):
            return self._encode_plain(*task)
        given = self._digests(task.files)
        hidden = {
            str(name): value if type(value) is str and len(value) <= LONGEST_HIDDEN else self._hidden_entry(value)
            for name, value in task.hidden.items()
        }
        solution = task.solution if isinstance(task.solution, str) else ""
        background = {title: self._digests(tree) for title, tree in _background(task) if tree}
        return self.redactor.text(self._json([task.prompt, given, hidden, solution, background, bool(task.container)]))


def _background(task: Task) -> Iterator[tuple[str, Tree]]:
    """The recipe of a task's container, its tests, and the files of its reference solution."""
    if task.container:
        yield "Container", {name: file for name, file in task.container.build.items() if name in _RECIPES}
        stages = [f" for {stage.name}" if stage.name else "" for stage in task.container.stages] or [""]
        yield from ((f"Tests{stage}", check.files) for stage, check in zip(stages, task.checks, strict=False))
        if isinstance(task.solution, list | tuple):
            yield from ((f"Solution{stage}", each.files) for stage, each in zip(stages, task.solution, strict=False))
    if isinstance(task.solution, Output):
        yield "Solution", task.solution.files


def decode(encoded: str) -> TaskText:
    return TaskText(*json.loads(encoded))


def _places_of_files(revision: Revision) -> dict[str, list[int] | None]:
    return files.read_json(revision.folder / "task_files.json") or {}


def _write_files(revision: Revision, new: Iterable[File], redactor: Redactor) -> None:
    places: dict[str, list[int] | None] = {}
    with files.replacing(revision.folder / "task_files.bin") as stream:
        for file in new:
            if stream.tell() >= MOST_FILE_BYTES:
                break
            try:
                content = redactor.file(file).read_bytes()
            except OSError:
                continue  # The step that needs the file reports this.
            places[file.digest] = None
            if len(content) <= LARGEST_FILE:
                places[file.digest] = [stream.tell(), len(content)]
                stream.write(content)
    files.write_json(revision.folder / "task_files.json", places)


def write(revision: Revision, tasks: Iterator[Task | PlainTask], earlier: Sequence[Revision]) -> None:
    """Saves the revision's tasks, unless it has them already."""
    path, encoder = revision.folder / "task_texts.arrow", TaskEncoder()
    if path.exists():
        return
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with files.replacing(path) as stream, pa.ipc.new_file(stream, _SCHEMA, options=options) as writer:
        while batch := list(map(encoder.encode, itertools.islice(tasks, _TASKS_PER_BATCH))):
            writer.write_batch(pa.record_batch([batch], schema=_SCHEMA))
        others = [each for each in earlier if encoder.files and each.number != revision.number]
        known = {digest for each in others for digest in _places_of_files(each)}
        if new := [file for digest, file in encoder.files.items() if digest not in known]:
            _write_files(revision, new, encoder.redactor)


class TaskTexts:
    """Reads what `write` saved. `earlier` are the revisions before this one, which hold the files that they share."""

    def __init__(self, revision: Revision, earlier: Sequence[Revision]) -> None:
        self._revisions = [revision, *reversed(earlier)]
        self._reader = files.open_table(revision.folder / "task_texts.arrow")
        self._batch = functools.lru_cache(64)(lambda number: self._reader.get_batch(number)["task"])
        self._places = functools.cache(_places_of_files)
        self._content = functools.cache(lambda holder: files.read_lazily(holder.folder / "task_files.bin"))

    def task(self, number: int) -> TaskText | None:
        """The task in that row of tasks.arrow. None if the revision did not keep its tasks, or they are damaged."""
        batch, row = divmod(number, _TASKS_PER_BATCH)
        try:
            return self._reader and decode(self._batch(batch)[row].as_py())
        except (pa.ArrowException, OSError, ValueError, IndexError):
            return None

    def file(self, digest: str) -> bytes | None:
        """The content of one of the tasks' files, or None if it was not kept."""
        for revision in self._revisions:
            if (place := self._places(revision).get(digest)) and (content := self._content(revision)) is not None:
                return bytes(content[place[0] : place[0] + place[1]])
        return None
