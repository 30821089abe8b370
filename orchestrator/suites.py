"""An environment made concrete: its chosen tasks, and their steps with everything that keys them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from actors.resource import Resource
from orchestrator import keys, plugins
from orchestrator.api import AGENT, BadInput, Environment, Skipped, Step, Task
from orchestrator.experiment import Entry, suggest
from orchestrator.models.model import Model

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
        raise BadInput(f"{place}: {error if plain else plugins.describe(error)}") from error


@dataclass(frozen=True, slots=True)
class Node:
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

    @property
    def model(self) -> Model | None:
        return self.step.model if isinstance(self.step.model, Model) else None


@dataclass(frozen=True, slots=True)
class Item:
    task: Task
    public: str
    nodes: tuple[Node, ...]
    reads: tuple[str, ...]
    """For each node, the digest of the hidden entries that it reads."""
    tags: tuple[tuple[str, str], ...]
    rank: int
    """Its place in a seeded shuffle that other tasks do not affect."""


@dataclass(frozen=True)
class Suite:
    entry: Entry[Environment]
    items: Sequence[Item]
    skipped: Sequence[Skipped]
    nodes: Sequence[Node]

    @functools.cached_property
    def name(self) -> str:
        return self.entry.name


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
        elif any(name.startswith("/") or ".." in PurePosixPath(name).parts for name in task.files):
            raise BadInput(f'the files of "{task.id}" must have relative names without ".."')
        else:
            tasks[task.id] = task
            # In a large grid, empty dictionaries would be a tenth of the driver's memory.
            for name in ("files", "tools", "tags"):
                if not getattr(task, name):
                    object.__setattr__(task, name, _NOTHING)
    if not tasks:
        first = f" ({len(skipped)} items were left out; {skipped[0].id}: {skipped[0].reason})" if skipped else ""
        raise BadInput(f"it has no tasks{first}")
    return list(tasks.values()), skipped


class _Resolver:
    """Resolves each distinct list of steps once, however many tasks share it."""

    def __init__(self, environment: str, versions: Callable[[Resource], dict[str, str]]) -> None:
        self.nodes: dict[tuple[Any, ...], Node] = {}
        self._environment = environment
        self._versions_of = versions
        self._versions: dict[bytes, dict[str, str]] = {}
        self._pickled: dict[str | bytes, bytes] = {}
        self._sources: dict[Path, str] = {}
        self._previous: tuple[list[Step], tuple[Node, ...]] = ([], ())

    def resolve(self, steps: list[Step]) -> tuple[Node, ...]:
        if not steps:
            raise BadInput("steps() gave no step")
        if steps != self._previous[0]:
            known = [AGENT]
            nodes = []
            for step in steps:
                nodes.append(self._node(step, known, last=len(known) == len(steps)))
                known.append(nodes[-1].name)
            self._previous = steps, tuple(nodes)
        return self._previous[1]

    def _node(self, step: Step, known: Sequence[str], last: bool) -> Node:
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

        # Equal resources can pickle differently, so the first of each stands for the rest.
        resource = self._pickled.setdefault(
            repr(step.needs) if is_dataclass(step.needs) else pickle.dumps(step.needs), pickle.dumps(step.needs)
        )
        code = dict(plugins.code(function.__module__, with_benchgrid=True))
        if step.needs:
            code |= plugins.code(type(step.needs).__module__, with_benchgrid=True)
        if resource not in self._versions:
            self._versions[resource] = self._versions_of(step.needs) if step.needs else {}
        for path in map(Path, step.sources):
            if path not in self._sources:
                self._sources[path] = keys.path_digest(path)
            code[path.name] = keys.digest([code.get(path.name), self._sources[path]])
        parts = {
            "code": code,
            "settings": dict(step.settings),
            "resource": {"class": type(step.needs).__name__, **keys.fields_of(step.needs)} if step.needs else {},
            "tools": self._versions[resource],
        }
        if isinstance(model := step.model, Model):
            parts["model"] = keys.settings_of(model, model.unkeyed, str, exclude_defaults=True) | model.keyed_address()
        digest = keys.digest([name, after, last, step.deterministic, {**parts, "code": sorted(code.values())}])
        lane = f"{self._environment}: {name}"
        if step.needs and keys.fields_of(step.needs):
            lane += f" on {type(step.needs).__name__} {keys.digest(resource.hex())[:6]}"
        lane += "".join(f" with {count} {feature}" for feature, count in sorted(step.licences.items()))
        node = Node(name, step, after, last, digest, parts, resource, lane.strip())
        return self.nodes.setdefault((digest, tuple(step.reads), step.time_limit, lane), node)


def _reads(task: Task, node: Node) -> str:
    if missing := [name for name in node.step.reads if name not in task.hidden]:
        raise BadInput(f'the step "{node.name}" reads "{missing[0]}", which the task "{task.id}" does not hide')
    return keys.digest({name: task.hidden[name] for name in node.step.reads})


def _rank(environment: Environment, task: Task) -> int:
    return int(keys.digest(f"{environment.seed} {task.id}")[:22], 16)


def load_suite(entry: Entry[Environment], versions: Callable[[Resource], dict[str, str]]) -> Suite:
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
            items.append(Item(task, keys.public_digest(task), nodes, reads, tags, rank))
    return Suite(entry, items, skipped, list(resolver.nodes.values()))
