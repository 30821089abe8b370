"""`benchgrid export`: writes the trial table to a file, or the conversations to a folder."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from orchestrator.api import BadInput
from orchestrator.cli.arguments import Experiment, Overrides, Revision
from orchestrator.text.terminal import count, say


def export(
    experiment: Experiment,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Ends in .parquet or .csv; or with --format atif, a folder.")
    ],
    overrides: Overrides = None,
    revision: Revision = None,
    form: Annotated[
        Literal["table", "atif"], typer.Option("--format", help="atif writes one trajectory file for each trial.")
    ] = "table",
) -> None:
    from orchestrator.experiment import load
    from orchestrator.grid.trials import Grid
    from orchestrator.reporting import atif, saving

    if form == "table":
        trials = saving.export(load(experiment, overrides or ()), revision, file)
    elif revision is None:
        trials = atif.export(Grid(load(experiment, overrides or ())), file)
    else:
        raise BadInput("--format atif follows the experiment file as it is now, and so takes no --revision")
    say(f"{file}: {count(trials, 'trial')}")
