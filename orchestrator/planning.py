"""What a run would do, and why: the grid held against the store."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from orchestrator.agents.chat import Chat
from orchestrator.api import AGENT
from orchestrator.forecast import long_trials_first
from orchestrator.forecast.demand import Demand, length
from orchestrator.forecast.estimate import Workload, capacity_of, overhead_of, sample
from orchestrator.forecast.recordings import Recordings, Unrecorded
from orchestrator.forecast.utilisation import PastRuns
from orchestrator.grid import upgrades
from orchestrator.grid.rerun_reasons import History
from orchestrator.grid.rows import charges_of, cost_of, make_row
from orchestrator.grid.table import REPLIED, SETTLED, UNREPLIED, TrialTable
from orchestrator.grid.trials import Cell, Grid, StepState, Trial, walk
from orchestrator.models.endpoint import Endpoint
from orchestrator.placement import requirements
from orchestrator.placement.costs import Spending
from orchestrator.placement.lanes import Placement
from orchestrator.store import fixes
from orchestrator.store.revisions import Revision
from orchestrator.store.segments import Record
from orchestrator.store.steps import Store
from orchestrator.text import terminal

_ORDERING_SECONDS = 0.001
"""For each trial, several times what it takes to find its place. A shorter tail is not worth that."""


@dataclass
class PlannedWork:
    """Trials of one cell that resume at the same step for the same reason."""

    environment: str
    agent: str
    step: str
    why: str
    trials: int = 0
    paid_before: int = 0
    """How many of them replace a step that cost money, or that may have."""
    paid_before_usd: float | None = 0.0

    def note_paid(self, costs: Sequence[float | None]) -> None:
        """Counts one trial, whose replaced steps cost that much."""
        if costs:
            self.paid_before += 1
            self.paid_before_usd = _total([self.paid_before_usd, *costs])


@dataclass(frozen=True)
class CellPlan:
    environment: str
    agent: str
    trials: int
    reused: int
    to_generate: int
    to_verify: int
    cost_usd: float | None
    """Estimated from this agent's stored runs here, and their judging; None without any."""
    replies_are_free: bool
    """They exist already, so `rescore` delivers them too."""


class Plan:
    def __init__(self, grid: Grid, store: Store, revisions: Sequence[Revision]) -> None:
        upgrades.adopt_released_replies(grid, store)
        self.grid = grid
        self.rows = TrialTable(grid.size)
        self.work: list[PlannedWork] = []
        self.spending = Spending(grid, store)
        self.store = store
        self._revisions = revisions
        self._history = History(grid, revisions, store)
        self._recorded: list[int] = []
        self._longest = 0.0
        self._due: dict[bool, set[tuple[str, str, str]]] = {False: set(), True: set()}
        """The steps that may have to run, by whether they can without buying a reply."""
        self._replaced: set[str] = set()
        """The keys of the paid steps that are counted among those to be bought again."""
        self._to_generate: set[str] = set()
        """The keys of missing replies, for the agents whose replies several cells may share."""
        self._predating: Counter[tuple[str, str]] = Counter()
        """By agent and fix, the stored replies that came before it."""
        self._refusals: list[str] = []
        self._has_free_work = False
        self.cells = [self._survey(cell) for cell in grid.cells]

    def _walk(self, trial: Trial) -> list[StepState]:
        """A damaged output that a step needs stops counting, so the trial is walked again."""
        stops = walk(trial, self.store.done)
        for stop in stops:
            if not (stop.record or all(map(self.store.sound, stop.inputs))):
                return self._walk(trial)
        return stops

    def _survey(self, cell: Cell) -> CellPlan:
        names = cell.suite.name, cell.contestant.name
        redos: dict[tuple[str, str], PlannedWork] = {}
        costs: list[float | None] = []
        judged: list[float | None] = []
        places = itertools.product([cell], cell.suite.items, range(self.grid.experiment.repeats))
        ahead: Counter[tuple[int, frozenset[str]]] = Counter()
        graphs = {id(item.nodes): item.nodes for item in cell.suite.items}
        may_share = sum(other.contestant.digest == cell.contestant.digest for other in self.grid.cells) > 1
        for number, trial in enumerate(itertools.starmap(Trial, places), cell.first):
            stops = self._walk(trial)
            row = make_row(trial, stops, self.store)
            self.rows.put(number, row, charges_of(row, trial, stops, self.store))
            reply = stops[0].record
            if reply and not cell.replies:
                for fix in upgrades.fixes_missed(trial, reply, self.store):
                    self._predating[cell.contestant.name, fix] += 1
            if row.score is not None:
                judged.append(row.verifier_cost_usd)
                self._longest = max(self._longest, row.seconds)
            else:
                stop = next(stop for stop in stops if stop.record is None)
                why, replaced = self._history.cause(trial, stop)
                step = stop.name
                if not stop.node and may_share and not cell.replies:
                    if stop.key in self._to_generate:
                        step, why, replaced = trial.item.nodes[0].name, "it shares another trial's reply", None
                    self._to_generate.add(stop.key)
                redo = redos.get((step, why)) or redos.setdefault((step, why), PlannedWork(*names, step, why))
                redo.trials += 1
                self._has_free_work |= bool(stop.node or cell.replies)
                if stop.node and self.store.has_paid_checks:
                    redo.note_paid(self._costs_again(trial, self._history.paid_checks_replaced(trial, stops)))
                elif not stop.node and trial.item.task.needs_workspace:
                    self._refuse_without_workspace(trial)
                ahead[id(trial.item.nodes), frozenset([each.name for each in stops if each.record])] += 1
                if replaced:
                    self._longest = max(self._longest, replaced.result.seconds)
                    if not stop.node:
                        reply = replaced
                        if _was_paid_for(trial, replaced):
                            redo.note_paid(self._costs_again(trial, [(AGENT, replaced)]))
                    elif stop.node.model or replaced.result.cost_usd != 0:
                        judged.append(cost_of(trial, stop.name, replaced.result))
            if reply:
                costs.append(cost_of(trial, AGENT, reply.result))
                self._recorded.append(number)
        to_judge = 0
        for (graph, done), alike in ahead.items():
            nodes = [node for node in graphs[graph] if node.name not in done]
            self._due[AGENT in done or bool(cell.replies)].update(
                (*names, step) for step in {AGENT, *(node.name for node in nodes)} - done
            )
            to_judge += alike * any(node.model for node in nodes)
        self.work += redos.values()
        generate = sum(redo.trials for redo in redos.values() if redo.step == AGENT)
        verify = sum(redo.trials for redo in redos.values()) - generate

        def estimate(samples: Sequence[float | None]) -> float | None:
            known = [sample for sample in samples if sample is not None]
            return 0.0 if not generate or cell.replies else generate * fmean(known) if known else None

        reused = cell.count - generate - verify
        fees = [fee for fee in judged if fee is not None]
        cost = _total([estimate(costs), 0.0 if not to_judge else to_judge * fmean(fees) if fees else None])
        return CellPlan(*names, cell.count, reused, generate, verify, cost, bool(cell.replies))

    def _costs_again(self, trial: Trial, replaced: Iterable[tuple[str, Record]]) -> list[float | None]:
        """What those steps cost before. One that several trials share counts once."""
        costs = []
        for step, record in replaced:
            if record.key not in self._replaced:
                self._replaced.add(record.key)
                costs.append(cost_of(trial, step, record.result))
        return costs

    def _refuse_without_workspace(self, trial: Trial) -> None:
        entry = trial.cell.contestant.entry
        if isinstance(entry.value, Chat) and not entry.value.has_workspace:
            self._refusals.append(
                f'{entry.place}: the answer to "{trial.item.task.id}" is a file that a reply cannot hold. Give the '
                f"agent `tools`, or keep it out of {trial.cell.suite.name} with `environments`."
            )

    def bought_again(self, *, agents: bool) -> list[PlannedWork]:
        """Without `agents`, only verifier steps."""
        return [redo for redo in self.work if redo.paid_before and (agents or redo.step != AGENT)]

    def has_work(self, *, agents: bool) -> bool:
        """Without `agents`, only work that needs no reply to be bought."""
        return bool(self.work) if agents else self._has_free_work

    def problems(self, *, agents: bool = True) -> list[str]:
        """Without `agents`, only for the trials that need no reply to be bought."""
        if not agents:
            return requirements.problems(self.grid, self._due[True])
        return self._refusals[:1] + requirements.problems(self.grid, self._due[True] | self._due[False])

    @functools.cached_property
    def warnings(self) -> list[str]:
        predating = [
            f"{agent}: {terminal.count(count, 'stored trial')} from before a fix. Until then, {fixes.BEFORE[fix]}. "
            "`benchgrid retry` buys the failed ones afresh, and a new `salt` on the agent buys all."
            for (agent, fix), count in self._predating.items()
        ]
        return [*self.grid.warnings(), *predating]

    @functools.cached_property
    def recordings(self) -> Recordings:
        return Recordings(self.grid, self.store, self._history, PastRuns(self._revisions), self._recorded)

    def rounds(self, placement: Placement) -> Iterator[list[int]]:
        """The unsettled trials in the order in which they open."""
        # Replies that are paid for get their verdicts first, so that a budget never strands them behind new ones.
        states = bytes(self.rows.states)
        rounds = (
            [number for number in numbers if states[number] == state]
            for state in (REPLIED, UNREPLIED)
            if state in states
            for numbers in self.grid.rounds()
        )
        # A sweep that its budget stops has to be a fair sample.
        budget, cost = self.spending.budget, _total([cell.cost_usd for cell in self.cells])
        may_stop = self.spending.limited and (cost is None or budget.spent + budget.assumed + 2 * cost > budget.limit)
        if may_stop or self._longest < max(1, (len(states) - states.count(SETTLED)) * _ORDERING_SECONDS):
            return rounds
        return self._long_ones_in_time(list(filter(None, rounds)), placement)

    def _long_ones_in_time(self, rounds: list[list[int]], placement: Placement) -> Iterator[list[int]]:
        self.recordings.rewind()
        lengths = [0.0] * len(rounds)

        def expected() -> Iterator[tuple[list[Any], float]]:
            for index, numbers in enumerate(rounds):
                for trial in map(self.grid.trial, numbers):
                    steps = self.recordings.steps(trial, remaining=True, guess=True)
                    if all(step.lane in placement.lanes for step in steps):
                        lengths[index] = max(lengths[index], length(steps) * self.recordings.knows_task(trial))
                        yield steps, 1

        loads = Demand(expected()).loads(
            capacity_of(placement, self.grid.experiment.limits, self.recordings.experience)
        )
        return (rounds[index] for index in long_trials_first.ordered(lengths, max(loads.values(), default=0)))

    def _forecast(self) -> dict[str, Any]:
        """The time that `run` would take, or else what no stored trial tells."""
        placement, experience = Placement(self.grid, self.store, agents=True), self.recordings.experience
        trials = [self.grid.trial(number) for numbers in self.rounds(placement) for number in numbers]
        try:
            workload = Workload(self.recordings, sample(trials), remaining=True) if trials else None
        except Unrecorded as missing:
            return {"estimated_seconds": None, "no_estimate": str(missing)}
        plant = capacity_of(placement, self.grid.experiment.limits, experience)
        seconds = workload.forecast(plant).seconds if workload else 0.0
        seconds += overhead_of(self.grid, len(trials), seconds, experience) if workload else 0
        return {"estimated_seconds": seconds, "no_estimate": None}

    def as_json(self, *, timed: bool = False) -> dict[str, Any]:
        counts = ("trials", "reused", "to_generate", "to_verify")
        return {
            "experiment": self.grid.experiment.name,
            **{name: sum(getattr(cell, name) for cell in self.cells) for name in counts},
            "estimated_cost_usd": _total([cell.cost_usd for cell in self.cells]),
            **(self._forecast() if timed else {}),
            "budget": self.spending.as_json(),
            "cells": [vars(cell) for cell in self.cells],
            "work": [vars(redo) for redo in self.work],
            "skipped": [
                {"environment": suite.name, "id": item.id, "reason": item.reason}
                for suite in self.grid.suites
                for item in suite.skipped
            ],
            "warnings": self.warnings,
            "problems": self.problems(),
        }


def _was_paid_for(trial: Trial, reply: Record) -> bool:
    """Whether it cost money, or may have."""
    cost, agent = cost_of(trial, AGENT, reply.result), trial.cell.contestant.entry.value
    return bool(cost or (cost is None and (reply.result.output_tokens or isinstance(agent, Endpoint))))


def _total(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else sum(filter(None, amounts), 0.0)
