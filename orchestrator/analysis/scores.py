"""An agent's score in an environment, and how sure it is. The task is the unit: repeats are averaged first."""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from scipy.special import stdtrit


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


def score_of(scores: npt.NDArray[np.float64]) -> Score:
    """`scores` has a row for each task and a column for each repeat, with NaN where a trial has no score."""
    missing = np.isnan(scores)
    by_task = np.nanmean(scores[~missing.all(axis=1)], axis=1)
    low, high = interval(by_task) if len(by_task) > 1 else (None, None)
    return Score(
        float(by_task.mean()) if len(by_task) else None,
        low,
        high,
        len(by_task),
        float(1 - missing.mean()),
        float(np.where(missing, 0, scores).mean()),
        float(np.where(missing, 1, scores).mean()),
    )


def interval(by_task: npt.NDArray[np.float64]) -> tuple[float, float]:
    """Wilson's 95% interval, for as many pass-or-fail trials as would have the variance seen.

    Unlike the mean plus or minus a margin, it stays within 0 and 1, and keeps a width when every task agrees.
    """
    tasks, mean = len(by_task), float(by_task.mean())
    # A few successes say little of the variance, so it is drawn toward that of tasks which wholly pass or fail.
    effective = tasks * (tasks * mean * (1 - mean) + 1) / (tasks * float(by_task.var()) + 1)
    pull = float(stdtrit(tasks - 1, 0.975)) ** 2 / effective
    centre = (mean + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return min(max(centre - margin, 0.0), mean), max(min(centre + margin, 1.0), mean)
