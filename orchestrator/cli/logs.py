"""`benchgrid logs`: shows what a submitted job has printed."""

from typing import Annotated

import typer

from orchestrator.cli.arguments import Dashboard
from orchestrator.text.terminal import plain


def logs(
    job: str, dashboard: Dashboard, follow: Annotated[bool, typer.Option("--follow", help="Until it ends.")] = False
) -> None:
    from orchestrator.sweep import submit

    for text in filter(None, submit.logs(dashboard, job, follow=follow)):
        print(plain(text), end="", flush=True)
