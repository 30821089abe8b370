"""`benchgrid report`: writes a revision's report."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.arguments import Experiment, Overrides, Revision
from orchestrator.cli.output import print_json
from orchestrator.text.terminal import say


def report(
    experiment: Experiment,
    overrides: Overrides = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Only this .html, .md or .tex file.")] = None,
    revision: Revision = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the files' paths as JSON.")] = False,
) -> None:
    from orchestrator import commands

    paths = list(map(str, commands.report(experiment, *overrides or (), output=output, revision=revision)))
    if as_json:
        print_json(paths)
    else:
        say("\n".join(paths))
