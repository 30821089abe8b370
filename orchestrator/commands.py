"""The commands as Python functions.

Each takes an experiment file's path, or a mapping of the same shape, and `key=value` overrides. Each raises
`BadInput` before any work if something is wrong.
"""

from typing import Any

import pyarrow as pa

from orchestrator import story
from orchestrator.experiment import ExperimentSource, load
from orchestrator.grid import Grid
from orchestrator.sweep import make_plan, sweep


def run(experiment: ExperimentSource, *overrides: str, regenerate: bool = False, quiet: bool = False) -> pa.Table:
    """Runs, resumes or extends a sweep, and returns its trials. `regenerate` allows buying changed trials again."""
    return _sweep(experiment, overrides, agents=True, regenerate=regenerate, quiet=quiet)


def rescore(experiment: ExperimentSource, *overrides: str, quiet: bool = False) -> pa.Table:
    """Like `run`, but never calls an agent. A trial without a stored reply stays `pending`."""
    return _sweep(experiment, overrides, agents=False, regenerate=False, quiet=quiet)


def plan(experiment: ExperimentSource, *overrides: str) -> dict[str, Any]:
    """What `run` would do and why, as `benchgrid plan --json` gives it. Writes nothing."""
    return make_plan(load(experiment, overrides)).as_json()


def show(
    experiment: ExperimentSource,
    agent: str,
    task: str,
    *overrides: str,
    environment: str | None = None,
    repeat: int | None = None,
) -> list[dict[str, Any]]:
    """Each matching trial's row, with its prompt and the output and transcript of every attempt at its steps."""
    return story.tell(Grid(load(experiment, overrides)), agent, task, environment, repeat)


def _sweep(
    source: ExperimentSource, overrides: tuple[str, ...], *, agents: bool, regenerate: bool, quiet: bool
) -> pa.Table:
    grid = Grid(load(source, overrides))
    swept = sweep(grid, agents=agents, approve=lambda _: regenerate, announce=lambda _: None, quiet=quiet)
    if swept.summary["state"] == "interrupted":
        raise KeyboardInterrupt
    return swept.table
