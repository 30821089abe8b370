"""Gathers all that is known of one agent's trials of one task, for `benchgrid show`."""

import json
from typing import Any

from orchestrator.api import BadInput, File
from orchestrator.grid.rows import make_row
from orchestrator.grid.trials import Grid, Trial, walk
from orchestrator.grid.upgrades import adopt_released_replies
from orchestrator.store.segments import Record
from orchestrator.store.steps import Store
from orchestrator.text.suggest import suggest


def _find(grid: Grid, agent: str, task: str, environment: str | None) -> list[Trial]:
    for noun, wanted, names in (
        ("agent", agent, [each.name for each in grid.agents]),
        ("environment", environment, [environment.name for environment in grid.environments]),
    ):
        if wanted is not None and wanted not in names:
            raise BadInput(f'there is no {noun} "{wanted}". {suggest(wanted, names)}')
    cells = [cell for cell in grid.cells if cell.agent.name == agent and environment in (None, cell.environment.name)]
    repeats = range(grid.experiment.repeats)
    found = [
        Trial(cell, each, repeat)
        for cell in cells
        for each in cell.environment.tasks
        if each.id == task
        for repeat in repeats
    ]
    if not found:
        ids = [each.id for cell in cells for each in cell.environment.tasks[:10_000]]
        raise BadInput(f'"{agent}" has no task "{task}". {suggest(task, ids)}')
    return found


def _attempt(store: Store, step: str, record: Record) -> dict[str, Any]:
    result, output = record.result, store.output(record)
    return {
        "step": step,
        "status": result.status,
        "reason": result.reason,
        "text": output.text,
        "data": output.data,
        "files": {name: str(store.blob_path(file.digest)) for name, file in output.files.items()},
        "transcript": record.transcript.read().decode() if record.transcript else "",
        "seconds": result.seconds,
    }


def _as_json(value: object) -> object:
    return {"sha256": value.digest} if isinstance(value, File) else dict(value)  # type: ignore[call-overload]


def describe_trials(
    grid: Grid, agent: str, task: str, environment: str | None, repeat: int | None
) -> list[dict[str, Any]]:
    repeats = grid.experiment.repeats
    if repeat is not None and not 0 <= repeat < repeats:
        raise BadInput(f"there is no repeat {repeat}; they count from 0 to {repeats - 1}")
    store = Store(grid.experiment.store, grid.experiment.name)
    adopt_released_replies(grid, store)
    described = []
    for trial in _find(grid, agent, task, environment):
        if repeat not in (None, trial.repeat):
            continue
        states = walk(trial, store.done)
        row = make_row(trial, states, store)
        try:
            attempts = [
                _attempt(store, state.name, record)
                for state in states
                for record in filter(None, [*store.errors.get(state.key, ()), state.record])
            ]
        except OSError as error:
            raise BadInput(f"store: {error}") from None
        described.append(
            row._asdict()
            | {"metrics": dict(row.metrics), "tags": dict(row.tags), "prompt": trial.task.definition.prompt}
            | {"files": list(trial.task.definition.files), "steps": attempts}
            | {"hidden": json.loads(json.dumps(trial.task.definition.hidden, default=_as_json))}
        )
    return described
