"""What `run`, `retry` and `rescore` share: the options for a sweep at a terminal, and its exit status."""

import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from orchestrator.cli import STARTED
from orchestrator.cli.arguments import seconds
from orchestrator.cli.leaderboard import print_results
from orchestrator.cli.output import print_json
from orchestrator.cli.plan import print_opening
from orchestrator.sweep.lifecycle import SweepOptions, SweepResult, run_sweeps
from orchestrator.sweep.retrying import Retry
from orchestrator.text.terminal import say

_INTERRUPTED = 130


def options_for(
    *, run_agents: bool, regenerate: bool, address: str | None, deadline: str | None, retry: Retry | None = None
) -> SweepOptions:
    return SweepOptions(
        run_agents=run_agents,
        approve=lambda question: regenerate or _ask(question),
        announce=lambda plan: print_opening(plan.as_json(), run_agents=run_agents),
        started=STARTED,
        address=address,
        deadline_seconds=None if deadline is None else seconds(deadline),
        retry=retry,
    )


def _ask(question: str) -> bool:
    """Prints `question`, and gives whether the user agrees to buy steps again. False when there is no terminal."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    say(question, "yellow", stderr=True)
    try:
        return typer.confirm("Buy them again?", err=True)
    except typer.Abort:
        return False


def exit_status(result: SweepResult) -> int:
    """0 if the sweep is complete and its results were saved, 130 if it was interrupted, and otherwise 1."""
    if result.was_interrupted:
        return _INTERRUPTED
    return 0 if result.summary["state"] == "complete" and result.saved else 1


def run_and_exit(experiment: Path, overrides: Sequence[str], options: SweepOptions, *, as_json: bool) -> None:
    (result,) = run_sweeps([experiment], overrides, options)
    if as_json:
        print_json(result.summary)
    else:
        print_results(result.summary, result.table)
    raise typer.Exit(exit_status(result))
