"""Reads and checks an environment's tasks, applies `select` and `limit`, and hashes what each task gives and hides."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from actors.containers.recipe import Container
from actors.resource import Resource
from orchestrator import keys
from orchestrator.api import BadInput, Environment, File, Skipped, Task
from orchestrator.containers.definitions import problem_with as problem_with_container
from orchestrator.containers.messages import CHECKS
from orchestrator.experiment import Variant
from orchestrator.grid.steps import ResolvedStep, StepResolver, is_duration
from orchestrator.grid.task_cache import KeptTasks, ReadTasks, TaskCache, is_worth_keeping, reads_of, sources_digest
from orchestrator.grid.task_table import TaskTable, TaskTableBuilder, Verifier
from orchestrator.plugins.loading import blamed_on
from orchestrator.text.suggest import suggest

MOST_TRIALS = 10_000_000
_TASKS_AT_ONCE = 512


@dataclass(frozen=True)
class ResolvedEnvironment:
    """An environment, with the tasks that the experiment has chosen from it."""

    variant: Variant[Environment]
    tasks: TaskTable
    skipped: Sequence[Skipped]
    steps: Sequence[ResolvedStep]
    """The distinct steps of all its tasks."""
    unchosen: Set[str]
    """The ids of the tasks that `select` and `limit` leave out."""

    @functools.cached_property
    def name(self) -> str:
        return self.variant.name

    @property
    def names(self) -> tuple[str, str]:
        """The names that an agent's `environments` may use: this variant's, and the one in the experiment file."""
        return self.name, self.variant.written_as

    @functools.cached_property
    def definition(self) -> Environment:
        return self.variant.value

    @functools.cached_property
    def is_unsandboxed(self) -> bool:
        """Whether the environment, or the resource of one of its steps, has the setting `sandbox: none`."""
        users = [self.definition, *(step.definition.needs for step in self.steps)]
        return any(getattr(user, "sandbox", None) == "none" for user in users)

    @functools.cached_property
    def containers(self) -> list[Container]:
        """The containers of its tasks, and the separate ones of their checks."""
        tasks = (task for task in self.tasks.whole.values() if task.container)
        return [each for task in tasks for each in (task.container, *(one.container for one in task.checks)) if each]

    @functools.cached_property
    def all_ids(self) -> set[str]:
        """The ids of all the data set's items, chosen or not."""
        return {*self.tasks.columns["id"].to_pylist(), *self.unchosen, *(item.id for item in self.skipped)}


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).encode(errors="replace").decode()


def _comparable(value: object) -> str | float:
    """A tag's value in a form in which `level: 1` matches "1", "1.0" and 1, and letter case does not matter."""
    text = _text(value).strip().casefold()
    with contextlib.suppress(ValueError):
        if abs(number := float(text)) < 2**53:
            return number
    return text


def _select(tasks: list[Task], select: Mapping[str, Any]) -> list[Task]:
    """The tasks that match every entry of `select`. Raises `BadInput` if none does, or a tag or an id is unknown."""
    names = {name for task in tasks for name in task.tags} | {"id"} if select else set()
    chosen = tasks
    for written, wanted in select.items():
        name = written if written in names else next((n for n in names if n.lower() == written.lower()), None)
        if name is None:
            raise BadInput(f"select.{written}: no task has such a tag. {suggest(written, names)}")
        listed = wanted if isinstance(wanted, list) else [wanted]
        if name == "id":
            ids = set(map(_text, listed))
            chosen = [task for task in chosen if task.id in ids]
            if chosen and (absent := sorted(ids - {task.id for task in tasks})):
                raise BadInput(f'select.id: there is no task "{absent[0]}". Put quotes round an id such as "007".')
        else:
            values = set(map(_comparable, listed))
            chosen = [task for task in chosen if name in task.tags and _comparable(task.tags[name]) in values]
        if not chosen:
            seen = sorted({task.id if name == "id" else _text(task.tags.get(name, "")) for task in tasks} - {""})
            raise BadInput(f"select.{written}: {wanted} leaves no task. Its values include: {', '.join(seen[:12])}.")
    return chosen


def _problem_with(task: Task) -> str | None:
    if not isinstance(task.prompt, str):
        return f"its prompt must be text, not {type(task.prompt).__name__}"
    if task.time_limit and not (is_duration(task.time_limit) and math.isfinite(task.time_limit)):
        return f"its time_limit must be a positive number of seconds, not {task.time_limit!r}"
    if isinstance(task.answer_files, str):
        return "its answer_files must be a list of names"
    for name, file in task.files.items():
        if not isinstance(file, File):
            return f"its file {name} must be a File, not {type(file).__name__}"
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            return 'its files must have relative names without ".."'
    return problem_with_container(task) if task.container or task.checks else None


def _with_checks_hidden(task: Task) -> Task:
    """A task with a container, with its checks among its hidden entries, where they are hashed and shown as truths."""
    hidden = {**task.hidden, CHECKS: keys.described(task.checks)}
    return dataclasses.replace(task, hidden=hidden, needs_workspace=True)


def _checked_tasks(environment: Environment, skipped: list[Skipped]) -> Iterator[Task]:
    """Yields the environment's tasks, and adds to `skipped` the items that it leaves out."""
    ids: set[str] = set()
    for task in environment.tasks():
        if isinstance(task, Skipped):
            skipped.append(task)
        elif not isinstance(task.id, str) or not task.id.isprintable() or not task.id:
            raise BadInput(f"a task's id must be one line of text, not {task.id!r}")
        elif task.id in ids:
            raise BadInput(f'two tasks have the id "{task.id}"')
        elif problem := _problem_with(task):
            raise BadInput(f'the task "{task.id}": {problem}')
        else:
            ids.add(task.id)
            yield _with_checks_hidden(task) if task.container else task
        if len(ids) + len(skipped) > MOST_TRIALS:
            raise BadInput(f"it has more than {MOST_TRIALS:,} tasks, which is the limit")
    if not ids:
        first = f" ({len(skipped)} items were left out; {skipped[0].id}: {skipped[0].reason})" if skipped else ""
        raise BadInput(f"it has no tasks{first}")


def _tags_as_text(task: Task) -> list[tuple[str, str]]:
    return [(_text(name), _text(value)) for name, value in task.tags.items()]


def _reads_digests(task: Task, steps: Verifier) -> str:
    """For each step, the digest of the hidden entries that it reads, joined by spaces."""
    digests = []
    for step in steps:
        for name in step.definition.reads:
            if name not in task.hidden:
                raise BadInput(f'the step "{step.name}" reads "{name}", which the task "{task.id}" does not hide')
        digests.append(keys.reads_digest(task.hidden, step.definition.reads))
    return " ".join(digests)


def ranks_of(seed: int, task_ids: Iterable[str]) -> list[int]:
    """The numbers by which tasks are sorted to shuffle them."""
    return [int(digest[:16], 16) for digest in keys.text_digests([f"{seed} {name}" for name in task_ids])]


def _chosen(environment: Environment, tasks: list[Task]) -> list[Task]:
    """The tasks that `select` and `limit` leave."""
    chosen = _select(tasks, environment.select)
    if environment.limit and environment.limit < len(chosen):
        ranks = ranks_of(environment.seed, [task.id for task in chosen])
        first_left_out = sorted(ranks)[environment.limit]
        return [task for task, rank in zip(chosen, ranks, strict=True) if rank < first_left_out]
    return chosen


def _read(environment: Environment, resolver: StepResolver, *, is_kept: bool) -> ReadTasks:
    """Reads, checks, chooses and hashes the tasks. With `is_kept`, long ones are packed too, to be kept."""
    skipped: list[Skipped] = []
    unchosen: set[str] = set()
    tasks: Iterable[Task] = _checked_tasks(environment, skipped)
    has_one_verifier = environment._has_one_verifier()
    if environment.select or environment.limit or not has_one_verifier:
        every = list(tasks)
        tasks = _chosen(environment, every)
        unchosen = {task.id for task in every} - {task.id for task in tasks}
    builder = TaskTableBuilder(packs_long_tasks=is_kept)
    remaining = iter(tasks)
    while some := list(itertools.islice(remaining, _TASKS_AT_ONCE)):
        if has_one_verifier:
            verifiers = [resolver.resolve(list(environment.steps(some[0])))] * len(some)
            numbers = [builder.number_of(verifiers[0])] * len(some)
        else:
            verifiers = [resolver.resolve(list(environment.steps(task))) for task in some]
            numbers = list(map(builder.number_of, verifiers))
        columns: dict[str, Sequence[Any]] = {
            "public": list(map(keys.public_digest, some)),
            "modes": [keys.modes_digest(task) if task.files else "" for task in some],
            "verifier": numbers,
            "reads": list(map(_reads_digests, some, verifiers)),
            "tags": [_tags_as_text(task) if task.tags else () for task in some],
            "rank": ranks_of(environment.seed, [task.id for task in some]),
        }
        builder.add(some, columns)
    return ReadTasks(builder.finish(), skipped, unchosen)


def _with_steps(environment: Environment, kept: KeptTasks, resolver: StepResolver) -> ReadTasks | None:
    """Tasks that an earlier run kept, with their verifier as it is now. None if their digests no longer fit it."""
    definitions = TaskTable(kept.columns, [], {}).definitions()
    steps = resolver.resolve(list(environment.steps(next(definitions))))
    if reads_of(steps) != kept.reads:
        return None
    if not environment._has_one_verifier():
        for task in definitions:
            if resolver.resolve(list(environment.steps(task))) != steps:
                return None
    return ReadTasks(TaskTable(kept.columns, [steps], {}), kept.skipped, kept.unchosen)


def resolve_environment(
    variant: Variant[Environment], versions_of: Callable[[Resource], dict[str, str]], cache: TaskCache
) -> ResolvedEnvironment:
    """Reads and checks an environment's tasks, applies `select` and `limit`, and resolves each task's steps.

    `versions_of` gives the versions of the tools behind a step's resource. Any fault raises `BadInput`.
    """
    environment = variant.value
    with blamed_on(variant.place):
        resolver = StepResolver(variant.name, versions_of, is_users_object=variant.is_users_object)
        sources = sources_digest(environment)
        kept = cache.find(sources) if sources else None
        if not (read := kept and _with_steps(environment, kept, resolver)):
            read = _read(environment, resolver, is_kept=bool(sources))
            # A file that was edited while it was being read has no one digest.
            if sources and is_worth_keeping(read) and sources == sources_digest(environment):
                cache.add(sources, read)
    return ResolvedEnvironment(variant, read.tasks, read.skipped, resolver.distinct_steps, read.unchosen)
