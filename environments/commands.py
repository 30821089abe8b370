"""The environments' subcommands. `benchgrid --help` imports this, so each imports what it needs only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

circuits = typer.Typer(help="Generate CircuitSense questions, or audit their truths.", no_args_is_help=True)
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@circuits.command()
def generate(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    count: Annotated[int, typer.Option(min=1, max=20_000, metavar="N", help="Questions, of all kinds together.")],
    seed: Annotated[int, typer.Option(metavar="S", help="The same seed gives the same set.")] = 0,
    level: Annotated[
        list[str] | None, typer.Option(metavar="L", help="0, 1, 2, 4 or 5; repeat it or use commas. Default: all.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(metavar="K", help="symbolic, choice or perception, likewise. Default: all, as 3 to 1 to 1."),
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, max=256, help="Default: one for each core.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write new, verified questions in the published layout."""
    from environments.circuits import commands

    raise typer.Exit(commands.generate(out, count, seed, level or [], kind or [], workers, as_json=as_json))


@circuits.command()
def audit(path: Annotated[Path, typer.Argument(metavar="PATH")], as_json: AsJson = False) -> None:
    """Derive each truth again from its netlist. Exit status 1 if any disagrees."""
    from environments.circuits import commands

    raise typer.Exit(commands.audit(path, as_json=as_json))
