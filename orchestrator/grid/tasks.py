"""An environment made concrete: its chosen tasks, and their steps with everything that keys them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import math
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from actors.resource import Resource
from orchestrator import keys
from orchestrator.api import AGENT, BadInput, Environment, File, Skipped, Step, Task
from orchestrator.experiment import Variant
from orchestrator.models.model import Model
from orchestrator.plugins import loading, verifier_code
from orchestrator.text.suggest import suggest

MOST_TRIALS = 10_000_000
_NOTHING: Mapping[str, Any] = {}


@contextlib.contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Turns a fault in a plug-in or its data, met before any work, into bad input at that place."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None
    except Exception as error:
        plain = type(error) is OSError and not error.errno
        raise BadInput(f"{place}: {error if plain else loading.describe(error)}") from error


@dataclass(frozen=True, slots=True)
class ResolvedStep:
    """A step, with the digest of all that it depends on besides its inputs."""

    name: str
    step: Step
    after: tuple[str, ...]
    last: bool
    digest: str
    parts: Mapping[str, Any]
    """What went into the digest, to explain a change."""
    resource: bytes
    lane: str
    sources: Sequence[Path]
    """The step's `sources`, and the scripts that its code names."""

    @property
    def model(self) -> Model | None:
        return self.step.model if isinstance(self.step.model, Model) else None


@dataclass(frozen=True, slots=True)
class ResolvedTask:
    task: Task
    public: str
    modes: str
    """The digest of the names of the task's executable files, or empty."""
    nodes: tuple[ResolvedStep, ...]
    reads: tuple[str, ...]
    """For each node, the digest of the hidden entries that it reads."""
    tags: tuple[tuple[str, str], ...]
    rank: int
    """Its place in a seeded shuffle that other tasks do not affect."""


@dataclass(frozen=True)
class ResolvedEnvironment:
    entry: Variant[Environment]
    items: Sequence[ResolvedTask]
    skipped: Sequence[Skipped]
    nodes: Sequence[ResolvedStep]
    unchosen: Set[str]
    """The ids of the tasks that `select` and `limit` leave out."""

    @functools.cached_property
    def name(self) -> str:
        return self.entry.name

    @functools.cached_property
    def ids(self) -> set[str]:
        """Those of all the data set's items, chosen or not."""
        return {*(item.task.id for item in self.items), *self.unchosen, *(item.id for item in self.skipped)}


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).encode(errors="replace").decode()


def _comparable(value: object) -> str | float:
    """`level: 1` selects a tag of "1", "1.0" or 1, and letter case does not matter."""
    text = _text(value).strip().casefold()
    with contextlib.suppress(ValueError):
        if abs(number := float(text)) < 2**53:
            return number
    return text


def _select(tasks: list[Task], select: Mapping[str, Any]) -> list[Task]:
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


def _is_duration(seconds: object) -> bool:
    return isinstance(seconds, int | float) and seconds > 0


def _problem_with(task: Task) -> str | None:
    if not isinstance(task.prompt, str):
        return f"its prompt must be text, not {type(task.prompt).__name__}"
    if task.time_limit and not (_is_duration(task.time_limit) and math.isfinite(task.time_limit)):
        return f"its time_limit must be a positive number of seconds, not {task.time_limit!r}"
    if isinstance(task.answer_files, str):
        return "its answer_files must be a list of names"
    for name, file in task.files.items():
        if not isinstance(file, File):
            return f"its file {name} must be a File, not {type(file).__name__}"
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            return 'its files must have relative names without ".."'
    return None


def _read_tasks(environment: Environment) -> tuple[list[Task], list[Skipped]]:
    tasks: dict[str, Task] = {}
    skipped = []
    for task in environment.tasks():
        if isinstance(task, Skipped):
            skipped.append(task)
        elif not isinstance(task.id, str) or not task.id.isprintable() or not task.id:
            raise BadInput(f"a task's id must be one line of text, not {task.id!r}")
        elif task.id in tasks:
            raise BadInput(f'two tasks have the id "{task.id}"')
        elif problem := _problem_with(task):
            raise BadInput(f'the task "{task.id}": {problem}')
        else:
            tasks[task.id] = task
            # In a large grid, empty dictionaries would be a tenth of the driver's memory.
            for name in ("files", "tools", "tags"):
                if not getattr(task, name):
                    object.__setattr__(task, name, _NOTHING)
        if len(tasks) + len(skipped) > MOST_TRIALS:
            raise BadInput(f"it has more than {MOST_TRIALS:,} tasks, which is the limit")
    if not tasks:
        first = f" ({len(skipped)} items were left out; {skipped[0].id}: {skipped[0].reason})" if skipped else ""
        raise BadInput(f"it has no tasks{first}")
    return list(tasks.values()), skipped


def _whole(value: object) -> bytes:
    """Bytes that tell values apart where `==` does not: by fields that are not compared, and 1 from True."""
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.fast = True  # Otherwise the bytes would also depend on which equal parts are one object.
    try:
        pickler.dump(value)
    except (ValueError, RecursionError):
        return pickle.dumps(value)
    return stream.getvalue()


def _alike(first: Step, second: Step) -> bool:
    if first is second:
        return True
    if first != second:
        return False
    return not (first.needs or first.settings) or (
        _whole([first.needs, dict(first.settings)]) == _whole([second.needs, dict(second.settings)])
    )


def _check_limits(name: str, step: Step) -> None:
    if not _is_duration(step.time_limit):
        raise BadInput(f'the step "{name}": time_limit must be a positive number of seconds, not {step.time_limit!r}')
    for feature, count in step.licences.items():
        if not isinstance(count, int) or count < 0:
            raise BadInput(f'the step "{name}": it needs a whole number of seats of {feature}, not {count!r}')
    if step.needs and not (step.needs.cpus > 0 and step.needs.memory >= 0 and step.needs.start_limit > 0):
        raise BadInput(
            f'the step "{name}": its resource needs `cpus` and `start_limit` above 0, and `memory` of 0 or more'
        )


class _Resolver:
    """Resolves each distinct list of steps once, however many tasks share it."""

    def __init__(self, environment: str, versions: Callable[[Resource], dict[str, str]]) -> None:
        self.nodes: dict[tuple[Any, ...], ResolvedStep] = {}
        self._environment = environment
        self._versions_of = versions
        self._versions: dict[bytes, dict[str, str]] = {}
        self._pickled: dict[bytes, bytes] = {}
        self._code = functools.cache(verifier_code.step_code)
        self._resource_of_lane: dict[str, bytes] = {}
        self._previous: tuple[list[Step], tuple[ResolvedStep, ...]] = ([], ())

    def resolve(self, steps: list[Step]) -> tuple[ResolvedStep, ...]:
        if not steps:
            raise BadInput("steps() gave no step")
        if len(steps) != len(self._previous[0]) or not all(map(_alike, steps, self._previous[0])):
            known = [AGENT]
            nodes = []
            for step in steps:
                nodes.append(self._node(step, known, last=len(known) == len(steps)))
                known.append(nodes[-1].name)
            self._previous = steps, tuple(nodes)
        return self._previous[1]

    def _node(self, step: Step, known: Sequence[str], last: bool) -> ResolvedStep:
        function = step.function
        name = getattr(function, "__name__", repr(function))
        if getattr(function, "__qualname__", None) != name or not name.isidentifier():
            raise BadInput(f"the step {name} must be a function at the top level of a module")
        if name in known:
            raise BadInput(f'two steps are named "{name}"')
        listed = [step.after] if isinstance(step.after, str) or callable(step.after) else step.after
        after = tuple(earlier if isinstance(earlier, str) else earlier.__name__ for earlier in listed)
        if missing := [earlier for earlier in after if earlier not in known]:
            raise BadInput(f'the step "{name}" comes after "{missing[0]}", which is not listed before it')

        if inspect.iscoroutinefunction(function) != isinstance(step.model, Model) or (step.model and step.needs):
            raise BadInput(f'the step "{name}" must be `async def` with a Model and no `needs`, or a plain function')

        _check_limits(name, step)
        # Equal resources can pickle differently, so the first of each stands for the rest.
        resource = self._pickled.setdefault(_whole(step.needs), pickle.dumps(step.needs))
        if resource not in self._versions:
            self._versions[resource] = self._versions_of(step.needs) if step.needs else {}
        modules = (function.__module__, type(step.needs).__module__) if step.needs else (function.__module__,)
        listed_sources = tuple(map(Path, step.sources))
        code = self._code(modules, listed_sources)
        parts = {
            "code": code.digests,
            "settings": dict(step.settings),
            "resource": {"class": type(step.needs).__name__, **keys.fields_of(step.needs)} if step.needs else {},
            "tools": self._versions[resource],
        }
        if isinstance(model := step.model, Model):
            parts["model"] = keys.settings_of(model, model.unkeyed, str, exclude_defaults=True) | model.keyed_address()
        digest = keys.digest([name, after, last, step.deterministic, {**parts, "code": sorted(code.digests.values())}])
        lane = f"{self._environment}: {name}"
        has_rival = self._resource_of_lane.setdefault(lane, resource) != resource
        if has_rival or (step.needs and keys.fields_of(step.needs)):
            lane += f" on {type(step.needs).__name__} {keys.digest(resource.hex())[:6]}"
        lane += "".join(f" with {count} {feature}" for feature, count in sorted(step.licences.items()))
        node = ResolvedStep(
            name, step, after, last, digest, parts, resource, lane.strip(), [*listed_sources, *code.scripts]
        )
        return self.nodes.setdefault((digest, tuple(step.reads), step.time_limit, lane), node)


def _reads(task: Task, node: ResolvedStep) -> str:
    if missing := [name for name in node.step.reads if name not in task.hidden]:
        raise BadInput(f'the step "{node.name}" reads "{missing[0]}", which the task "{task.id}" does not hide')
    return keys.digest({name: task.hidden[name] for name in node.step.reads})


def _rank(environment: Environment, task: Task) -> int:
    return int(keys.digest(f"{environment.seed} {task.id}")[:22], 16)


def resolve_environment(
    entry: Variant[Environment], versions: Callable[[Resource], dict[str, str]]
) -> ResolvedEnvironment:
    environment = entry.value
    with blamed_on(entry.place):
        tasks, skipped = _read_tasks(environment)
        ranked = [(_rank(environment, task), task) for task in _select(tasks, environment.select)]
        if environment.limit and environment.limit < len(ranked):
            bar = sorted(rank for rank, _ in ranked)[environment.limit]
            ranked = [(rank, task) for rank, task in ranked if rank < bar]
        resolver = _Resolver(entry.name, versions)
        items = []
        for rank, task in ranked:
            nodes = resolver.resolve(list(environment.steps(task)))
            tags = tuple((_text(name), _text(value)) for name, value in task.tags.items())
            reads = tuple(_reads(task, node) for node in nodes)
            items.append(
                ResolvedTask(task, keys.public_digest(task), keys.modes_digest(task), nodes, reads, tags, rank)
            )
    unchosen = {task.id for task in tasks} - {task.id for _, task in ranked} if len(ranked) < len(tasks) else set()
    return ResolvedEnvironment(entry, items, skipped, list(resolver.nodes.values()), unchosen)
