"""The paths that would give an agent the truths, or other trials' work."""

from pathlib import Path

from orchestrator import keys
from orchestrator.agents.canned import Canned
from orchestrator.grid.trials import Grid
from orchestrator.plugins import loading
from orchestrator.plugins.imports import BENCHGRID
from orchestrator.tracking import sqlite_path, tracking_uri


def secluded(grid: Grid) -> list[Path]:
    paths = [path for path in (grid.experiment.store, BENCHGRID / "environments") if isinstance(path, Path)]
    if database := sqlite_path(tracking_uri(grid.experiment.mlflow)):
        paths += [database, database.with_name("artifacts")]

    def note(path: Path) -> str:
        paths.append(path)
        return ""

    for contestant in grid.contestants:
        if isinstance(contestant.entry.value, Canned):
            keys.settings_of(contestant.entry.value, set(), note)
    for suite in grid.suites:
        keys.settings_of(suite.entry.value, set(), note)
        paths += [source for node in suite.nodes for source in node.sources]
        if plugin := loading.installed.get(type(suite.entry.value).__module__.partition(".")[0]):
            paths += [source.path for source in plugin.modules.values()]
    return paths
