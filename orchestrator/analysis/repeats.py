"""What more repeats would do for the smallest difference that a sweep can detect."""

import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from orchestrator.analysis.pairs import detectable
from orchestrator.analysis.ranking import Ranking
from orchestrator.analysis.scores import ROUNDING

_BEST_AGENTS = 12


def _variances(ranking: Ranking) -> Iterator[tuple[float, float]]:
    """For each pair, that of the tasks' true differences, and that which one repeat adds. NaN if none was repeated."""
    for pair in itertools.combinations(ranking.ranked[:_BEST_AGENTS], 2):
        sides = [np.ma.masked_invalid(ranking.scores_of(agent)) for agent in pair]
        differences = sides[0].mean(axis=1) - sides[1].mean(axis=1)
        if differences.count() < 2 or (total := float(differences.var(ddof=1))) < ROUNDING:
            continue
        if any(side.count(axis=1).max() < 2 for side in sides):
            yield total, np.nan
            continue
        within = [float(side[side.count(axis=1) > 1].var(axis=1, ddof=1).mean()) for side in sides]
        shares = [float(np.mean(1 / side.count(axis=1)[~np.ma.getmaskarray(differences)])) for side in sides]
        yield max(total - float(np.dot(within, shares)), 0), sum(within)


def detectable_with(trials: pa.Table, tasks: Mapping[str, int]) -> Callable[[int], float | None]:
    """By repeats, the median over the pairs of agents, once each environment has run all its `tasks`."""
    rows = [
        (*variances, tasks[name])
        for name, ranking in Ranking.by_environment(trials).items()
        for variances in _variances(ranking)
    ]
    between, within, count = np.array(rows).reshape(-1, 3).T

    def at(repeats: int) -> float | None:
        found = detectable(np.sqrt(between + (np.nan_to_num(within) if repeats == 1 else within) / repeats), count)
        return None if np.isnan(found).all() else min(float(np.nanmedian(found)), 1)

    return at
