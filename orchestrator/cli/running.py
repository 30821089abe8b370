"""`benchgrid run` and `benchgrid rescore`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from orchestrator import terminal
from orchestrator.analysis.changes import changed_trials
from orchestrator.cli import printing
from orchestrator.experiment import load
from orchestrator.grid import Grid
from orchestrator.sweep import Swept, sweep

INTERRUPTED = 130


def _status(swept: Swept) -> int:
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


def run(path: Path, overrides: Sequence[str], *, regenerate: bool, printed: bool) -> tuple[dict[str, Any], int]:
    swept = sweep(
        Grid(load(path, overrides)),
        agents=True,
        approve=lambda question: regenerate or _ask(question),
        announce=lambda plan: printing.opening(plan.as_json()),
        quiet=False,
    )
    if printed:
        printing.results(swept.summary, swept.table)
    return swept.summary, _status(swept)


def rescore(paths: Sequence[Path], overrides: Sequence[str], *, printed: bool) -> tuple[list[dict[str, Any]], int]:
    summaries, status = [], 0
    for grid in [Grid(load(path, overrides)) for path in paths]:
        swept = sweep(
            grid,
            agents=False,
            approve=lambda _: False,
            announce=lambda plan: printing.opening(plan.as_json(), agents=False),
            quiet=False,
        )
        table, summary = swept.before
        changes = changed_trials(table, swept.table) if table else []
        summaries.append(swept.summary | {"changes": changes})
        if printed:
            printing.results(swept.summary, swept.table)
            printing.changes(changes, summary, swept.summary)
        if (status := max(status, _status(swept))) == INTERRUPTED:
            break
    return summaries, status
