"""What more repeats would do for the smallest difference that a sweep can detect."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orchestrator.analysis.pairs import detectable
from orchestrator.analysis.ranking import Ranking
from orchestrator.analysis.scores import ROUNDING

_BEST_AGENTS = 12


class _Variances(NamedTuple):
    """The two parts of the variance of the per-task difference between two agents."""

    between_tasks: float
    within_task: float
    """The noise of a single repeat. NaN if an agent has no repeated task; `between_tasks` then includes it."""


def _variances(ranking: Ranking) -> Iterator[_Variances]:
    """The variances of each pair among the `_BEST_AGENTS` highest ranked, except pairs whose difference is constant."""
    for pair in itertools.combinations(ranking.ranked[:_BEST_AGENTS], 2):
        sides = [np.ma.masked_invalid(ranking.scores_of(agent)) for agent in pair]
        differences = sides[0].mean(axis=1) - sides[1].mean(axis=1)
        if differences.count() < 2 or (total := float(differences.var(ddof=1))) < ROUNDING:
            continue
        if any(side.count(axis=1).max() < 2 for side in sides):
            yield _Variances(total, np.nan)
            continue
        within = [float(side[side.count(axis=1) > 1].var(axis=1, ddof=1).mean()) for side in sides]
        shares = [float(np.mean(1 / side.count(axis=1)[~np.ma.getmaskarray(differences)])) for side in sides]
        yield _Variances(max(total - float(np.dot(within, shares)), 0), sum(within))


def detectable_with(trials: pa.Table, tasks: Mapping[str, int]) -> Callable[[int], float | None]:
    """A function from a number of repeats to the smallest detectable difference, or to None if that is unknown.

    The difference is the median over the pairs of agents. `tasks` gives each environment's full number of tasks.
    """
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
