"""How the agents of one environment stand against each other, worked out from a trial table alone."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.pairs import LEVEL, Paired, holm, paired
from orchestrator.analysis.scores import ROUNDING, Array, task_means


def coded(column: pa.ChunkedArray) -> tuple[list[str], Any]:
    """Its distinct values in the order met, and each row's place among them."""
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


class Ranking:
    def __init__(self, trials: pa.Table) -> None:
        self.agents, agents = coded(trials["agent"])
        self.tasks, tasks = coded(trials["task"])
        repeats = trials["repeat"].to_numpy()
        self.scores: Array = np.full((len(self.agents), len(self.tasks), repeats.max() + 1), np.nan)
        """By agent, task and repeat."""
        self.scores[agents, tasks, repeats] = trials["score"].to_numpy()
        self.by_task = task_means(self.scores)
        self._means = task_means(self.by_task)
        self._places = {agent: place for place, agent in enumerate(self.agents)}
        scored = np.flatnonzero(~np.isnan(self._means))
        self._order: list[int] = sorted(scored.tolist(), key=lambda agent: -round(float(self._means[agent]), 9))
        self.ranked = [self.agents[agent] for agent in self._order]
        """The agents that have a score, the best first."""

    @classmethod
    def by_environment(cls, table: pa.Table) -> dict[str, "Ranking"]:
        slim = table.select(["environment", "agent", "task", "repeat", "score"])
        names = pc.unique(slim["environment"]).to_pylist()
        return {name: cls(slim.filter(pc.field("environment") == name)) for name in names}

    def scores_of(self, agent: str) -> Array:
        return np.asarray(self.scores[self._places[agent]])

    @functools.cached_property
    def _against(self) -> list[Paired]:
        """For each agent, against all the later ones."""
        return [paired(means - self.by_task[place + 1 :]) for place, means in enumerate(self.by_task)]

    @functools.cached_property
    def _p_holm(self) -> Array:
        upper, square = np.triu_indices(len(self.agents), 1), np.full([len(self.agents)] * 2, np.nan)
        square[upper] = square[upper[::-1]] = holm(np.concatenate([row.p_value for row in self._against]))
        return square

    def compare(self, first: str, second: str) -> dict[str, Any]:
        """First minus second. `p_holm` allows for having tested every pair of this environment's agents."""
        p_holm = float(self._p_holm[self._places[first], self._places[second]])
        return {
            **compare_scores(self.scores_of(first), self.scores_of(second)),
            "p_holm": None if np.isnan(p_holm) else p_holm,
        }

    def conclusions(self) -> Iterator[tuple[str, str]]:
        """The better and the worse of each pair that can be told apart."""
        for one, other in np.argwhere(np.triu(self._p_holm < LEVEL)).tolist():
            ahead = self._against[one].difference[other - one - 1] > 0
            yield (self.agents[one], self.agents[other]) if ahead else (self.agents[other], self.agents[one])

    def rank(self, agent: str) -> int | None:
        mean = self._means[self._places[agent]]
        return None if np.isnan(mean) else 1 + int(np.sum(self._means > mean + ROUNDING))

    @functools.cached_property
    def tiers(self) -> dict[str, int]:
        """Going down the ranks, a new tier opens at the first agent that can be told from one in the current tier."""
        tiers: list[list[int]] = []
        for agent in self._order:
            if not tiers or (self._p_holm[agent, tiers[-1]] < LEVEL).any():
                tiers.append([])
            tiers[-1].append(agent)
        return {self.agents[agent]: number for number, tier in enumerate(tiers, 1) for agent in tier}

    @functools.cached_property
    def detectable_difference(self) -> float | None:
        """The median over the pairs."""
        found = np.concatenate([row.detectable_difference for row in self._against])
        return None if np.isnan(found).all() else float(np.nanmedian(found))


def compare_scores(first: Array, second: Array) -> dict[str, Any]:
    """Both have a row for each task and a column for each repeat."""
    means = task_means(first), task_means(second)
    differences = means[0] - means[1]
    shared = ~np.isnan(differences)
    scores = [float(each[shared].mean()) if shared.any() else None for each in means]
    return {
        **paired(differences[None]).figures(0),
        "first_score": scores[0],
        "second_score": scores[1],
        "tasks_left_out": int(np.sum(~shared)),
        "trials_missing": int(np.isnan(first).sum() + np.isnan(second).sum()),
        "difference_at_worst": float(np.mean(np.nan_to_num(first, nan=0) - np.nan_to_num(second, nan=1))),
        "difference_at_best": float(np.mean(np.nan_to_num(first, nan=1) - np.nan_to_num(second, nan=0))),
    }
