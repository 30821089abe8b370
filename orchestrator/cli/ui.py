"""`benchgrid ui`: serves MLflow's interface."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.arguments import Overrides


def ui(
    experiment: Annotated[Path | None, typer.Argument(metavar="[EXP]", help="Use this one's `mlflow.uri`.")] = None,
    overrides: Overrides = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    from orchestrator.experiment import Tracking, load
    from orchestrator.viewer.mlflow_ui import serve

    loaded = load(experiment, overrides or ()) if experiment else None
    serve(loaded.mlflow if loaded else Tracking(), loaded.name if loaded else None, port)
