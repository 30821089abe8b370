"""The grid of trials, and the walk that finds where each stands in the store."""

from __future__ import annotations

import bisect
import functools
import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from actors.workers.cluster import Cluster
from orchestrator import keys
from orchestrator.agents.builtin import BuiltIn
from orchestrator.agents.canned import Canned, Replay, Replies
from orchestrator.api import AGENT, Agent, BadInput, Output
from orchestrator.experiment import Experiment, Variant
from orchestrator.grid.tasks import (
    MOST_TRIALS,
    ResolvedEnvironment,
    ResolvedStep,
    ResolvedTask,
    blamed_on,
    resolve_environment,
)
from orchestrator.grid.tool_versions import ToolVersions
from orchestrator.plugins import code_digests, loading
from orchestrator.store.segments import Record

_NEVER_KEYED = frozenset({"concurrency", "environments", "licences"})


@dataclass(frozen=True)
class ResolvedAgent:
    """An agent, with the digest of all that decides its replies."""

    entry: Variant[Agent]
    digest: str
    parts: Mapping[str, Any]
    released_digest: str
    """The digest without its dot-files and the modules that it imports at run time, as the first release had it."""

    @classmethod
    def of(cls, entry: Variant[Agent]) -> ResolvedAgent:
        agent, kind = entry.value, type(entry.value)
        folders = agent.input_folders() if isinstance(agent, BuiltIn) else []

        def hashed(path: Path) -> str:
            folders.append(path)
            return keys.path_digest(path)

        with blamed_on(entry.place):
            # Leaving defaults out lets a later release add a setting without changing any key.
            parts = keys.settings_of(agent, _NEVER_KEYED | agent.operational, hashed, exclude_defaults=True)
            newer: dict[str, list[str]] = {}
            if isinstance(agent, BuiltIn):
                parts |= agent.identity()
            if not kind.__module__.startswith("orchestrator.agents."):
                # A plug-in's default may be a file, or come from the environment, so its code does not cover it.
                parts |= keys.settings_of(agent, {*Agent.model_fields, *agent.operational}, hashed)
                code = loading.agent_code(kind.__module__)
                parts["its code"] = sorted(digest for _, digest in code)
                more_code = loading.agent_code(kind.__module__, at_run_time=True) - code
                newer["its other code"] = sorted(digest for _, digest in more_code)
            newer["its dot-files"] = [keys.digest(found) for found in map(keys.dot_files, folders) if found]
            parts["kind"] = kind.__qualname__
        whole = parts | {name: digests for name, digests in newer.items() if digests}
        return cls(entry, keys.digest(whole), whole, keys.digest(parts))

    @functools.cached_property
    def is_canned(self) -> bool:
        """Whether its replies exist before the run, and so cost nothing."""
        return isinstance(self.entry.value, Canned)

    @functools.cached_property
    def has_workspace(self) -> bool:
        return isinstance(self.entry.value, BuiltIn) and self.entry.value.has_workspace

    @functools.cached_property
    def gets_modes(self) -> bool:
        """Whether it can tell that one of a task's files is executable."""
        return self.has_workspace or not isinstance(self.entry.value, BuiltIn)

    @functools.cached_property
    def name(self) -> str:
        return self.entry.name

    @functools.cached_property
    def lane(self) -> str:
        return f"agent {self.entry.name}"


@dataclass(frozen=True)
class Cell:
    """One agent in one environment. Its trials are numbered from `first`, task by task and then repeat by repeat."""

    suite: ResolvedEnvironment
    contestant: ResolvedAgent
    first: int
    count: int
    replies: Replies | None


class Trial(NamedTuple):
    cell: Cell
    item: ResolvedTask
    repeat: int

    def reply_key(self) -> str:
        public = self.item.public
        if self.item.modes and self.cell.contestant.gets_modes:
            public += self.item.modes
        if self.cell.replies:
            reply = self.cell.replies(self.item.task, self.repeat)
            public += keys.output_digest(reply) if isinstance(reply, Output) else ""
        return keys.reply_key(self.cell.contestant.digest, public, self.repeat)

    def released_key(self) -> str:
        """The key that the first release gave the reply of an agent that is not canned."""
        return keys.reply_key(self.cell.contestant.released_digest, self.item.public, self.repeat)

    def answers_in_fences(self, node: ResolvedStep, inputs: Sequence[Record]) -> bool:
        """Whether the step gets the agent's files from the code fences of its reply."""
        if not self.item.task.answer_files or self.cell.contestant.has_workspace or AGENT not in node.after:
            return False
        return not inputs[node.after.index(AGENT)].result.files

    def step_key(self, node: ResolvedStep, digest: str, reads: str, inputs: Sequence[Record]) -> str:
        """`digest` and `reads` are the node's own, or those that it had in an earlier revision."""
        if self.answers_in_fences(node, inputs):
            reads += self._fences_digest()
        return node_key(node, digest, reads, inputs, self.repeat)

    def possible_keys(self, digest: str, reads: str, inputs: Sequence[Record]) -> Iterator[str]:
        """Every key that `step_key` can give for a step of which no more is known."""
        for fences in ("", self._fences_digest()) if self.item.task.answer_files else ("",):
            for varies in ("", str(self.repeat)):
                yield keys.step_key(digest, reads + fences, varies, *[record.result.digest for record in inputs])

    def _fences_digest(self) -> str:
        return keys.digest([_fence_reader(), self.item.task.answer_files])


@functools.cache
def _fence_reader() -> str:
    return code_digests.of_path(Path(__file__).parents[1] / "worker" / "fences.py")


class StepState(NamedTuple):
    """A step that the walk reached: done if it has a record, and otherwise ready to run."""

    name: str
    key: str
    record: Record | None
    node: ResolvedStep | None = None
    """None for the agent's step."""
    inputs: Sequence[Record] = ()


def node_key(node: ResolvedStep, digest: str, reads: str, inputs: Sequence[Record], repeat: int) -> str:
    varies = "" if node.step.deterministic or not inputs else str(repeat)
    return keys.step_key(digest, reads, varies, *[record.result.digest for record in inputs])


def walk(trial: Trial, done: Mapping[str, Record], earlier: Sequence[StepState] = ()) -> list[StepState]:
    """The trial's steps in order, as far as their inputs exist, up to the first that ends it.

    An `earlier` walk saves hashing its keys again, if `done` has only grown since.
    """
    key = earlier[0].key if earlier else trial.reply_key()
    record = (earlier and earlier[0].record) or done.get(key)
    stops = [StepState(AGENT, key, record)]
    if record is None or record.result.status != "done":
        return stops
    outputs, known = {AGENT: record}, {stop.name: stop.key for stop in earlier}
    for node, reads in zip(trial.item.nodes, trial.item.reads, strict=True):
        inputs = [outputs[name] for name in node.after if name in outputs]
        if len(inputs) < len(node.after):
            continue
        key = known.get(node.name) or trial.step_key(node, node.digest, reads, inputs)
        record = done.get(key)
        stops.append(StepState(node.name, key, record, node, inputs))
        if record:
            if record.result.status != "done":
                break
            outputs[node.name] = record
    return stops


class Grid:
    """Every trial of an experiment, by number. Only tasks are held; a trial is worked out when asked for."""

    def __init__(self, experiment: Experiment, cluster: Cluster | None = None) -> None:
        self.experiment = experiment
        self.cluster = cluster
        self.unfit: dict[str, dict[str, str]] = {}
        """By lane, the nodes that were found unable to run it, and why."""
        self.tools = ToolVersions(experiment, cluster)
        self.contestants = [ResolvedAgent.of(entry) for entry in experiment.agents]
        self.suites = [resolve_environment(entry, self.tools.versions) for entry in experiment.environments]
        self.cells: list[Cell] = []
        self.size = 0
        for suite in self.suites:
            names = suite.name, suite.entry.written_as
            for contestant in self.contestants:
                agent = contestant.entry.value
                if agent.environments is not None and set(names).isdisjoint(agent.environments):
                    continue
                with blamed_on(contestant.entry.place):
                    tasks = [item.task for item in suite.items]
                    replies = agent.replies(names, tasks) if isinstance(agent, Canned) else None
                self.cells.append(Cell(suite, contestant, self.size, len(tasks) * experiment.repeats, replies))
                self.size += self.cells[-1].count
        if not self.cells:
            raise BadInput(f"{experiment.agents[0].place}.environments: no agent has an environment to run in")
        if self.size > MOST_TRIALS:
            raise BadInput(f"the grid has {self.size:,} trials, and the limit is {MOST_TRIALS:,}. Lower `repeats`.")
        self._firsts = [cell.first for cell in self.cells]

    def warnings(self) -> Iterator[str]:
        """What the experiment file asks for in vain."""
        for suite in self.suites:
            if not any(cell.suite is suite for cell in self.cells):
                yield f'No agent runs in "{suite.name}". Add it to an agent\'s `environments`, or remove it.'
        for contestant in self.contestants:
            suites = [cell.suite for cell in self.cells if cell.contestant is contestant]
            if not suites:
                yield f'"{contestant.name}" runs in no environment, since its `environments` is empty.'
            elif isinstance(agent := contestant.entry.value, Replay):
                ids = {name: suite.ids for suite in suites for name in (suite.name, suite.entry.written_as)}
                others = {name for suite in self.suites for name in (suite.name, suite.entry.written_as)}
                if unknown := agent.rows_for_no_task(ids, others):
                    rows = f"{len(unknown):,} rows of {agent.path.name} name" if unknown[1:] else "1 row names"
                    yield f"{contestant.name}: {rows} no task, and so will not be used. The first is {unknown[0]}."

    def trial(self, number: int) -> Trial:
        cell = self.cells[bisect.bisect(self._firsts, number) - 1]
        index, repeat = divmod(number - cell.first, self.experiment.repeats)
        return Trial(cell, cell.suite.items[index], repeat)

    def rounds(self) -> Iterator[list[int]]:
        """All agents on one task, repeat by repeat over shuffled tasks: any prefix is a fair and paired sample."""
        repeats = self.experiment.repeats

        def rounds(suite: ResolvedEnvironment) -> Iterator[tuple[float, list[int]]]:
            firsts = [cell.first for cell in self.cells if cell.suite is suite]
            shuffled = sorted(range(len(suite.items)), key=lambda index: suite.items[index].rank)
            for repeat in range(repeats):
                for position, index in enumerate(shuffled):
                    yield repeat + position / len(shuffled), [first + index * repeats + repeat for first in firsts]

        for _, numbers in heapq.merge(*map(rounds, self.suites)):
            yield numbers
