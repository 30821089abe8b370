"""Describes a grid for storing as a revision, and reads back what an earlier revision's tasks were."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import pyarrow as pa

from orchestrator import keys
from orchestrator.api import Task
from orchestrator.grid.tasks import ResolvedTask
from orchestrator.grid.trials import Grid, Trial
from orchestrator.store.revisions import Revision
from orchestrator.text.redaction import Redactor

VERIFIER_KEYS = 2
"""Which way of hashing verifiers a plan used. A plan that does not say used the first."""
_CHUNK = 4096


def _chunks(grid: Grid) -> Iterator[tuple[str, Sequence[ResolvedTask]]]:
    """The tasks a few thousand at a time, with their environment's name, so that a large grid needs little memory."""
    for environment in grid.environments:
        for start in range(0, len(environment.tasks), _CHUNK):
            yield environment.name, environment.tasks[start : start + _CHUNK]


def describe_plan(grid: Grid, withdrawals: int) -> dict[str, Any]:
    """A revision's `plan.json`. Its digest leaves out what changes no row: paths, concurrency, prices and limits.

    `withdrawals` is `Store.withdrawals`. It enters the digest, so that each `retry` opens a new revision.
    """
    cells = [(cell.environment.name, cell.agent.name, cell.agent.digest) for cell in grid.cells]
    tasks = [
        keys.digest(
            [(task.public + task.modes, task.reads, [step.digest for step in task.steps], task.tags) for task in chunk]
        )
        for _, chunk in _chunks(grid)
    ]
    replies = [
        keys.step_key(*(grid.trial(number).reply_key() for number in range(cell.first, cell.first + cell.count)))
        for cell in grid.cells
        if cell.replies
    ]
    redactor = Redactor()
    return {
        "digest": keys.digest([cells, tasks, replies, grid.experiment.repeats, withdrawals]),
        "verifier_keys": VERIFIER_KEYS,
        "repeats": grid.experiment.repeats,
        "agents": {agent.name: {"digest": agent.digest, "parts": redactor.json(agent.parts)} for agent in grid.agents},
        "steps": {step.digest: digests_of(step.parts) for each in grid.environments for step in each.steps},
    }


def digests_of(parts: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, str]]:
    """A step's `parts` with a digest in place of each value, which is enough to say later which of them changed."""
    return {part: {name: keys.digest(value) for name, value in values.items()} for part, values in parts.items()}


def _content_digest(task: Task) -> str:
    """The digest by which a task is recognised after its id or its environment's name has changed."""
    return keys.digest([task.prompt, task.files])


def describe_tasks(grid: Grid, earlier: Sequence[Revision] = ()) -> pa.Table:
    """A revision's `tasks.arrow`. The `earlier` revisions save hashing unchanged tasks again."""
    last = earlier[-1].tasks() if earlier else None
    contents = dict(zip(last["public"].to_pylist(), last["content"].to_pylist(), strict=True)) if last else {}
    return pa.concat_tables(
        pa.table(
            {
                "environment": [name] * len(tasks),
                "task": [task.id for task in tasks],
                "public": [task.public for task in tasks],
                "modes": [task.modes for task in tasks],
                "content": [contents.get(task.public) or _content_digest(task.definition) for task in tasks],
                "steps": [[step.name for step in task.steps] for task in tasks],
                "digests": [[step.digest for step in task.steps] for task in tasks],
                "reads": [task.reads for task in tasks],
            }
        )
        for name, tasks in _chunks(grid)
    )


class PastTask(NamedTuple):
    """A task as an earlier revision recorded it.

    `public` and `modes` are as in `ResolvedTask`. For each verifier step, `steps` has its name, `digests` its digest,
    and `reads` the digest of the hidden entries that it reads.
    """

    public: str
    steps: list[str]
    digests: list[str]
    reads: list[str]
    modes: str = ""


class PastRevision:
    """An earlier revision, whose tasks are read only when first asked for."""

    def __init__(self, revision: Revision) -> None:
        self.plan = revision.plan
        self._revision = revision

    @functools.cached_property
    def _table(self) -> pa.Table | None:
        return self._revision.tasks()

    @functools.cached_property
    def _by_name(self) -> dict[tuple[str, str], PastTask]:
        if not self._table:
            return {}
        columns = [name for name in ("environment", "task", *PastTask._fields) if name in self._table.column_names]
        environments, tasks, *rest = self._table.select(columns).to_pydict().values()
        return dict(zip(zip(environments, tasks, strict=True), map(PastTask, *rest), strict=True))

    @functools.cached_property
    def _by_public_digest(self) -> dict[str, list[tuple[str, PastTask]]]:
        found = defaultdict(list)
        for (environment, _), task in self._by_name.items():
            found[task.public].append((environment, task))
        return found

    @functools.cached_property
    def _public_digests_by_content(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        if table := self._table:
            for content, public in zip(table["content"].to_pylist(), table["public"].to_pylist(), strict=True):
                found[content].append(public)
        return found

    def task(self, trial: Trial) -> PastTask | None:
        """This revision's task with the trial's task id and environment name, or None if it had none."""
        return self._by_name.get((trial.environment.name, trial.task.id))

    def task_even_if_renamed(self, trial: Trial, current_environments: Set[str]) -> PastTask | None:
        """Like `task`, but also finds the task in an environment whose name is no longer among the current ones."""
        if task := self.task(trial):
            return task
        alike = self._by_public_digest.get(trial.task.public, ())
        return next((task for environment, task in alike if environment not in current_environments), None)

    def public_digest(self, trial: Trial, current_digests: Set[str]) -> str | None:
        """The digest of what the trial's task gave an agent in this revision, even if the task had another id.

        None if the revision had no such task. A task with the same content whose digest is still among the
        `current_digests` is another task, not this one.
        """
        if task := self.task(trial):
            return task.public
        alike = self._public_digests_by_content.get(_content_digest(trial.task.definition), [])
        if trial.task.public in alike:
            return trial.task.public
        return next((old for old in alike if old not in current_digests), None)
