"""What a report says of each environment."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.ranking import Ranking
from orchestrator.analysis.results import Results
from orchestrator.api import Environment, Ratio
from orchestrator.experiment import Variant
from orchestrator.reporting import tables


@dataclass(frozen=True)
class Section:
    """The part of a report that is about one environment."""

    name: str
    kind: str
    cells: Sequence[tables.Json]
    """Each agent's figures from the summary, the best agent first."""
    ranking: Ranking
    tables: Sequence[tables.Table]


def _tasks_behind(environment: Environment, trials: pa.Table) -> dict[tuple[str, str], frozenset[str]]:
    """By agent and headline figure, the tasks that count in that figure.

    Only a `Ratio` knows its tasks. Any other figure links to all of the agent's trials.
    """
    found = {}
    for agent in pc.unique(trials["agent"]).to_pylist():
        # The run has already reported a plug-in whose figures fail.
        with contextlib.suppress(Exception):
            figures = environment.headline(trials.filter((pc.field("agent") == agent) & pc.field("score").is_valid()))
            for name, figure in figures.items():
                if isinstance(figure, Ratio):
                    found[agent, name] = frozenset(task for task, (_, whole, _) in figure.sums.items() if whole)
    return found


def sections_of(results: Results, environments: Sequence[Variant[Environment]]) -> Iterator[Section]:
    """A section for each environment that has results. `environments` are those in the experiment file today."""
    current = {entry.name: entry.value for entry in environments}
    for name, described in results.summary["environments"].items():
        if name not in results.rankings:
            continue
        cells = tables.ranked([cell for cell in results.summary["cells"] if cell["environment"] == name])
        trials, ranking = results.table.filter(pc.field("environment") == name), results.rankings[name]
        behind = _tasks_behind(current[name], trials) if name in current else {}
        made = [
            tables.leaderboard(cells),
            *tables.pairs(ranking),
            *tables.repeated(cells),
            *tables.benchmark_tables(cells, described["tables"], behind),
            *tables.stages(cells, trials),
        ]
        yield Section(name, described["kind"], cells, ranking, made)
