"""`benchgrid run`: runs, resumes or extends a sweep."""

from orchestrator.cli import memory
from orchestrator.cli.arguments import Address, AsJson, Deadline, Experiment, Overrides, Regenerate


def run(
    experiment: Experiment,
    overrides: Overrides = None,
    regenerate: Regenerate = False,
    address: Address = None,
    deadline: Deadline = None,
    as_json: AsJson = False,
) -> None:
    with memory.heavy_imports():
        from orchestrator.cli import sweeping

    options = sweeping.options_for(run_agents=True, regenerate=regenerate, address=address, deadline=deadline)
    sweeping.run_and_exit(experiment, overrides or [], options, as_json=as_json)
