"""What an experiment has spent over all its runs, and what its trials may yet cost."""

import math
from collections.abc import Iterator

from orchestrator.agents.builtin import BuiltIn
from orchestrator.api import AGENT, BadInput
from orchestrator.grid.rows import cost_of
from orchestrator.grid.tasks import blamed_on
from orchestrator.grid.trials import Grid, Trial, walk
from orchestrator.limits.budget import Budget
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.model import Conversation
from orchestrator.store import files
from orchestrator.store.revisions import Revisions
from orchestrator.store.steps import Store
from orchestrator.text.suggest import suggest

_SHORT_REPLY = 2048
_LONG_REPLY = 100_000


def endpoints(grid: Grid) -> Iterator[tuple[str, Endpoint]]:
    """Every model that the grid calls, with its place in the experiment file."""
    for contestant in grid.contestants:
        if isinstance(contestant.entry.value, Endpoint):
            yield contestant.entry.place, contestant.entry.value
    for suite in grid.suites:
        yield from ((suite.entry.place, node.model) for node in suite.nodes if node.model)


def _require_known_endpoints(grid: Grid) -> None:
    names = {name for _, endpoint in endpoints(grid) for name in endpoint.route.names}
    for name in grid.experiment.limits.endpoints:
        if name.rstrip("/") not in names:
            raise BadInput(f'limits.endpoints: no agent or judge calls "{name}". {suggest(name, names)}')


def _require_bounded_costs(grid: Grid) -> None:
    for place, endpoint in endpoints(grid):
        with blamed_on(place):
            endpoint.require_price("limits.budget_usd")
    for contestant in grid.contestants:
        agent = contestant.entry.value
        if isinstance(agent, BuiltIn) and agent.most_usd_for(grid.suites[0].items[0].task) == math.inf:
            setting = "assumed_cost_usd" if hasattr(agent, "assumed_cost_usd") else "max_cost_usd"
            with blamed_on(contestant.entry.place):
                raise BadInput(f"limits.budget_usd needs to know the most that a trial can cost. Set {setting}.")


class Spending:
    """Making one checks the experiment's limits, and writes nothing."""

    def __init__(self, grid: Grid, store: Store) -> None:
        self._grid = grid
        self._store = store
        self._path = Revisions.of(store.data, grid.experiment.name).folder / "unrecorded.json"
        self._dearest: dict[str, float] = {}
        self._wordiest: dict[str, int] = {}
        self.limited = grid.experiment.limits.budget_usd is not None
        self.budget = Budget()
        _require_known_endpoints(grid)
        if (limit := grid.experiment.limits.budget_usd) is not None:
            _require_bounded_costs(grid)
            unrecorded = files.read_json(self._path, finite=True) or {}
            self.budget = Budget(limit, self._recorded(), max(unrecorded.get("usd") or 0, 0))
        self._saved = self.budget.assumed

    def _recorded(self) -> float:
        """Everything that this experiment ran, in any revision. Work that it reused from another is free."""
        trials = {trial.reply_key(): trial for trial in map(self._grid.trial, range(self._grid.size))}
        spent = 0.0
        for record in self._store.paid:
            trial = trials.get(record.key)
            spent += (cost := (cost_of(trial, AGENT, record.result) if trial else record.result.cost_usd) or 0)
            if trial:
                self.note(trial, cost, record.output.length if record.output else 0)
        return spent

    def note(self, trial: Trial, usd: float, reply_bytes: int) -> None:
        name = trial.cell.contestant.name
        self._dearest[name] = max(self._dearest.get(name, 0), usd)
        self._wordiest[name] = max(self._wordiest.get(name, 0), reply_bytes)

    def most_usd(self, number: int) -> float:
        """What to reserve for a trial's missing steps. A plug-in's cost is known only from its dearest trial so far."""
        trial = self._grid.trial(number)
        done = {stop.name: stop.record for stop in walk(trial, self._store.done) if stop.record}
        task, contestant = trial.item.task, trial.cell.contestant
        judges = [node.model for node in trial.item.nodes if node.model and node.name not in done]
        agent = contestant.entry.value
        # A judge reads the reply, whose length is known only once it is bought.
        likely = max(4 * (vars(agent).get("max_tokens") or 0), self._wordiest.get(contestant.name, 0))
        length = likely if AGENT not in done else stored.length if (stored := done[AGENT].output) else 0
        reply = " " * (min(length, _LONG_REPLY) + _SHORT_REPLY)
        usd = sum(Conversation(judge, [task.prompt, reply]).most_usd() for judge in judges)
        if AGENT in done:
            return usd
        return usd + (agent.most_usd_for(task) if isinstance(agent, BuiltIn) else self._dearest.get(contestant.name, 0))

    def save(self, unrecorded_usd: float) -> None:
        """Called before calls go out, so that a killed run's calls still count against the budget."""
        if round(unrecorded_usd - self._saved, 9):
            files.write_json(self._path, {"usd": unrecorded_usd})
            self._saved = unrecorded_usd

    def as_json(self) -> dict[str, float | None] | None:
        budget = self.budget
        figures = {"limit_usd": budget.limit, "spent_usd": budget.spent, "assumed_usd": budget.assumed}
        return {**figures, "next_needs_usd": budget.refused or budget.short} if self.limited else None
