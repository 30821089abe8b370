"""Works out what a run would do and why, by comparing every trial of the grid with the store."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from orchestrator.api import AGENT
from orchestrator.forecast import long_trials_first
from orchestrator.forecast.demand import Demand, length
from orchestrator.forecast.estimate import Workload, capacity_of, overhead_of, sample
from orchestrator.forecast.recordings import Recordings, Unrecorded
from orchestrator.forecast.simulator import SimulatedStep
from orchestrator.forecast.utilisation import PastRuns
from orchestrator.grid import upgrades
from orchestrator.grid.rerun_reasons import History
from orchestrator.grid.rows import charges_of, cost_of, make_row
from orchestrator.grid.table import AWAITING_REPLY, AWAITING_SCORE, SETTLED, TrialTable
from orchestrator.grid.trials import Cell, Grid, StepState, Trial, walk
from orchestrator.placement import requirements
from orchestrator.placement.costs import Spending
from orchestrator.placement.lanes import Placement
from orchestrator.placement.requirements import DueStep
from orchestrator.scheduler import Round
from orchestrator.store import fixes
from orchestrator.store.revisions import Revision
from orchestrator.store.segments import Record
from orchestrator.store.steps import Store
from orchestrator.text import terminal

_ORDERING_SECONDS = 0.001
"""Rounds are reordered only if some trial is longer than this many seconds times the number of unsettled trials.

Reordering takes a fraction of this for each trial, so otherwise it would not pay.
"""


@dataclass
class PlannedWork:
    """Trials of one cell that resume at the same step for the same reason."""

    environment: str
    agent: str
    step: str
    why: str
    trials: int = 0
    paid_before: int = 0
    """How many of the trials replace a step that cost money, or that may have."""
    paid_before_usd: float | None = 0.0

    def note_paid(self, costs: Sequence[float | None]) -> None:
        """Counts one trial as paid for before, if it replaces steps with these costs."""
        if costs:
            self.paid_before += 1
            self.paid_before_usd = _total([self.paid_before_usd, *costs])


@dataclass(frozen=True)
class CellPlan:
    """The totals for one agent in one environment."""

    environment: str
    agent: str
    trials: int
    reused: int
    to_generate: int
    to_verify: int
    cost_usd: float | None
    """The estimated cost of the work that is left, from the cell's stored replies and their judging.

    0 if no reply or judging is left to buy, and None if some is and no stored cost can stand for it.
    """
    replies_are_free: bool
    """Whether the replies exist already, so that `rescore` delivers them too."""


@dataclass
class _CellTally:
    """What has been learnt so far from the trials of one cell."""

    may_share_replies: bool
    """Whether another cell has an agent with the same settings."""
    work: dict[tuple[str, str], PlannedWork] = field(default_factory=dict)
    """By the step at which trials resume, and the reason."""
    reply_costs: list[float | None] = field(default_factory=list)
    judging_costs: list[float | None] = field(default_factory=list)
    unsettled: Counter[tuple[int, frozenset[str]]] = field(default_factory=Counter)
    """The unsettled trials, by the identity of their task's `steps` and the names of the steps that they have done."""


class Plan:
    """The state of every trial, and the work that is left. Making a plan writes nothing."""

    def __init__(self, grid: Grid, store: Store, revisions: Sequence[Revision]) -> None:
        upgrades.adopt_released_replies(grid, store)
        self.grid = grid
        self.rows = TrialTable(grid.size)
        self.work: list[PlannedWork] = []
        self.spending = Spending(grid, store)
        self.store = store
        self._revisions = revisions
        self._history = History(grid, revisions, store)
        self._trials_with_records: list[int] = []
        self._longest_seconds = 0.0
        self._due_with_replies: set[DueStep] = set()
        """The steps that may have to run in trials that have a reply, or get one for nothing."""
        self._due_without_replies: set[DueStep] = set()
        self._counted_as_replaced: set[str] = set()
        """The keys of the paid steps that are already counted among those to be bought again."""
        self._replies_to_buy: set[str] = set()
        """The keys of missing replies, for the agents whose replies several cells may share."""
        self._replies_before_fixes: Counter[tuple[str, str]] = Counter()
        """By agent and fix, the number of stored replies that came before the fix."""
        self._refusals: list[str] = []
        self._has_work_without_agents = False
        self.cells = [self._plan_cell(cell) for cell in grid.cells]

    def _walk(self, trial: Trial) -> list[StepState]:
        """Walks the trial, and walks it again if an output that its next step needs turns out to be damaged."""
        states = walk(trial, self.store.done)
        for state in states:
            if not (state.record or all(map(self.store.check_readable, state.inputs))):
                return self._walk(trial)
        return states

    def _plan_cell(self, cell: Cell) -> CellPlan:
        tally = _CellTally(sum(other.agent.digest == cell.agent.digest for other in self.grid.cells) > 1)
        places = itertools.product([cell], cell.environment.tasks, range(self.grid.experiment.repeats))
        for number, trial in enumerate(itertools.starmap(Trial, places), cell.first):
            states = self._walk(trial)
            row = make_row(trial, states, self.store)
            self.rows.put(number, row, charges_of(row, trial, states, self.store))
            reply = states[0].record
            if reply and not cell.replies and self.store.predates_any_fix(reply):
                for fix in upgrades.fixes_missed(trial, reply, self.store):
                    self._replies_before_fixes[cell.agent.name, fix] += 1
            if row.score is not None:
                tally.judging_costs.append(row.verifier_cost_usd)
                self._longest_seconds = max(self._longest_seconds, row.seconds)
            else:
                replaced_reply = self._plan_unsettled(trial, states, tally)
                reply = reply or replaced_reply
            if reply:
                tally.reply_costs.append(cost_of(trial, AGENT, reply.result))
                self._trials_with_records.append(number)
        self.work += tally.work.values()
        return self._totals(cell, tally, to_judge=self._note_due_steps(cell, tally))

    def _plan_unsettled(self, trial: Trial, states: list[StepState], tally: _CellTally) -> Record | None:
        """Counts a trial under the step at which it resumes. Gives the stored reply that a new one would replace."""
        cell, state = trial.cell, next(state for state in states if state.record is None)
        step, (why, replaced) = state.name, self._history.cause(trial, state)
        if not state.step and tally.may_share_replies and not cell.replies:
            if state.key in self._replies_to_buy:
                step, why, replaced = trial.task.steps[0].name, "it shares another trial's reply", None
            self._replies_to_buy.add(state.key)
        if (step, why) not in tally.work:
            tally.work[step, why] = PlannedWork(cell.environment.name, cell.agent.name, step, why)
        work = tally.work[step, why]
        work.trials += 1
        tally.unsettled[id(trial.task.steps), frozenset([each.name for each in states if each.record])] += 1
        if state.step or cell.replies:
            self._has_work_without_agents = True
        if replaced:
            self._longest_seconds = max(self._longest_seconds, replaced.result.seconds)
        if state.step:
            if self.store.has_paid_checks:
                work.note_paid(self._costs_of(trial, self._history.paid_checks_replaced(trial, states)))
            if replaced and (state.step.model or replaced.result.cost_usd != 0):
                tally.judging_costs.append(cost_of(trial, state.name, replaced.result))
            return None
        if trial.task.definition.needs_workspace and cell.agent.profile.makes_one_call:
            self._refusals.append(
                f'{cell.agent.variant.place}: the answer to "{trial.task.id}" is a file that a reply cannot hold. Give '
                f"the agent `tools`, or keep it out of {cell.environment.name} with `environments`."
            )
        if replaced:
            work.note_paid(self._costs_of(trial, self._paid_steps_replaced_with(trial, replaced)))
        return replaced

    def _paid_steps_replaced_with(self, trial: Trial, reply: Record) -> Iterable[tuple[str, Record]]:
        """By name, the paid steps that are bought again when the agent runs anew in place of this reply."""
        cost = cost_of(trial, AGENT, reply.result)
        if cost or (cost is None and (reply.result.output_tokens or trial.agent.profile.endpoints)):
            return [(AGENT, reply)]
        if not self.store.has_paid_checks:
            return []
        # A free agent may well give the same reply again, and a paid verifier that has changed is then paid twice.
        states = walk(trial, self.store.done, [StepState(AGENT, reply.key, reply)])
        return self._history.paid_checks_replaced(trial, states)

    def _costs_of(self, trial: Trial, replaced: Iterable[tuple[str, Record]]) -> list[float | None]:
        """The old cost of each `replaced` step, less those that an earlier call has counted for another trial."""
        costs = []
        for step, record in replaced:
            if record.key not in self._counted_as_replaced:
                self._counted_as_replaced.add(record.key)
                costs.append(cost_of(trial, step, record.result))
        return costs

    def _note_due_steps(self, cell: Cell, tally: _CellTally) -> int:
        """Notes which of a cell's steps may have to run. Gives the number of its trials that still need a judge."""
        steps_by_identity = {id(task.steps): task.steps for task in cell.environment.tasks}
        to_judge = 0
        for (identity, done), trials in tally.unsettled.items():
            left = [step for step in steps_by_identity[identity] if step.name not in done]
            due = self._due_with_replies if AGENT in done or cell.replies else self._due_without_replies
            names = {AGENT, *(step.name for step in left)} - done
            due.update(DueStep(cell.environment.name, cell.agent.name, name) for name in names)
            if any(step.model for step in left):
                to_judge += trials
        return to_judge

    def _totals(self, cell: Cell, tally: _CellTally, to_judge: int) -> CellPlan:
        to_generate = sum(work.trials for work in tally.work.values() if work.step == AGENT)
        to_verify = sum(work.trials for work in tally.work.values()) - to_generate
        for_replies = 0.0 if cell.replies else _estimated_cost(to_generate, tally.reply_costs)
        cost = _total([for_replies, _estimated_cost(to_judge, tally.judging_costs)])
        names, reused = (cell.environment.name, cell.agent.name), cell.count - to_generate - to_verify
        return CellPlan(*names, cell.count, reused, to_generate, to_verify, cost, bool(cell.replies))

    def bought_again(self, *, run_agents: bool) -> list[PlannedWork]:
        """The work that repeats steps which were paid for. Without `run_agents`, only verifier steps count."""
        return [work for work in self.work if work.paid_before and (run_agents or work.step != AGENT)]

    def has_work(self, *, run_agents: bool) -> bool:
        return bool(self.work) if run_agents else self._has_work_without_agents

    def problems(self, *, run_agents: bool = True) -> list[str]:
        """A message for each reason why the work could not be done, such as a missing key or program."""
        if not run_agents:
            return requirements.problems(self.grid, self._due_with_replies)
        return self._refusals[:1] + requirements.problems(self.grid, self._due_with_replies | self._due_without_replies)

    @functools.cached_property
    def warnings(self) -> list[str]:
        before_fixes = [
            f"{agent}: {terminal.count(count, 'stored trial')} from before a fix. Until then, {fixes.BEFORE[fix]}. "
            "`benchgrid retry` buys those that scored 0 afresh, and a new `salt` on the agent buys all."
            for (agent, fix), count in self._replies_before_fixes.items()
        ]
        return [*self.grid.warnings(), *before_fixes]

    @functools.cached_property
    def recordings(self) -> Recordings:
        return Recordings(self.grid, self.store, self._history, PastRuns(self._revisions), self._trials_with_records)

    def rounds(self, placement: Placement) -> Iterator[Round]:
        """The unsettled trials, in the order in which they are to open."""
        # Replies that are paid for get their verdicts first, so that a budget never strands them behind new ones.
        states = bytes(self.rows.states)
        rounds = (
            Round([number for number in numbers if states[number] == state], needs_agents=state == AWAITING_REPLY)
            for state in (AWAITING_SCORE, AWAITING_REPLY)
            if state in states
            for numbers in self.grid.rounds()
        )
        unsettled = len(states) - states.count(SETTLED)
        # A sweep that its budget stops has to be a fair sample, so its order must not depend on how long trials take.
        if self._budget_may_stop_it() or self._longest_seconds < max(1, unsettled * _ORDERING_SECONDS):
            return rounds
        return self._with_long_trials_early([each for each in rounds if each.trials], placement)

    def _budget_may_stop_it(self) -> bool:
        budget, cost = self.spending.budget, _total([cell.cost_usd for cell in self.cells])
        return self.spending.has_budget and (cost is None or budget.spent + budget.assumed + 2 * cost > budget.limit)

    def _with_long_trials_early(self, rounds: list[Round], placement: Placement) -> Iterator[Round]:
        self.recordings.rewind()
        lengths = [0.0] * len(rounds)

        def expected_trials() -> Iterator[tuple[list[SimulatedStep], float]]:
            """Also fills in `lengths`, so that no trial's steps have to be kept."""
            for index, each in enumerate(rounds):
                for trial in map(self.grid.trial, each.trials):
                    steps = self.recordings.steps(trial, remaining=True, guess=True)
                    if all(step.lane in placement.lanes for step in steps):
                        if self.recordings.knows_task(trial):
                            lengths[index] = max(lengths[index], length(steps))
                        yield steps, 1

        capacity = capacity_of(placement, self.grid.experiment.limits, self.recordings.past_runs)
        total_seconds = max(Demand(expected_trials()).loads(capacity).values(), default=0)
        return (rounds[index] for index in long_trials_first.ordered(lengths, total_seconds))

    def _forecast(self) -> dict[str, Any]:
        """The time that `run` would take, or else why it cannot be estimated."""
        placement, past_runs = Placement(self.grid, run_agents=True), self.recordings.past_runs
        trials = [self.grid.trial(number) for each in self.rounds(placement) for number in each.trials]
        if not trials:
            return {"estimated_seconds": 0.0, "no_estimate": None}
        try:
            workload = Workload(self.recordings, sample(trials), remaining=True)
        except Unrecorded as missing:
            return {"estimated_seconds": None, "no_estimate": str(missing)}
        seconds = workload.forecast(capacity_of(placement, self.grid.experiment.limits, past_runs)).seconds
        seconds += overhead_of(self.grid, len(trials), seconds, past_runs)
        return {"estimated_seconds": seconds, "no_estimate": None}

    def as_json(self, *, timed: bool = False) -> dict[str, Any]:
        """What `benchgrid plan --json` prints. Only with `timed` is the run's time forecast."""
        counts = ("trials", "reused", "to_generate", "to_verify")
        return {
            "experiment": self.grid.experiment.name,
            **{name: sum(getattr(cell, name) for cell in self.cells) for name in counts},
            "estimated_cost_usd": _total([cell.cost_usd for cell in self.cells]),
            **(self._forecast() if timed else {}),
            "budget": self.spending.as_json(),
            "cells": [vars(cell) for cell in self.cells],
            "work": [vars(work) for work in self.work],
            "skipped": [
                {"environment": environment.name, "id": item.id, "reason": item.reason}
                for environment in self.grid.environments
                for item in environment.skipped
            ],
            "warnings": self.warnings,
            "problems": self.problems(),
        }


def _estimated_cost(steps: int, samples: Sequence[float | None]) -> float | None:
    """What that many steps would cost, at the mean of the known `samples`. 0 for no steps; None with no such sample."""
    if not steps:
        return 0.0
    known = [cost for cost in samples if cost is not None]
    return steps * fmean(known) if known else None


def _total(amounts: Sequence[float | None]) -> float | None:
    """The sum, which is unknown if any amount is."""
    return None if None in amounts else sum(filter(None, amounts), 0.0)
