"""An environment's tasks, held by the column: a million of them as Python objects would take gigabytes."""

import functools
import io
import itertools
import marshal
import math
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, overload

import pyarrow as pa

from orchestrator import keys
from orchestrator.api import Task
from orchestrator.grid.steps import ResolvedStep
from orchestrator.store.task_texts import PlainTask

SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("prompt", pa.large_string()),
        ("private", pa.large_binary()),
        ("public", pa.string()),
        ("modes", pa.string()),
        ("verifier", pa.int32()),
        ("reads", pa.string()),
        ("tags", pa.map_(pa.string(), pa.string())),
        ("rank", pa.uint64()),
    ]
)
"""As in `ResolvedTask`, but `reads` is joined by spaces, and `verifier` is a position in `TaskTable.verifiers`.

A *packed* task has its `prompt` here, and in `private` its hidden entries, solution and tags, marshalled. Both are null
for any other task.
"""
_LONGEST_PACKED = 2048
"""Bytes. Longer tasks often share one large object, of which packing would make many copies."""
_ROWS_AT_ONCE = 4096
Verifier = tuple[ResolvedStep, ...]


class ResolvedTask(NamedTuple):
    """A task, with its verifier's steps and the digests that go into its trials' keys."""

    definition: Task
    public: str
    """The digest of what an agent is given."""
    modes: str
    """The digest of the names of the task's executable files, or empty."""
    steps: Verifier
    reads: tuple[str, ...]
    """For each step, the digest of the hidden entries that the step reads."""
    tags: tuple[tuple[str, str], ...]
    rank: int
    """A hash of the seed and the id, by which tasks are shuffled. Other tasks do not affect it."""

    @property
    def id(self) -> str:
        return self.definition.id


class _BuiltInTypesOnly(pickle.Pickler):
    def reducer_override(self, value: object) -> NoReturn:
        raise pickle.PicklingError  # This is called for all but Python's own types.


def _marshal_keeps(value: object) -> bool:
    """Whether `marshal` keeps the value as it is. It would silently turn a NumPy number or text into bytes."""
    try:
        _BuiltInTypesOnly(io.BytesIO(), protocol=4).dump(value)
    except (pickle.PicklingError, RecursionError):
        return False
    return True


def _private_part(task: Task, longest: float) -> bytes | None:
    """The `private` column for a task that is short, and nothing but text and plain values. None for any other."""
    has_more = task.files or task.tools or task.container or task.answer_files or task.needs_workspace
    if has_more or task.time_limit is not None or type(task) is not Task or type(task.prompt) is not str:
        return None
    try:
        task.prompt.isascii() or task.prompt.encode()  # Arrow refuses a lone surrogate.
        private = marshal.dumps(_private_values(task))
    except ValueError:
        return None
    return private if len(task.prompt) + len(private) <= longest else None


def _private_values(task: Task) -> Any:
    return task.hidden, task.solution, task.tags


def _unpacked(name: str, prompt: str, private: bytes) -> Task:
    hidden, solution, tags = marshal.loads(private)
    return Task(name, prompt, hidden=hidden, solution=solution, tags=tags)


class TaskTable(Sequence[ResolvedTask]):
    """An environment's chosen tasks. A `ResolvedTask` is made only when one is asked for."""

    def __init__(self, columns: pa.RecordBatch, verifiers: Sequence[Verifier], whole: Mapping[int, Task]) -> None:
        self.columns = columns
        self.verifiers = verifiers
        """The distinct lists of steps."""
        self.whole = whole
        """By position, the tasks that are not packed, such as all with files, tools, a container or a time limit."""
        self._column_list = columns.columns
        self._task_at = functools.lru_cache(_ROWS_AT_ONCE)(self._read_task_at)

    def __len__(self) -> int:
        return len(self.columns)

    @overload
    def __getitem__(self, position: int) -> ResolvedTask: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[ResolvedTask]: ...
    def __getitem__(self, position: int | slice) -> ResolvedTask | Sequence[ResolvedTask]:
        chosen = range(len(self))[position]
        return self._task_at(chosen) if isinstance(chosen, int) else list(map(self._task_at, chosen))

    def __iter__(self) -> Iterator[ResolvedTask]:
        return (self._task(position, row) for position, row in enumerate(self._rows(SCHEMA.names)))

    def definitions(self) -> Iterator[Task]:
        for position, row in enumerate(self._rows(["id", "prompt", "private"])):
            yield self.whole.get(position) or _unpacked(*row)

    def texts(self) -> Iterator[Task | PlainTask]:
        """The tasks for `task_texts`, which needs no `Task` to be made of one that is packed."""
        for position, (prompt, private) in enumerate(self._rows(["prompt", "private"])):
            if private is None:
                yield self.whole[position]
            else:
                hidden, solution, _ = marshal.loads(private)
                yield prompt, hidden, solution

    def content_digests(self, positions: Sequence[int]) -> list[str]:
        """`keys.content_digest` of the tasks at those positions."""
        digests = keys.prompt_digests(self.columns["prompt"].take(positions).fill_null("").to_pylist())
        for row, task in enumerate(map(self.whole.get, positions) if self.whole else ()):
            if task:
                digests[row] = keys.content_digest(task.prompt, task.files)
        return digests

    def _rows(self, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield from zip(*(self.columns[name].slice(start, _ROWS_AT_ONCE).to_pylist() for name in names), strict=True)

    def _read_task_at(self, position: int) -> ResolvedTask:
        return self._task(position, [column[position].as_py() for column in self._column_list])

    def _task(self, position: int, row: Sequence[Any]) -> ResolvedTask:
        name, prompt, private, public, modes, verifier, reads, tags, rank = row
        definition = self.whole.get(position) or _unpacked(name, prompt, private)
        return ResolvedTask(
            definition, public, modes, self.verifiers[verifier], tuple(reads.split()), tuple(tags), rank
        )


class TaskTableBuilder:
    """Takes tasks some hundreds at a time, and turns them into columns."""

    def __init__(self, *, packs_long_tasks: bool) -> None:
        self._longest_packed = math.inf if packs_long_tasks else _LONGEST_PACKED
        self._batches: list[pa.RecordBatch] = []
        self._count = 0
        self._whole: dict[int, Task] = {}
        self._verifiers: list[Verifier] = []
        self._verifier_numbers: dict[tuple[int, ...], int] = {}
        """By the identities of a verifier's steps, since steps that are alike are one object."""

    def number_of(self, steps: Verifier) -> int:
        """The value in the column `verifier` for tasks with these steps."""
        number = self._verifier_numbers.setdefault(tuple(map(id, steps)), len(self._verifiers))
        if number == len(self._verifiers):
            self._verifiers.append(steps)
        return number

    def add(self, tasks: Sequence[Task], columns: Mapping[str, Sequence[Any]]) -> None:
        """`columns` are all of `SCHEMA` but `id`, `prompt` and `private`."""
        privates = [_private_part(task, self._longest_packed) for task in tasks]
        # One check of all the tasks is far quicker than one for each.
        are_all_kept = _marshal_keeps(list(map(_private_values, itertools.compress(tasks, privates))))
        prompts: list[str | None] = [task.prompt for task in tasks]
        for row, (task, private) in enumerate(zip(tasks, privates, strict=True)):
            if not (private and (are_all_kept or _marshal_keeps(_private_values(task)))):
                self._whole[self._count + row] = task
                prompts[row] = privates[row] = None
        own = {"id": [task.id for task in tasks], "prompt": prompts, "private": privates}
        self._batches.append(pa.RecordBatch.from_pydict({**own, **columns}, SCHEMA))
        self._count += len(tasks)

    def finish(self) -> TaskTable:
        return TaskTable(pa.concat_batches(self._batches), self._verifiers, self._whole)
