"""The commands for jobs on a cluster, and for the store's upkeep."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli.arguments import AsJson, Deadline, Experiment, Overrides, Regenerate

app = typer.Typer()
Dashboard = Annotated[str, typer.Option(metavar="URL", envvar="RAY_API_SERVER_ADDRESS", help="Ray's dashboard.")]


def show_jobs(jobs: Sequence[Mapping[str, Any]]) -> None:
    from orchestrator.text.terminal import say

    for job in jobs:
        say(f"{job['job']} is {job['status']}" + (f": {job['progress']}" if job["progress"] else ""))
    if not jobs:
        say("No job of Benchgrid's is on this cluster.")


@app.command()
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
    """Run a sweep as a detached job on a Ray cluster."""
    from orchestrator.cli import options
    from orchestrator.sweep import submit
    from orchestrator.text.terminal import say

    flags = ["--regenerate"] * regenerate
    flags += [] if deadline is None else ["--deadline", f"{options.seconds(deadline):f}"]
    job = submit.submit(experiment, overrides or [], dashboard, flags, extra or [])
    if as_json:
        return print(json.dumps(job, indent=2))
    show_jobs([job])
    say(f"To follow it: benchgrid logs {job['job']} --follow --dashboard {dashboard}")


@app.command()
def logs(
    job: str, dashboard: Dashboard, follow: Annotated[bool, typer.Option("--follow", help="Until it ends.")] = False
) -> None:
    """Show what a job has printed."""
    from orchestrator.sweep import submit
    from orchestrator.text import terminal

    for text in filter(None, submit.logs(dashboard, job, follow=follow)):
        print(terminal.plain(text), end="", flush=True)


@app.command()
def stop(job: str, dashboard: Dashboard, as_json: AsJson = False) -> None:
    """Stop a job as Ctrl-C would. Submitting it again resumes it."""
    from orchestrator.sweep import submit

    state = submit.stop(dashboard, job)
    print(json.dumps(state, indent=2)) if as_json else show_jobs([state])


@app.command()
def gc(
    experiment: Annotated[Path | None, typer.Argument(metavar="[EXP]", help="Collect this one's store.")] = None,
    overrides: Overrides = None,
    store: Annotated[str | None, typer.Option(help="The store, if not EXP's or ./results.")] = None,
    forget: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Drop this experiment first.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Remove paid work that nothing uses, unasked.")] = False,
    as_json: AsJson = False,
) -> None:
    """Merge a store's segments, and remove what no revision uses."""
    from orchestrator.experiment import load
    from orchestrator.store.bucket import locate
    from orchestrator.store.collecting import Tally, collect
    from orchestrator.store.files import reported
    from orchestrator.text.terminal import count, money, say

    def approve(tally: Tally) -> bool:
        if not yes:
            known = f", {money(tally.paid_usd)} as far as is known" * bool(tally.paid_usd)
            say(f"This removes {count(tally.paid_steps_removed, 'step')} that may have cost money{known}.", stderr=True)
        return yes or (sys.stdin.isatty() and typer.confirm("Remove them?", err=True))

    root = load(experiment, overrides or []).store if experiment and not store else locate(store or "results")
    with reported():
        done = collect(root, forget or [], approve, dry_run=dry_run)
    if as_json:
        return print(json.dumps(done, indent=2))
    say(
        f"{'Would remove' if dry_run else 'Removed'} {count(done['steps_removed'], 'step')} and "
        f"{count(done['files_removed'], 'file')} ({done['bytes_freed'] / 2**20:,.1f} MiB), and "
        f"{'merge' if dry_run else 'merged'} {count(done['segments_merged'], 'segment')}. "
        f"Kept: {count(done['steps_kept'], 'step')} for {', '.join(done['experiments']) or 'no experiment'}."
    )
    if done["segments_damaged"]:
        say(f"Left as found: {count(done['segments_damaged'], 'torn or damaged segment')}.")
