"""Chooses failed trials to run again, for a user who knows that their zeros are not the agent's."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.api import BadInput
from orchestrator.grid.trials import Grid, StepState, Trial, walk
from orchestrator.store.steps import Store
from orchestrator.text.suggest import suggest


@dataclass(frozen=True)
class Retry:
    """The failed trials that match every part that is given."""

    agents: Sequence[str] = ()
    environments: Sequence[str] = ()
    tasks: Sequence[str] = ()
    reason: str = ""
    """Text that the trial's reason holds, in any letter case."""

    def withdraw(self, grid: Grid, store: Store) -> None:
        """Makes the store treat the steps at which those trials failed as not done. Nothing is written yet."""
        self._check_names(grid)
        chosen = {key for trial in self._trials(grid) if (key := self._key_to_redo(walk(trial, store.done)))}
        if not chosen:
            raise BadInput("retry: no failed trial matches. `benchgrid run` already tries errors again.")
        for key in chosen:
            store.withdraw(key)

    def _check_names(self, grid: Grid) -> None:
        for noun, wanted, known in (
            ("agent", self.agents, [each.name for each in grid.contestants]),
            ("environment", self.environments, [suite.name for suite in grid.suites]),
            ("task", self.tasks, {item.task.id for suite in grid.suites for item in suite.items}),
        ):
            for name in wanted:
                if name not in known:
                    raise BadInput(f'retry: there is no {noun} "{name}". {suggest(name, list(known)[:10_000])}')

    def _trials(self, grid: Grid) -> Iterator[Trial]:
        for trial in map(grid.trial, range(grid.size)):
            names = trial.cell.contestant.name, trial.cell.suite.name, trial.item.task.id
            wanted = self.agents, self.environments, self.tasks
            if all(not listed or name in listed for name, listed in zip(names, wanted, strict=True)):
                yield trial

    def _key_to_redo(self, stops: Sequence[StepState]) -> str | None:
        """The step that failed; or the agent's, if its time limit cut it short and what it left scored 0."""
        reply, last = stops[0].record, stops[-1].record
        if not (reply and last) or last.result.score != 0:
            return None
        timed_out = "timed_out" in json.loads(reply.result.metrics or "{}")
        reason = f"out of time; {last.result.reason}" if timed_out else last.result.reason
        if not (timed_out or last.result.status == "failed") or self.reason.casefold() not in reason.casefold():
            return None
        return stops[0].key if timed_out else stops[-1].key
