"""The `benchgrid` command line.

Each command is the function of its name in the module of its name. Only the module of the command that was typed is
imported, so that `benchgrid --help` is quick.
"""

import importlib
import sys
import time

import typer

from orchestrator.cli import memory

STARTED = time.monotonic()
"""When the command began. A deadline counts from here."""
COMMANDS = {
    "init": "Write the starter experiments.",
    "plan": "Say what would run and why, what is reused, and the likely cost and time.",
    "run": "Run, resume or extend a sweep.",
    "retry": "Run chosen failed trials again, and whatever else `run` would.",
    "rescore": "Verify stored replies again where something changed. Never buys a reply.",
    "diff": "Say what changed between two revisions, by default the last two: trials, scores, ranks and conclusions.",
    "compare": "Say whether one agent is better than another, paired by task.",
    "scores": "Split each agent's score by the values of a tag.",
    "report": "Write a self-contained HTML report, log it to MLflow, and write its tables as Markdown and LaTeX.",
    "export": "Write the trial table as Parquet or CSV, or the conversations as ATIF.",
    "view": "Serve a store's results to a browser, on loopback, during a sweep and after it.",
    "trials": "List trials with their answers and truths.",
    "ui": "Serve MLflow's interface on loopback.",
    "tune": "Name the bottleneck, and give the time and cost with other seats, workers, rate limits and repeats.",
    "show": "Show a trial's prompt, reply, conversation, files and verdict.",
    "check": "Check formulas for equivalence. FILE has the columns id, reference and answer.",
    "status": "Show the running sweeps, and who holds and who waits for licence seats.",
    "doctor": "Say what is installed, what is missing, and how to get it.",
    "submit": "Run a sweep as a detached job on a Ray cluster, or under Slurm.",
    "logs": "Show what a job has printed.",
    "stop": "Stop a job as Ctrl-C would. Submitting it again resumes it.",
    "gc": "Merge a store's segments, and remove what no revision uses.",
}
"""By name, each command's line of help."""


def _placeholder() -> None:
    """Stands for a command whose module is not imported, in the list that `--help` prints."""


def _application(typed: str | None) -> typer.Typer:
    """The Typer application, in which only the command that was `typed` is real."""
    application = typer.Typer(
        help="Run agent × task × repeat grids. "
        "Exit status: 0 complete, 1 trials missing, 2 bad input, 130 interrupted.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name, help_line in COMMANDS.items():
        function = getattr(importlib.import_module(f"{__name__}.{name}"), name) if name == typed else _placeholder
        # A formula for `check` may start with a minus sign.
        settings = {"ignore_unknown_options": name == "check"}
        application.command(name, help=help_line, context_settings=settings)(function)
    # Plug-ins' commands load only when no built-in one was typed, so that a broken plug-in cannot stop those.
    if typed not in COMMANDS:
        from importlib.metadata import entry_points

        for point in entry_points(group="benchgrid.commands"):
            application.add_typer(point.load(), name=point.name)
    return application


def main() -> None:
    memory.set_up()
    try:
        _application(next((word for word in sys.argv[1:] if not word.startswith("-")), None))()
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
