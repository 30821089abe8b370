"""The steps that a trial is likely to take, going by those in the store."""

import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.api import AGENT
from orchestrator.forecast.simulator import SimulatedCalls, SimulatedStep
from orchestrator.forecast.utilisation import PastRuns
from orchestrator.grid.rerun_reasons import History
from orchestrator.grid.rows import cost_of
from orchestrator.grid.tasks import ResolvedStep
from orchestrator.grid.trials import Cell, Grid, Trial, node_key, walk
from orchestrator.models.endpoint import Endpoint
from orchestrator.placement import licence_needs
from orchestrator.store.records import Result
from orchestrator.store.segments import Record
from orchestrator.store.steps import Store

_SAMPLES = 2000
_SIBLINGS = 8
_INSTANT = Record("", "", 0, 0, Result("done"), None, None)
Trace = Mapping[str, Record]


class Unrecorded(Exception):
    """No stored trial says how long a step takes. The message names it, and the way out."""


class Recordings:
    """A step takes after its own record, or else another repeat's, or else that step's on other tasks in turn."""

    def __init__(
        self, grid: Grid, store: Store, history: History, experience: PastRuns, recorded: Sequence[int]
    ) -> None:
        """`recorded` are the trials that have a stored step, now or as they were in an earlier revision."""
        self.experience = experience
        self._grid = grid
        self._store = store
        self._history = history
        self._recorded = recorded
        self._by_task: dict[tuple[str, str], dict[str, list[Trial]]] = {}
        self._traces: dict[tuple[int, str, int], Trace] = {}
        self._pools: dict[tuple[str, str | None, str], list[Record]] = {}
        self._turns: dict[tuple[str, str | None, str], Iterator[Record]] = {}
        self._calls_owed: dict[str, float] = defaultdict(float)

    def rewind(self) -> None:
        """Call it before each pass over trials, so that equal passes give equal steps."""
        if not self._pools:
            self._index()
        self._turns = {name: itertools.cycle(records) for name, records in self._pools.items()}
        self._calls_owed.clear()

    def _index(self) -> None:
        by_cell: dict[int, list[Trial]] = defaultdict(list)
        for trial in map(self._grid.trial, self._recorded):
            by_cell[trial.cell.first].append(trial)
            agents = self._by_task.setdefault((trial.cell.suite.name, trial.item.task.id), {})
            agents.setdefault(trial.cell.contestant.name, []).append(trial)
        for trials in by_cell.values():
            for trial in sorted(trials, key=lambda trial: (trial.repeat, trial.item.rank))[:_SAMPLES]:
                for step, record in self._trace(trial).items():
                    for agent in (trial.cell.contestant.name, None):
                        self._pools.setdefault((trial.cell.suite.name, agent, step), []).append(record)

    def _trace(self, trial: Trial) -> Trace:
        place = trial.cell.first, trial.item.task.id, trial.repeat
        if place not in self._traces:
            self._traces[place] = self._history.trace(trial)
        return self._traces[place]

    def knows_task(self, trial: Trial) -> bool:
        return (trial.cell.suite.name, trial.item.task.id) in self._by_task

    def steps(self, trial: Trial, *, remaining: bool, guess: bool = False) -> list[SimulatedStep]:
        """With `remaining`, not those that are stored. With `guess`, a new agent takes after the others."""
        cell = trial.cell
        agents = self._by_task.get((cell.suite.name, trial.item.task.id), {})
        repeats = agents.get(cell.contestant.name, [])
        own = next((self._trace(each) for each in repeats if each.repeat == trial.repeat), {})
        alike = repeats or ([each[0] for each in agents.values()] if guess else [])
        others = [self._trace(alike[(trial.repeat + n) % len(alike)]) for n in range(min(len(alike), _SIBLINGS))]
        stored = {stop.name for stop in walk(trial, self._store.done) if stop.record} if remaining and own else set()

        keys: dict[str, str] = {}
        steps = []
        for node, reads in ((None, ""), *zip(trial.item.nodes, trial.item.reads, strict=True)):
            name = node.name if node else AGENT
            borrowed = [trace[name] for trace in others if name in trace]
            record = own.get(name) or (borrowed[0] if borrowed else self._from_other_tasks(cell, name, guess))
            if not node:
                key = trial.reply_key()
            elif not node.after:
                key = node_key(node, node.digest, reads, [], trial.repeat)
            elif name in own or (len(borrowed) > 1 and len({each.key for each in borrowed}) == 1):
                key = record.key  # Equal outputs are verified once.
            else:
                key = f"{trial.reply_key()} {node.digest}"
            if not (name in stored or (remaining and node and not node.after and key in self._store.done)):
                after = [keys[earlier] for earlier in (node.after or [AGENT]) if earlier in keys] if node else []
                keys[name] = key
                steps.append(self._step(trial, node, key, after, record))
            if record.result.status != "done":
                break
        return steps

    def _from_other_tasks(self, cell: Cell, step: str, guess: bool) -> Record:
        suite, agent = cell.suite.name, cell.contestant.name
        if step == AGENT and cell.replies:
            return _INSTANT
        anyones = self._turns.get((suite, None, step)) if guess or step != AGENT else None
        if turns := self._turns.get((suite, agent, step), anyones):
            return next(turns)
        if guess:
            return _INSTANT
        pilot = f"environments.{cell.suite.entry.written_as}.limit=10"
        raise Unrecorded(
            f"There is no history of {f'{agent} on' if step == AGENT else f'the step {step} of'} {suite}. "
            f"Run a pilot, whose trials the whole sweep reuses: benchgrid run EXP {shlex.quote(pilot)}"
        )

    def _step(
        self, trial: Trial, node: ResolvedStep | None, key: str, after: list[str], record: Record
    ) -> SimulatedStep:
        lane = (node or trial.cell.contestant).lane
        attempts = [each.result for each in (*self._store.errors.get(record.key, ()), record)]
        costs = [cost_of(trial, node.name if node else AGENT, result) for result in attempts]
        cost = None if costs[-1] is None else sum(filter(None, costs), 0.0)
        model = node.model if node else trial.cell.contestant.entry.value
        calls = self._calls(lane, model, attempts) if isinstance(model, Endpoint) else None
        seats = licence_needs.of_trial(trial, node, self._grid.experiment.limits)
        return SimulatedStep(
            key, lane, sum(result.seconds for result in attempts), after, seats, bool(node), calls, cost
        )

    def _calls(self, lane: str, model: Endpoint, attempts: Sequence[Result]) -> SimulatedCalls | None:
        each, reserved = self.experience.calls(lane) or (1 + attempts[-1].retries, None)
        self._calls_owed[lane] += each * len(attempts)
        number = round(self._calls_owed[lane])
        self._calls_owed[lane] -= number
        tokens = sum(result.input_tokens + result.output_tokens for result in attempts) // max(number, 1)
        return (
            SimulatedCalls(model.route, number, tokens, tokens if reserved is None else round(reserved))
            if number
            else None
        )
