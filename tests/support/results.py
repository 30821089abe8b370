"""Results made from rows alone, for the commands that only read them."""

import numpy as np

from orchestrator.analysis.results import Results, revisions_of
from orchestrator.engine.progress import Progress
from orchestrator.experiment import load
from orchestrator.forecast.utilisation import Timeline
from orchestrator.grid.revision_plans import describe_plan, describe_tasks
from orchestrator.grid.rows import TrialRow
from orchestrator.grid.table import TrialTable
from orchestrator.grid.trials import Grid
from orchestrator.placement.lanes import Placement
from orchestrator.store.locks import HeldLock
from orchestrator.store.steps import Store
from orchestrator.sweep.snapshots import Snapshots

_BLANK = TrialRow("", "", "", 0, "scored", 0.0, None, "", (), (), 0, 0, 0, 0.0, 0.0, 1.0, 0.0, 1, None, "")


def store_results(verdict, *, resumed=False):
    """Opens a revision of exp.yaml, whose trials have the columns that `verdict(agent, task, repeat)` gives."""
    experiment = load("exp.yaml")
    grid, store = Grid(experiment), Store(experiment.store, experiment.name)
    rows = TrialTable(grid.size)
    for number, (cell, task, repeat) in enumerate(map(grid.trial, range(grid.size))):
        place = {"environment": cell.environment.name, "task": task.id, "agent": cell.agent.name, "repeat": repeat}
        columns = verdict(cell.agent.name, task.id, repeat)
        rows.put(number, _BLANK._replace(**place, tags=task.tags, **columns))
    revisions = revisions_of(experiment)
    plan = describe_plan(grid, 0) | {"digest": len(revisions.all()) - resumed}
    revision = revisions.open(plan, lambda: describe_tasks(grid))
    progress = Progress(rows, Timeline(Placement(grid, run_agents=True), experiment.limits, 0), quiet=True)
    Snapshots(grid, store, revision, progress, None, HeldLock()).finish("complete")
    return Results.read(experiment)


def store_scores(lab, scores, *, resumed=False, **settings):
    """`scores` has, by agent, a row for each task and a column for each repeat. NaN is an error."""
    tasks, repeats = np.shape(next(iter(scores.values())))
    lab.questions(tasks)
    lab.experiment({agent: {"kind": "nothing"} for agent in scores}, repeats=repeats, **settings)

    def verdict(agent, task, repeat):
        score = float(scores[agent][int(task[1:])][repeat])
        return {"status": "error", "score": None, "stage": "match"} if np.isnan(score) else {"score": score}

    return store_results(verdict, resumed=resumed)
