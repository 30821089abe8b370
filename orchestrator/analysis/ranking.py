"""Ranks the agents of one environment and tests their differences, from a trial table alone."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.pairs import LEVEL, Paired, holm, paired, paired_at_any_time
from orchestrator.analysis.scores import ROUNDING, Array, Score, score_of, task_means
from orchestrator.store.record_tables import Mask


def _dictionary_encoded(column: pa.ChunkedArray) -> tuple[pa.Array, Any]:
    """A column's distinct values in order of appearance, and each row's index among them."""
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def trials_by_environment(table: pa.Table, *further_columns: str) -> Iterator[tuple[str, pa.Table]]:
    """Each environment's name and trials, with only the columns that a `Ranking` needs."""
    slim = table.select(["environment", "agent", "task", "repeat", "score", *further_columns])
    names = pc.unique(slim["environment"]).to_pylist()
    for name in names:
        yield name, slim.filter(pc.field("environment") == name) if len(names) > 1 else slim


class Ranking:
    """The scores of one environment's agents, with their ranks, their tiers and the test of each pair."""

    may_stop = False
    """Whether the scores decided how many tasks each agent had, so that the usual intervals would not hold."""

    def __init__(self, trials: pa.Table) -> None:
        agent_names, agents = _dictionary_encoded(trials["agent"])
        self.agents: list[str] = agent_names.to_pylist()
        repeats = trials["repeat"].to_numpy()
        if len(self.agents) == 1 and not repeats.any():
            # Each row is another task, and finding that out for a million of them would take a hundred megabytes.
            self._task_names, tasks = trials["task"], np.arange(len(trials))
        else:
            self._task_names, tasks = _dictionary_encoded(trials["task"])
        self.scores: Array = np.full((len(self.agents), len(self._task_names), repeats.max() + 1), np.nan)
        """The scores by agent, task and repeat, with NaN where a trial has none."""
        self.scores[agents, tasks, repeats] = trials["score"].to_numpy()
        self.by_task = task_means(self.scores)
        """The mean over repeats, by agent and task."""
        self._means = task_means(self.by_task)
        self._indices = {agent: index for index, agent in enumerate(self.agents)}
        scored = np.flatnonzero(~np.isnan(self._means))
        self._order: list[int] = sorted(scored.tolist(), key=lambda agent: -round(float(self._means[agent]), 9))
        self.ranked = [self.agents[agent] for agent in self._order]
        """The agents that have a score, the best first."""

    @functools.cached_property
    def tasks(self) -> list[str]:
        return list(self._task_names.to_pylist())

    @classmethod
    def by_environment(cls, table: pa.Table) -> dict[str, "Ranking"]:
        return {name: cls(trials) for name, trials in trials_by_environment(table)}

    def scores_of(self, agent: str) -> Array:
        """An agent's scores, with a row for each task and a column for each repeat."""
        return np.asarray(self.scores[self._indices[agent]])

    def spared(self, agent: str) -> Mask:
        """For each task, whether `stop` spared the agent all its repeats."""
        return np.zeros(self.scores.shape[1], np.bool_)

    def score(self, agent: str) -> Score:
        return score_of(self.scores_of(agent))

    def stop_of(self, agent: str) -> dict[str, Any]:
        """The summary's entries that say after how many tasks `stop` ended an agent's trials, and why."""
        return {"stopped_after": None, "stopped_because": None}

    @functools.cached_property
    def _paired_tests(self) -> list[Paired]:
        """For each agent, its tests against all the agents that follow it in `agents`."""
        return [paired(means - self.by_task[index + 1 :]) for index, means in enumerate(self.by_task)]

    @functools.cached_property
    def _p_holm(self) -> Array:
        """A symmetric matrix of each pair's p-value after Holm's correction."""
        upper, square = np.triu_indices(len(self.agents), 1), np.full([len(self.agents)] * 2, np.nan)
        square[upper] = square[upper[::-1]] = holm(np.concatenate([row.p_value for row in self._paired_tests]))
        return square

    def compare(self, first: str, second: str) -> dict[str, Any]:
        """Tests the first agent's score minus the second's. `p_holm` allows for having tested every pair of agents."""
        p_holm = float(self._p_holm[self._indices[first], self._indices[second]])
        return {
            **compare_scores(self.scores_of(first), self.scores_of(second)),
            "p_holm": None if np.isnan(p_holm) else p_holm,
        }

    def conclusions(self) -> Iterator[tuple[str, str]]:
        """The names (better, worse) of each pair of agents whose difference is significant after Holm's correction."""
        for one, other in np.argwhere(np.triu(self._p_holm < LEVEL)).tolist():
            ahead = self._paired_tests[one].difference[other - one - 1] > 0
            yield (self.agents[one], self.agents[other]) if ahead else (self.agents[other], self.agents[one])

    def rank(self, agent: str) -> int | None:
        """An agent's rank from 1, which equal scores share. None if the agent has no score."""
        mean = self._means[self._indices[agent]]
        return None if np.isnan(mean) else 1 + int(np.sum(self._means > mean + ROUNDING))

    @functools.cached_property
    def tiers(self) -> dict[str, int]:
        """By agent, the number of its tier, from 1.

        Going down the ranks, a new tier opens at the first agent that can be told from one in the current tier.
        """
        tiers: list[list[int]] = []
        for agent in self._order:
            if not tiers or (self._p_holm[agent, tiers[-1]] < LEVEL).any():
                tiers.append([])
            tiers[-1].append(agent)
        return {self.agents[agent]: number for number, tier in enumerate(tiers, 1) for agent in tier}

    @functools.cached_property
    def detectable_difference(self) -> float | None:
        """The smallest difference that the test is likely to detect, as the median over the pairs of agents.

        None if no pair has two shared tasks on which its difference varies.
        """
        found = np.concatenate([row.detectable_difference for row in self._paired_tests])
        return None if np.isnan(found).all() else float(np.nanmedian(found))


def compare_scores(first: Array, second: Array, *, may_stop: bool = False) -> dict[str, Any]:
    """The paired test of two agents' scores, with the bounds that their unscored trials leave on the difference.

    Both arrays have a row for each task and a column for each repeat.
    """
    means = task_means(first), task_means(second)
    differences = means[0] - means[1]
    shared = ~np.isnan(differences)
    scores = [float(each[shared].mean()) if shared.any() else None for each in means]
    test = paired(differences[None]).figures(0)
    if may_stop and test["difference"] is not None:
        test |= paired_at_any_time(test["difference"], differences[shared], differences[shared], in_order=False)
    return {
        **test,
        "first_score": scores[0],
        "second_score": scores[1],
        "tasks_left_out": int(np.sum(~shared)),
        "trials_missing": int(np.isnan(first).sum() + np.isnan(second).sum()),
        "difference_at_worst": float(np.mean(np.nan_to_num(first, nan=0) - np.nan_to_num(second, nan=1))),
        "difference_at_best": float(np.mean(np.nan_to_num(first, nan=1) - np.nan_to_num(second, nan=0))),
    }
