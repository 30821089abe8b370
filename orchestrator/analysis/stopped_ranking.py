"""The ranking of an environment under `stop`, with intervals and tests that hold wherever the sweep ended."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.pairs import LEVEL, paired_at_any_time
from orchestrator.analysis.ranking import Ranking, compare_scores, trials_by_environment
from orchestrator.analysis.scores import ROUNDING, Array, Score, interval_at_any_time, score_of
from orchestrator.grid.early_stop import ENDED
from orchestrator.grid.tasks import ranks_of
from orchestrator.scheduler.settling import Settled, Settling, through_others
from orchestrator.store.record_tables import Mask, as_mask
from orchestrator.text.terminal import percent


def rankings_of(table: pa.Table, environments: Mapping[str, Mapping[str, Any]]) -> dict[str, Ranking]:
    """By environment, the ranking of its agents. `environments` is the summary's entry of that name."""
    rankings = {}
    for name, trials in trials_by_environment(table, "status"):
        rule = environments.get(name, {}).get("stop")
        rankings[name] = StoppedRanking(trials, rule) if rule else Ranking(trials)
    return rankings


class StoppedRanking(Ranking):
    """Works the decision out again from an environment's trials, which are in the grid's order, and its `stop_rule`."""

    may_stop = True

    def __init__(self, trials: pa.Table, rule: Mapping[str, Any]) -> None:
        super().__init__(trials)
        self._rule, shape = rule, self.scores.shape
        self._spared = as_mask(pc.equal(trials["status"], "not_needed")).reshape(shape)
        ranks = np.array(ranks_of(rule["seed"], self.tasks), np.uint64)
        places = np.argsort(np.argsort(ranks, kind="stable"))
        competes = [agent in rule["rivals"] for agent in self.agents]
        self._settling = Settling(rule["goal"], rule["margin"], competes, *shape[1:])
        agent, task, repeat = ended = np.nonzero(as_mask(pc.is_in(trials["status"], ENDED)).reshape(shape))
        self._settling.record(agent, places[task], repeat, self.scores[ended])
        self._settled = self._settling.settled()
        self._order = list(self._in_proven_order())
        self.ranked = [self.agents[agent] for agent in self._order]

    @functools.cached_property
    def _p_better(self) -> Array:
        """For each ordered pair, the p-value of "the first is better", allowing for all pairs."""
        agents = len(self.agents)
        return through_others(np.minimum(agents * (agents - 1) * np.exp(-self._settling.better.peak), 1))

    @functools.cached_property
    def _p_holm(self) -> Array:
        return np.minimum(self._p_better, self._p_better.T)

    def _in_proven_order(self) -> Iterator[int]:
        """The agents by score, but none before one that beat it. A lucky start can outscore a longer record."""
        left = list(self._order)
        while left:
            unbeaten = (agent for agent in left if not (self._p_better[left, agent] < LEVEL).any())
            left.remove(chosen := next(unbeaten, left[0]))
            yield chosen

    def rank(self, agent: str) -> int | None:
        if (index := self._indices[agent]) not in self._order:
            return None
        is_level = (np.abs(self._means - self._means[index]) <= ROUNDING) & (self._p_holm[index] >= LEVEL)
        place = self._order.index(index)
        while place and is_level[self._order[place - 1]]:
            place -= 1
        return place + 1

    def conclusions(self) -> Iterator[tuple[str, str]]:
        return ((self.agents[one], self.agents[other]) for one, other in np.argwhere(self._p_better < LEVEL).tolist())

    @functools.cached_property
    def detectable_difference(self) -> None:
        """None, since the figure is for a fixed number of tasks."""

    def spared(self, agent: str) -> Mask:
        return np.asarray(self._spared[self._indices[agent]].all(axis=1))

    def score(self, agent: str) -> Score:
        """The mean over all the tasks that the agent ran. Spared trials do not count as missing."""
        index, settling = self._indices[agent], self._settling
        score, needed = score_of(self.scores[index]), self.scores[index][~self._spared[index]]
        if score.score is None:
            return score
        finished = np.s_[index, : settling.finished[index]]
        low, high = interval_at_any_time(settling.least[finished], settling.most[finished], in_order=True)
        return dataclasses.replace(
            score,
            ci_low=min(low, score.score),
            ci_high=max(high, score.score),
            coverage=float(1 - np.isnan(needed).mean()),
            score_if_missing_are_0=float(np.nan_to_num(needed, nan=0).mean()),
            score_if_missing_are_1=float(np.nan_to_num(needed, nan=1).mean()),
        )

    def compare(self, first: str, second: str) -> dict[str, Any]:
        one, other, settling = self._indices[first], self._indices[second], self._settling
        needed = ~(self.spared(first) | self.spared(second))
        if not needed.any():
            needed = ~needed
        found = compare_scores(self.scores[one, needed], self.scores[other, needed])
        if found["tasks"]:
            shared = min(settling.finished[one], settling.finished[other])
            least, most = settling.least[:, :shared], settling.most[:, :shared]
            bounds = least[one] - most[other], most[one] - least[other]
            found |= paired_at_any_time(found["difference"], *bounds, in_order=True)
        return found | {"p_holm": float(self._p_holm[one, other]), "tasks_not_needed": int(np.sum(~needed))}

    def stop_of(self, agent: str) -> dict[str, Any]:
        settled = self._settled.get(index := self._indices[agent])
        if not (settled and self._spared[index].any()):
            return super().stop_of(agent)
        return {"stopped_after": settled.tasks, "stopped_because": self._reason(index, settled)}

    def _reason(self, agent: int, settled: Settled) -> str:
        margin = self._rule["margin"] and f"{percent(self._rule['margin'])} points"
        if settled.beaten_by is not None:
            return f"{self.agents[settled.beaten_by]} is better"
        if settled.winner is None:
            return f"its place is settled, to within {margin}" if margin else "its place is settled"
        winner = "it" if settled.winner == agent else self.agents[settled.winner]
        return f"{winner} is the best, or within {margin} of the best" if margin else "it is the best"
