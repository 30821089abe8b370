"""`benchgrid rescore`: verifies stored replies again, and says which scores changed."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import memory
from orchestrator.cli.arguments import Address, AsJson, Deadline, Regenerate
from orchestrator.cli.output import print_json
from orchestrator.text.terminal import say


def rescore(
    arguments: Annotated[list[str], typer.Argument(metavar="EXP... [KEY=VALUE]...")],
    regenerate: Regenerate = False,
    address: Address = None,
    deadline: Deadline = None,
    as_json: AsJson = False,
) -> None:
    with memory.heavy_imports():
        from orchestrator.analysis.changes import diff
        from orchestrator.analysis.results import Results
        from orchestrator.cli import sweeping
        from orchestrator.cli.diff import print_changes
        from orchestrator.cli.leaderboard import print_results
        from orchestrator.sweep.lifecycle import SweepResult, run_sweeps

    summaries = []

    def on_result(result: SweepResult) -> None:
        after = Results(result.revision, result.summary, result.table)
        changes = diff(result.before or after, after)
        summaries.append(result.summary | changes)
        if not as_json:
            print_results(result.summary, result.table)
            say()
            print_changes(changes)

    overrides = [word for word in arguments[1:] if "=" in word and not Path(word).is_file()]
    experiments = [Path(word) for word in arguments if word not in overrides]
    options = sweeping.options_for(run_agents=False, regenerate=regenerate, address=address, deadline=deadline)
    results = run_sweeps(experiments, overrides, options, on_result)
    if as_json:
        print_json(summaries)
    raise typer.Exit(max(map(sweeping.exit_status, results)))
