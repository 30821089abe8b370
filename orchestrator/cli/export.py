"""`benchgrid export`: writes the trial table to a file."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.arguments import Experiment, Overrides, Revision
from orchestrator.text.terminal import count, say


def export(
    experiment: Experiment,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Ends in .parquet or .csv.")],
    overrides: Overrides = None,
    revision: Revision = None,
) -> None:
    from orchestrator.experiment import load
    from orchestrator.reporting import saving

    trials = saving.export(load(experiment, overrides or ()), revision, file)
    say(f"{file}: {count(trials, 'trial')}")
