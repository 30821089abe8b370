"""What a run would do, and why: the grid held against the store."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from orchestrator import readiness
from orchestrator.api import AGENT
from orchestrator.grid import Cell, Grid, walk
from orchestrator.history import History
from orchestrator.models.endpoint import Endpoint
from orchestrator.placement import slots_of, step_slots
from orchestrator.spending import Spending
from orchestrator.store.revisions import Revision
from orchestrator.store.steps import Store
from orchestrator.trials import Row, cost_of, make_row


@dataclass
class Redo:
    """Trials of one cell that resume at the same step for the same reason."""

    environment: str
    agent: str
    step: str
    why: str
    trials: int = 0
    paid_before: int = 0
    """How many of them replace a reply that cost money, or that may have."""
    paid_before_usd: float | None = 0.0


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
    agent_seconds: float | None


class Plan:
    def __init__(self, grid: Grid, store: Store, revisions: Sequence[Revision]) -> None:
        self.grid = grid
        self.rows: list[Row] = []
        self.work: list[Redo] = []
        self.spending = Spending(grid, store)
        self._store = store
        self._history = History(grid, revisions, store)
        self._verifier_seconds: dict[str, list[float]] = defaultdict(list)
        self._verifications: Counter[str] = Counter()
        self._due: dict[bool, set[tuple[str, str, str]]] = {False: set(), True: set()}
        """By whether their trials have replies."""
        self.cells = [self._survey(cell) for cell in grid.cells]

    def _survey(self, cell: Cell) -> CellPlan:
        names = cell.suite.name, cell.contestant.name
        redos: dict[tuple[str, str], Redo] = {}
        costs: list[float | None] = []
        seconds: list[float] = []
        judged: list[float | None] = []
        to_judge = 0
        calls_a_model = isinstance(cell.contestant.entry.value, Endpoint)
        for number in range(cell.first, cell.first + cell.count):
            trial = self.grid.trial(number)
            stops = walk(trial, self._store.done)
            while not all(self._store.sound(record) for stop in stops if not stop.record for record in stop.inputs):
                stops = walk(trial, self._store.done)
            self.rows.append(make_row(trial, stops, self._store))
            reply = stops[0].record
            if self.rows[-1].settled:
                judged.append(self.rows[-1].verifier_cost_usd)
                for stop in stops[1:]:
                    self._verifier_seconds[stop.name].append(stop.record.result.seconds if stop.record else 0)
            else:
                stop = next(stop for stop in stops if stop.record is None)
                why, replaced = self._history.cause(trial, stop)
                redo = redos.get((stop.name, why)) or redos.setdefault((stop.name, why), Redo(*names, stop.name, why))
                redo.trials += 1
                done = {each.name for each in stops if each.record}
                self._verifications.update(node.name for node in trial.item.nodes if node.name not in done)
                due = {AGENT, *(node.name for node in trial.item.nodes)} - done
                self._due[AGENT in done].update((*names, step) for step in due)
                to_judge += any(node.model and node.name not in done for node in trial.item.nodes)
                if replaced and stop.node:
                    judged.append(cost_of(trial, stop.name, replaced.result))
                    self._verifier_seconds[stop.name].append(replaced.result.seconds)
                elif reply := reply or replaced:
                    cost = cost_of(trial, AGENT, reply.result)
                    if replaced and (cost or (cost is None and (reply.result.output_tokens or calls_a_model))):
                        redo.paid_before += 1
                        redo.paid_before_usd = _total([redo.paid_before_usd, cost])
            if reply:
                costs.append(cost_of(trial, AGENT, reply.result))
                seconds.append(reply.result.seconds)
        self.work += redos.values()
        generate = sum(redo.trials for redo in redos.values() if redo.step == AGENT)
        verify = sum(redo.trials for redo in redos.values()) - generate

        def estimate(samples: Sequence[float | None]) -> float | None:
            known = [sample for sample in samples if sample is not None]
            return 0.0 if not generate or cell.replies else generate * fmean(known) if known else None

        reused = cell.count - generate - verify
        fees = [fee for fee in judged if fee is not None]
        cost = _total([estimate(costs), 0.0 if not to_judge else to_judge * fmean(fees) if fees else None])
        return CellPlan(*names, cell.count, reused, generate, verify, cost, estimate(seconds))

    @property
    def bought_again(self) -> list[Redo]:
        return [redo for redo in self.work if redo.paid_before]

    def problems(self, *, agents: bool = True) -> list[str]:
        """Without `agents`, only for the trials that have their replies."""
        return readiness.problems(self.grid, self._due[True] | (self._due[False] if agents else set()))

    def _seconds(self) -> float | None:
        """The slowest agent or step, with all its slots busy."""
        limits = self.grid.experiment.limits
        times: list[float | None] = []
        for contestant in self.grid.contestants:
            total = _total([cell.agent_seconds for cell in self.cells if cell.agent == contestant.name])
            times.append(total and total / slots_of(contestant.entry.value, limits))
        nodes = {node.name: node for suite in self.grid.suites for node in suite.nodes}
        for name, count in self._verifications.items():
            samples = self._verifier_seconds[name]
            times.append(count * fmean(samples) / step_slots(nodes[name], self.grid) if samples else None)
        return None if None in times else max(filter(None, times), default=0.0)

    def as_json(self) -> dict[str, Any]:
        counts = ("trials", "reused", "to_generate", "to_verify")
        return {
            "experiment": self.grid.experiment.name,
            **{name: sum(getattr(cell, name) for cell in self.cells) for name in counts},
            "estimated_cost_usd": _total([cell.cost_usd for cell in self.cells]),
            "budget": self.spending.as_json(),
            "estimated_seconds": self._seconds(),
            "cells": [vars(cell) for cell in self.cells],
            "work": [vars(redo) for redo in self.work],
            "skipped": [
                {"environment": suite.name, "id": item.id, "reason": item.reason}
                for suite in self.grid.suites
                for item in suite.skipped
            ],
            "problems": self.problems(),
        }


def _total(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else sum(filter(None, amounts), 0.0)
