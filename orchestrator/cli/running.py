"""`benchgrid run`, `benchgrid retry` and `benchgrid rescore`."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from actors.workers.embedded import embedded_ray
from orchestrator.analysis.changes import diff
from orchestrator.analysis.results import Results
from orchestrator.api import BadInput
from orchestrator.cli import STARTED, answering, options, printing
from orchestrator.engine.deadline import ends_at
from orchestrator.experiment import load
from orchestrator.grid.trials import Grid
from orchestrator.sweep.lifecycle import SweepResult, on_cluster, plan_of, sweep
from orchestrator.sweep.python_gc import PLANNING, rare_collections
from orchestrator.sweep.retrying import Retry
from orchestrator.text import terminal

INTERRUPTED = 130


def _status(swept: SweepResult) -> int:
    state = swept.summary["state"]
    return INTERRUPTED if state == "interrupted" else 0 if state == "complete" and swept.saved else 1


def _ask(question: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    terminal.say(question, "yellow", stderr=True)
    try:
        return typer.confirm("Buy them again?", err=True)
    except typer.Abort:
        return False


def _end(deadline: str | None) -> float | None:
    return ends_at(None if deadline is None else options.seconds(deadline), STARTED)


@rare_collections(PLANNING)
def run(
    path: Path,
    overrides: Sequence[str],
    address: str | None,
    deadline: str | None,
    *,
    regenerate: bool,
    printed: bool,
    retry: Retry | None = None,
) -> tuple[dict[str, Any], int]:
    end, experiment = _end(deadline), load(path, overrides)
    with on_cluster(address) as cluster:
        swept = sweep(
            Grid(experiment, cluster),
            agents=True,
            approve=lambda question: regenerate or _ask(question),
            announce=lambda plan: printing.opening(plan.as_json()),
            quiet=False,
            ends_at=end,
            began=STARTED,
            retry=retry,
        )
    if printed:
        printing.results(swept.summary, swept.table)
    return swept.summary, _status(swept)


@rare_collections(PLANNING)
def rescore(
    paths: Sequence[Path],
    overrides: Sequence[str],
    address: str | None,
    deadline: str | None,
    *,
    regenerate: bool,
    printed: bool,
) -> tuple[list[dict[str, Any]], int]:
    end, experiments = _end(deadline), [load(path, overrides) for path in paths]
    summaries, status = [], 0
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(on_cluster(address))
        grids = [Grid(experiment, cluster) for experiment in experiments]
        if len(grids) > 1 and _check_all(grids) > 1:
            stack.enter_context(embedded_ray())
        for grid in grids:
            swept = sweep(
                grid,
                agents=False,
                approve=lambda question: regenerate or _ask(question),
                announce=lambda plan: printing.opening(plan.as_json(), agents=False),
                quiet=False,
                ends_at=end,
            )
            after = Results(swept.revision, swept.summary, swept.table)
            changes = diff(swept.before or after, after)
            summaries.append(swept.summary | changes)
            if printed:
                printing.results(swept.summary, swept.table)
                terminal.say()
                answering.changes(changes)
            if (status := max(status, _status(swept))) == INTERRUPTED:
                break
    return summaries, status


def _check_all(grids: Sequence[Grid]) -> int:
    """Bad input in any stops them all. Gives the number that have work, and so would each start a Ray."""
    working = 0
    for plan in (plan_of(grid, agents=False) for grid in grids):
        if problems := plan.problems(agents=False):
            raise BadInput("\n".join(problems))
        working += plan.has_work(agents=False)
    return working
