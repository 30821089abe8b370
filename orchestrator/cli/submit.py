"""`benchgrid submit`: runs a sweep as a detached job on a Ray cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli.arguments import AsJson, Dashboard, Deadline, Experiment, Overrides, Regenerate, seconds
from orchestrator.cli.output import print_json
from orchestrator.text.terminal import say


def submit(
    experiment: Experiment,
    dashboard: Dashboard,
    overrides: Overrides = None,
    regenerate: Regenerate = False,
    deadline: Deadline = None,
    extra: Annotated[
        list[Path] | None, typer.Option("--with", exists=True, help="Send this file or folder too.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    from orchestrator.sweep.submit import submit as submit_job

    flags = ["--regenerate"] if regenerate else []
    flags += [] if deadline is None else ["--deadline", f"{seconds(deadline):f}"]
    job = submit_job(experiment, overrides or [], dashboard, flags, extra or [])
    if as_json:
        print_json(job)
    else:
        print_jobs([job])
        say(f"To follow it: benchgrid logs {job['job']} --follow --dashboard {dashboard}")


def print_jobs(jobs: Sequence[Mapping[str, Any]]) -> None:
    for job in jobs:
        say(f"{job['job']} is {job['status']}" + (f": {job['progress']}" if job["progress"] else ""))
    if not jobs:
        say("No job of Benchgrid's is on this cluster.")
