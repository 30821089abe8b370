"""The grid of trials, and the walk that finds where each stands in the store."""

from __future__ import annotations

import bisect
import functools
import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from actors.cluster import Cluster
from orchestrator import keys, plugins
from orchestrator.agents.builtin import BuiltIn
from orchestrator.agents.canned import Canned, Replies
from orchestrator.api import AGENT, Agent, BadInput, Output
from orchestrator.experiment import Entry, Experiment
from orchestrator.store.segments import Record
from orchestrator.suites import Item, Node, Suite, blamed_on, load_suite
from orchestrator.tools import Tools

MOST_TRIALS = 10_000_000
_NEVER_KEYED = frozenset({"concurrency", "environments", "licences"})


@dataclass(frozen=True)
class Contestant:
    """An agent, with the digest of all that decides its replies."""

    entry: Entry[Agent]
    digest: str
    parts: Mapping[str, Any]

    @classmethod
    def of(cls, entry: Entry[Agent]) -> Contestant:
        agent, kind = entry.value, type(entry.value)
        with blamed_on(entry.place):
            # Leaving defaults out lets a later release add a setting without changing any key.
            parts = keys.settings_of(agent, _NEVER_KEYED | agent.operational, keys.path_digest, exclude_defaults=True)
            if isinstance(agent, BuiltIn):
                parts |= agent.identity()
            if not kind.__module__.startswith("orchestrator.agents."):
                # A plug-in's default may be a file, or come from the environment, so its code does not cover it.
                parts |= keys.settings_of(agent, {*Agent.model_fields, *agent.operational}, keys.path_digest)
                parts["its code"] = sorted(plugins.code(kind.__module__, with_benchgrid=False).values())
            parts["kind"] = kind.__qualname__
        return cls(entry, keys.digest(parts), parts)

    @functools.cached_property
    def name(self) -> str:
        return self.entry.name

    @functools.cached_property
    def lane(self) -> str:
        return f"agent {self.entry.name}"


@dataclass(frozen=True)
class Cell:
    """One agent in one environment. Its trials are numbered from `first`, task by task and then repeat by repeat."""

    suite: Suite
    contestant: Contestant
    first: int
    count: int
    replies: Replies | None


class Trial(NamedTuple):
    cell: Cell
    item: Item
    repeat: int

    def reply_key(self) -> str:
        public = self.item.public
        if self.cell.replies:
            reply = self.cell.replies(self.item.task, self.repeat)
            public += keys.output_digest(reply) if isinstance(reply, Output) else ""
        return keys.reply_key(self.cell.contestant.digest, public, self.repeat)


class Stop(NamedTuple):
    """A step that the walk reached: done if it has a record, and otherwise ready to run."""

    name: str
    key: str
    record: Record | None
    node: Node | None = None
    """None for the agent's step."""
    inputs: Sequence[Record] = ()


def node_key(node: Node, digest: str, reads: str, inputs: Sequence[Record], repeat: int) -> str:
    """`digest` is the node's own, or the one that it had in an earlier revision."""
    varies = "" if node.step.deterministic or not inputs else str(repeat)
    return keys.step_key(digest, reads, varies, *[record.result.digest for record in inputs])


def walk(trial: Trial, done: Mapping[str, Record], earlier: Sequence[Stop] = ()) -> list[Stop]:
    """The trial's steps in order, as far as their inputs exist, up to the first that ends it.

    An `earlier` walk saves hashing its keys again, if `done` has only grown since.
    """
    key = earlier[0].key if earlier else trial.reply_key()
    record = (earlier and earlier[0].record) or done.get(key)
    stops = [Stop(AGENT, key, record)]
    if record is None or record.result.status != "done":
        return stops
    outputs, known = {AGENT: record}, {stop.name: stop.key for stop in earlier}
    for node, reads in zip(trial.item.nodes, trial.item.reads, strict=True):
        inputs = [outputs[name] for name in node.after if name in outputs]
        if len(inputs) < len(node.after):
            continue
        key = known.get(node.name) or node_key(node, node.digest, reads, inputs, trial.repeat)
        record = done.get(key)
        stops.append(Stop(node.name, key, record, node, inputs))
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
        self.tools = Tools(experiment, cluster)
        self.contestants = [Contestant.of(entry) for entry in experiment.agents]
        self.suites = [load_suite(entry, self.tools.versions) for entry in experiment.environments]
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

    def trial(self, number: int) -> Trial:
        cell = self.cells[bisect.bisect(self._firsts, number) - 1]
        index, repeat = divmod(number - cell.first, self.experiment.repeats)
        return Trial(cell, cell.suite.items[index], repeat)

    def rounds(self) -> Iterator[list[int]]:
        """All agents on one task, repeat by repeat over shuffled tasks: any prefix is a fair and paired sample."""
        repeats = self.experiment.repeats

        def rounds(suite: Suite) -> Iterator[tuple[float, list[int]]]:
            firsts = [cell.first for cell in self.cells if cell.suite is suite]
            shuffled = sorted(range(len(suite.items)), key=lambda index: suite.items[index].rank)
            for repeat in range(repeats):
                for position, index in enumerate(shuffled):
                    yield repeat + position / len(shuffled), [first + index * repeats + repeat for first in firsts]

        for _, numbers in heapq.merge(*map(rounds, self.suites)):
            yield numbers
