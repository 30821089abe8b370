"""The `benchgrid` command. Each subcommand imports what it needs only when it runs."""

import json
import re
import sys
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from orchestrator.cli import operating
from orchestrator.cli.arguments import Address, AsJson, Deadline, Experiment, Overrides, Regenerate

STARTED = time.monotonic()

app = typer.Typer(
    help="Run agent × task × repeat grids. Exit status: 0 complete, 1 trials missing, 2 bad input, 130 interrupted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Revision = Annotated[int | None, typer.Option(help="This revision, not the latest.")]


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write the starter experiments."""
    from orchestrator.cli.starters import write_starters

    write_starters(folder)


@app.command()
def plan(experiment: Experiment, overrides: Overrides = None, address: Address = None, as_json: AsJson = False) -> None:
    """Say what would run and why, what is reused, and the likely cost and time."""
    from orchestrator import commands
    from orchestrator.cli import printing

    (_print_json if as_json else printing.plan)(commands.plan(experiment, *overrides or (), address=address))


@app.command()
def run(
    experiment: Experiment,
    overrides: Overrides = None,
    regenerate: Regenerate = False,
    address: Address = None,
    deadline: Deadline = None,
    as_json: AsJson = False,
) -> None:
    """Run, resume or extend a sweep."""
    from orchestrator.cli import running

    summary, status = running.run(
        experiment, overrides or [], address, deadline, regenerate=regenerate, printed=not as_json
    )
    if as_json:
        _print_json(summary)
    raise typer.Exit(status)


@app.command()
def retry(
    experiment: Experiment,
    overrides: Overrides = None,
    agent: Annotated[list[str] | None, typer.Option(help="Only this agent; may be repeated.")] = None,
    environment: Annotated[list[str] | None, typer.Option(help="Only this environment; may be repeated.")] = None,
    task: Annotated[list[str] | None, typer.Option(help="Only this task; may be repeated.")] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Only those whose reason holds this text.")] = "",
    regenerate: Regenerate = False,
    address: Address = None,
    deadline: Deadline = None,
    as_json: AsJson = False,
) -> None:
    """Run chosen failed trials again, and whatever else `run` would."""
    from orchestrator.cli import running
    from orchestrator.sweep.retrying import Retry

    chosen = Retry(agent or (), environment or (), task or (), reason)
    summary, status = running.run(
        experiment, overrides or [], address, deadline, regenerate=regenerate, printed=not as_json, retry=chosen
    )
    if as_json:
        _print_json(summary)
    raise typer.Exit(status)


@app.command()
def rescore(
    arguments: Annotated[list[str], typer.Argument(metavar="EXP... [KEY=VALUE]...")],
    regenerate: Regenerate = False,
    address: Address = None,
    deadline: Deadline = None,
    as_json: AsJson = False,
) -> None:
    """Verify stored replies again where something changed. Never buys a reply."""
    from orchestrator.cli import running

    overrides = [word for word in arguments[1:] if "=" in word and not Path(word).is_file()]
    experiments = [Path(word) for word in arguments if word not in overrides]
    summaries, status = running.rescore(
        experiments, overrides, address, deadline, regenerate=regenerate, printed=not as_json
    )
    if as_json:
        _print_json(summaries)
    raise typer.Exit(status)


@app.command()
def diff(
    experiment: Experiment,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[OLD [NEW]] [KEY=VALUE]...")] = None,
    every: Annotated[bool, typer.Option("--all", help="List every trial that changed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say what changed between two revisions, by default the last two: trials, scores, ranks and conclusions."""
    from orchestrator import commands
    from orchestrator.cli import answering, options

    old, new = options.revisions([word for word in arguments or () if "=" not in word])
    found = commands.diff(experiment, *(word for word in arguments or () if "=" in word), old=old, new=new)
    _print_json(found) if as_json else answering.changes(found, every=every)


@app.command()
def compare(
    experiment: Experiment,
    first: Annotated[str, typer.Argument(metavar="AGENT")],
    second: Annotated[str, typer.Argument(metavar="AGENT")],
    overrides: Overrides = None,
    environment: Annotated[str | None, typer.Option(help="Only this environment.")] = None,
    revision: Revision = None,
    as_json: AsJson = False,
) -> None:
    """Say whether one agent is better than another, paired by task."""
    from orchestrator import commands
    from orchestrator.cli import answering

    found = commands.compare(experiment, first, second, *overrides or (), environment=environment, revision=revision)
    (_print_json if as_json else answering.comparison)(found)


@app.command()
def report(
    experiment: Experiment,
    overrides: Overrides = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Only this .html, .md or .tex file.")] = None,
    revision: Revision = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the files' paths as JSON.")] = False,
) -> None:
    """Write a self-contained HTML report, log it to MLflow, and write its tables as Markdown and LaTeX."""
    from orchestrator import commands
    from orchestrator.text import terminal

    paths = list(map(str, commands.report(experiment, *overrides or (), output=output, revision=revision)))
    _print_json(paths) if as_json else terminal.say("\n".join(paths))


@app.command()
def export(
    experiment: Experiment,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Ends in .parquet or .csv.")],
    overrides: Overrides = None,
    revision: Revision = None,
) -> None:
    """Write the trial table as Parquet or CSV."""
    from orchestrator.experiment import load
    from orchestrator.reporting import saving
    from orchestrator.text import terminal

    terminal.say(f"{file}: {terminal.count(saving.export(load(experiment, overrides or ()), revision, file), 'trial')}")


@app.command()
def ui(
    experiment: Annotated[Path | None, typer.Argument(metavar="[EXP]", help="Use this one's `mlflow.uri`.")] = None,
    overrides: Overrides = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Serve MLflow's interface on loopback."""
    from orchestrator.experiment import Tracking, load
    from orchestrator.viewer.mlflow_ui import serve

    loaded = load(experiment, overrides or ()) if experiment else None
    serve(loaded.mlflow if loaded else Tracking(), loaded.name if loaded else None, port)


@app.command()
def tune(
    experiment: Experiment,
    overrides: Overrides = None,
    deadline: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 8h, 90m or 1h30m.")] = None,
    price: Annotated[
        list[str] | None, typer.Option(metavar="NAME=USD", help="An hour of a licence's seat, or of one of `workers`.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Name the bottleneck, and give the time and cost with other seats, workers, rate limits and repeats."""
    from orchestrator import commands
    from orchestrator.cli import answering, options

    seconds = None if deadline is None else options.seconds(deadline)
    found = commands.tune(experiment, *overrides or (), deadline=seconds, prices=options.prices(price or ()))
    (_print_json if as_json else answering.advice)(found)


@app.command()
def show(
    experiment: Experiment,
    agent: str,
    task: str,
    overrides: Overrides = None,
    environment: Annotated[str | None, typer.Option(help="Only this environment.")] = None,
    repeat: Annotated[int | None, typer.Option(help="Only this repeat, from 0.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a trial's prompt, reply, transcript, files and verdict."""
    from orchestrator import commands
    from orchestrator.cli import printing

    trials = commands.show(experiment, agent, task, *overrides or (), environment=environment, repeat=repeat)
    (_print_json if as_json else printing.stories)(trials)


# A formula may start with a minus sign.
@app.command(context_settings={"ignore_unknown_options": True})
def check(
    arguments: Annotated[list[str], typer.Argument(metavar="FILE | REFERENCE ANSWER")],
    method: Annotated[Literal["auto", "exact", "numeric", "sympy"], typer.Option(help="Use only this one.")] = "auto",
    workers: Annotated[int, typer.Option(min=1, max=256, help="For a file; more than 1 starts Ray.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, as a file's verdicts always are.")] = False,
) -> None:
    """Check formulas for equivalence. FILE has the columns id, reference and answer."""
    from orchestrator.api import BadInput
    from orchestrator.cli import checking

    if unknown := [word for word in arguments if re.match(r"--[a-z]{2}", word)]:
        raise BadInput(f"check: unknown option {unknown[0]}. See `benchgrid check --help`.")
    if len(arguments) > 2:
        raise BadInput("check: expected a file, or a reference and an answer. Put quotes round each formula.")
    if len(arguments) == 1:
        raise typer.Exit(checking.check_file(Path(arguments[0]), method, workers))
    checking.check_pair(arguments[0], arguments[1], method, as_json=as_json)


@app.command()
def status(
    experiment: Annotated[Path | None, typer.Argument(metavar="[EXP]", help="Use this one's ledger.")] = None,
    ledger: Annotated[Path | None, typer.Option(help="The ledger's folder, if not your own on this machine.")] = None,
    dashboard: Annotated[str | None, typer.Option(metavar="URL", help="Show this cluster's jobs instead.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the running sweeps, and who holds and who waits for licence seats."""
    from orchestrator.cli import occupancy

    if dashboard:
        from orchestrator.sweep.submit import jobs

        return (_print_json if as_json else operating.show_jobs)(jobs(dashboard))
    (_print_json if as_json else occupancy.show)(occupancy.read(experiment, ledger))


@app.command()
def doctor(
    experiment: Annotated[Path | None, typer.Argument(metavar="[EXP]")] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Say what is installed, what is missing, and how to get it."""
    from orchestrator.cli import checkup, printing

    findings = [vars(finding) for finding in checkup.examine(experiment, overrides or [])]
    (_print_json if as_json else printing.findings)(findings)
    raise typer.Exit(0 if all(finding["ok"] for finding in findings) else 1)


app.registered_commands += operating.app.registered_commands


def _add_plugin_commands() -> None:
    """Only when no built-in command is named, so that a broken plug-in cannot stop one."""
    if not any(sys.argv[1:2] == [command.name or command.callback.__name__] for command in app.registered_commands):  # type: ignore[union-attr]
        from importlib.metadata import entry_points

        for point in entry_points(group="benchgrid.commands"):
            app.add_typer(point.load(), name=point.name)


def main() -> None:
    try:
        _add_plugin_commands()
        app()
    except Exception as error:
        from orchestrator.api import BadInput
        from orchestrator.store.bucket import StorageError
        from orchestrator.text import terminal
        from orchestrator.text.redaction import Redactor

        if not isinstance(error, BadInput | StorageError):
            raise
        said = f"store: cannot use {error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
        terminal.say(Redactor().text(said), "red", stderr=True)
        sys.exit(2)
