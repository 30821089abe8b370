import numpy as np
import pytest

from orchestrator.analysis.scores import interval, score_of


def test_a_missing_trial_is_no_zero_and_shows_in_the_bounds():
    found = score_of(np.array([[1, 1], [0, np.nan], [np.nan, np.nan]]))
    assert (found.score, found.tasks, found.coverage) == (0.5, 2, 0.5)
    assert (found.score_if_missing_are_0, found.score_if_missing_are_1) == pytest.approx((2 / 6, 5 / 6))


def test_repeats_of_the_same_result_do_not_narrow_the_interval():
    once = np.array([[1.0], [0], [1], [1], [0]])
    assert score_of(once) == score_of(np.repeat(once, 10, axis=1))


@pytest.mark.parametrize(("tasks", "mean"), [(20, 0.5), (43, 0.19), (100, 0.03)])
def test_the_interval_covers_the_true_score(tasks, mean):
    draw = np.random.default_rng(0)
    samples = draw.binomial(3, draw.beta(2 * mean, 2 * (1 - mean), (2000, tasks))) / 3
    assert 0.93 < np.mean([low <= mean <= high for low, high in map(interval, samples)]) < 0.995
