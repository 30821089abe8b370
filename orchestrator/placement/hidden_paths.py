"""Lists the paths to hide from agents' sandboxes, because they hold the truths or other trials' work."""

from pathlib import Path

from orchestrator import keys
from orchestrator.grid.trials import Grid
from orchestrator.plugins import loading
from orchestrator.plugins.imports import BENCHGRID
from orchestrator.tracking.settings import sqlite_path, tracking_uri


def hidden_paths(grid: Grid) -> list[Path]:
    """The paths that agents must not see: the store, MLflow's files, saved replies, and environments' data and code."""
    paths = [path for path in (grid.experiment.store, BENCHGRID / "environments") if isinstance(path, Path)]
    if database := sqlite_path(tracking_uri(grid.experiment.mlflow)):
        paths += [database, database.with_name("artifacts")]
    for agent in grid.agents:
        if agent.is_canned:
            paths += keys.input_paths(agent.definition)
    for environment in grid.environments:
        paths += keys.input_paths(environment.definition)
        paths += [source for step in environment.steps for source in step.sources]
        for module in (type(environment.definition).__module__, *(step.module for step in environment.steps)):
            if plugin := loading.installed.get(module.partition(".")[0]):
                paths += [source.path for source in plugin.modules.values()]
    return paths
