"""`benchgrid stop`: stops a submitted job."""

from orchestrator.cli.arguments import AsJson, Dashboard
from orchestrator.cli.output import print_json
from orchestrator.cli.submit import print_jobs


def stop(job: str, dashboard: Dashboard, as_json: AsJson = False) -> None:
    from orchestrator.sweep import submit

    state = submit.stop(dashboard, job)
    if as_json:
        print_json(state)
    else:
        print_jobs([state])
