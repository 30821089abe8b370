"""An agent's score in an environment, and how sure it is. The task is the unit: repeats are averaged first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy.special import binom, stdtrit

from orchestrator.api import Ratio

Array = npt.NDArray[np.float64]
ROUNDING = 1e-9
"""Scores that differ by less are equal."""
_RESAMPLES = 2000
_USUAL_K = (1, 2, 3, 4, 5, 8, 10, 16, 20, 32, 50, 64, 100)


@dataclass(frozen=True)
class Score:
    score: float | None
    ci_low: float | None
    ci_high: float | None
    tasks: int
    """Tasks with at least one score."""
    coverage: float
    score_if_missing_are_0: float
    score_if_missing_are_1: float


class Estimate(NamedTuple):
    value: float
    ci_low: float | None
    ci_high: float | None


def task_means(scores: Array) -> Array:
    """`scores` has a row for each task and a column for each repeat, with NaN where a trial has no score."""
    with np.errstate(invalid="ignore"):
        means: Array = np.nansum(scores, axis=-1) / np.sum(~np.isnan(scores), axis=-1)
    return means


def score_of(scores: Array) -> Score:
    missing = np.isnan(scores)
    by_task = task_means(scores[~missing.all(axis=1)])
    score, low, high = mean_of(by_task) if len(by_task) else (None, None, None)
    bounds = (float(np.where(missing, guess, scores).mean()) for guess in (0, 1))
    return Score(score, low, high, len(by_task), float(1 - missing.mean()), *bounds)


def mean_of(by_task: Array) -> Estimate:
    mean = float(by_task.mean())
    return _wilson(mean, by_task - mean, float(by_task.var()) / len(by_task))


def _wilson(value: float, deviations: Array, variance: float) -> Estimate:
    """Wilson's 95% interval, for as many pass-or-fail trials as would give `value` that variance.

    Unlike a margin either side, it stays within 0 and 1, and keeps a width when every task agrees.
    """
    tasks = len(deviations)
    if tasks < 2 or not 0 <= value <= 1:
        return Estimate(value, None, None)
    # Where the spread comes from only a few tasks it says little, so a task that wholly passes or fails is added.
    squares = deviations**2
    telling = float(squares.sum() ** 2 / (squares**2).sum()) if squares.max() > ROUNDING**2 else 0
    doubt = math.exp(-min(telling / 3, 100))
    effective = tasks * (tasks * value * (1 - value) + doubt) / (tasks**2 * variance + doubt)
    pull = float(stdtrit(tasks - 1, 0.975)) ** 2 / effective
    centre = (value + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return Estimate(value, min(max(centre - margin, 0.0), value), max(min(centre + margin, 1.0), value))


def ratio_of(ratio: Ratio) -> Estimate | None:
    """None if there is nothing to divide by."""
    sums = np.array([ratio.sums[task] for task in sorted(ratio.sums)]).reshape(-1, 3)
    sums = sums[sums[:, 1] != 0]
    if not len(sums) or not np.isfinite(sums).all():
        return None
    parts, wholes = sums[:, 0] / sums[:, 2], sums[:, 1] / sums[:, 2]
    if (wholes == wholes[0]).all():
        return mean_of(parts / wholes)
    from scipy.stats import bootstrap

    def pooled(parts: Array, wholes: Array, axis: int = -1) -> Array:
        return np.asarray(parts.sum(axis) / wholes.sum(axis))

    batch = max(1, 2_000_000 // len(parts))
    resampled = bootstrap(
        (parts, wholes), pooled, paired=True, n_resamples=_RESAMPLES, batch=batch, method="percentile", rng=0
    )
    value = float(ratio)
    return _wilson(value, (parts - value * wholes) / wholes.mean(), float(resampled.standard_error) ** 2)


def pass_rates(scores: Array) -> Iterator[tuple[str, Estimate]]:
    """The chance that one of k repeats, and that all of k, get a full score. Tasks with fewer than k are left out."""
    repeats = scores.shape[1]
    tried, passed = np.sum(~np.isnan(scores), axis=1), np.sum(scores >= 1 - ROUNDING, axis=1)
    for name in ("pass_at", "all_of") if repeats > 1 else ():
        for k in sorted({min(k, repeats) for k in _USUAL_K}):
            if (enough := tried >= k).any() and (k > 1 or name == "pass_at"):
                hits = passed if name == "all_of" else tried - passed
                chance = binom(hits[enough], k) / binom(tried[enough], k)
                yield f"{name}_{k}", mean_of(chance if name == "all_of" else 1 - chance)
