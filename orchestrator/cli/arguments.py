"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Experiment = Annotated[Path, typer.Argument(metavar="EXP", help="The experiment file.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings to override.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with scores from 0 to 1.")]
Regenerate = Annotated[bool, typer.Option("--regenerate", help="Buy paid steps again, unasked.")]
Address = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A Ray cluster's head, or auto.")]
Deadline = Annotated[str | None, typer.Option(metavar="TIME", help="Start only what can end within it, such as 8h.")]
