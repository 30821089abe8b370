"""Chooses failed trials to run again, for a user who knows that their zeros are not the agent's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.api import BadInput
from orchestrator.grid.trials import Grid, Trial, walk
from orchestrator.grid.upgrades import fixes_missed
from orchestrator.store.records import TIMED_OUT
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
        chosen = set(filter(None, (self._key_to_redo(trial, store) for trial in self._trials(grid))))
        if not chosen:
            raise BadInput("retry: no failed trial matches. `benchgrid run` already tries errors again.")
        for key in chosen:
            store.withdraw(key)

    def _check_names(self, grid: Grid) -> None:
        for noun, wanted, known in (
            ("agent", self.agents, [each.name for each in grid.agents]),
            ("environment", self.environments, [environment.name for environment in grid.environments]),
            ("task", self.tasks, {task.id for environment in grid.environments for task in environment.tasks}),
        ):
            for name in wanted:
                if name not in known:
                    raise BadInput(f'retry: there is no {noun} "{name}". {suggest(name, list(known)[:10_000])}')

    def _trials(self, grid: Grid) -> Iterator[Trial]:
        for trial in map(grid.trial, range(grid.size)):
            names = trial.agent.name, trial.environment.name, trial.task.id
            wanted = self.agents, self.environments, self.tasks
            if all(not listed or name in listed for name, listed in zip(names, wanted, strict=True)):
                yield trial

    def _key_to_redo(self, trial: Trial, store: Store) -> str | None:
        """The key of the step to run again, if the trial scored 0 for a matching reason.

        That is the agent's step if its time limit cut it short, or if its reply is from before a fix that changed what
        it was given. Otherwise it is the step that failed.
        """
        states = walk(trial, store.done)
        reply, last = states[0].record, states[-1].record
        if not reply:
            return None
        timed_out = reply.result.has_metric(TIMED_OUT)
        doubts_reply = timed_out or (not trial.cell.replies and any(fixes_missed(trial, reply, store)))
        if not last:
            if doubts_reply and states[-1].key not in store.errors:
                raise BadInput("retry: some of these replies have no score yet. Run `benchgrid rescore` first.")
            return None
        if last.result.score != 0 or not (doubts_reply or last.result.status == "failed"):
            return None
        reason = f"out of time; {last.result.reason}" if timed_out else last.result.reason
        if self.reason.casefold() not in reason.casefold():
            return None
        return states[0].key if doubts_reply else states[-1].key
