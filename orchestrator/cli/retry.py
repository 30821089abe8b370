"""`benchgrid retry`: runs chosen failed trials again."""

from typing import Annotated

import typer

from orchestrator.cli import memory
from orchestrator.cli.arguments import Address, AsJson, Deadline, Experiment, Overrides, Regenerate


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
    with memory.heavy_imports():
        from orchestrator.cli import sweeping
        from orchestrator.sweep.retrying import Retry

    chosen = Retry(agent or (), environment or (), task or (), reason)
    options = sweeping.options_for(
        run_agents=True, regenerate=regenerate, address=address, deadline=deadline, retry=chosen
    )
    sweeping.run_and_exit(experiment, overrides or [], options, as_json=as_json)
