"""Everything that is known of one task's trials by one agent."""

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
        ("agent", agent, [each.name for each in grid.contestants]),
        ("environment", environment, [suite.name for suite in grid.suites]),
    ):
        if wanted is not None and wanted not in names:
            raise BadInput(f'there is no {noun} "{wanted}". {suggest(wanted, names)}')
    cells = [cell for cell in grid.cells if cell.contestant.name == agent and environment in (None, cell.suite.name)]
    found = [
        Trial(cell, item, repeat)
        for cell in cells
        for item in cell.suite.items
        if item.task.id == task
        for repeat in range(grid.experiment.repeats)
    ]
    if not found:
        ids = [item.task.id for cell in cells for item in cell.suite.items[:10_000]]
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


def _described(value: object) -> object:
    return {"sha256": value.digest} if isinstance(value, File) else dict(value)  # type: ignore[call-overload]


def tell(grid: Grid, agent: str, task: str, environment: str | None, repeat: int | None) -> list[dict[str, Any]]:
    repeats = grid.experiment.repeats
    if repeat is not None and not 0 <= repeat < repeats:
        raise BadInput(f"there is no repeat {repeat}; they count from 0 to {repeats - 1}")
    store = Store(grid.experiment.store, grid.experiment.name)
    adopt_released_replies(grid, store)
    stories = []
    for trial in _find(grid, agent, task, environment):
        if repeat not in (None, trial.repeat):
            continue
        stops = walk(trial, store.done)
        row = make_row(trial, stops, store)
        try:
            attempts = [
                _attempt(store, stop.name, record)
                for stop in stops
                for record in filter(None, [*store.errors.get(stop.key, ()), stop.record])
            ]
        except OSError as error:
            raise BadInput(f"store: {error}") from None
        stories.append(
            row._asdict()
            | {"metrics": dict(row.metrics), "tags": dict(row.tags), "prompt": trial.item.task.prompt}
            | {"files": list(trial.item.task.files), "steps": attempts}
            | {"hidden": json.loads(json.dumps(trial.item.task.hidden, default=_described))}
        )
    return stories
