import itertools

import numpy as np
import pytest

from orchestrator import Ratio
from orchestrator.analysis.scores import mean_of, pass_rates, ratio_of, score_of


def test_a_missing_trial_is_no_zero_and_shows_in_the_bounds():
    found = score_of(np.array([[1, 1], [0, np.nan], [np.nan, np.nan]]))
    assert (found.score, found.tasks, found.coverage) == (0.5, 2, 0.5)
    assert (found.score_if_missing_are_0, found.score_if_missing_are_1) == pytest.approx((2 / 6, 5 / 6))


def test_repeats_of_the_same_result_do_not_narrow_the_interval():
    once = np.array([[1.0], [0], [1], [1], [0]])
    assert score_of(once) == score_of(np.repeat(once, 10, axis=1))


def coverage(samples, truth):
    return np.mean([low <= truth <= high for _, low, high in samples])


@pytest.mark.parametrize("repeats", [3, 10])
@pytest.mark.parametrize("correlation", [0.2, 0.5, 0.9])
@pytest.mark.parametrize("mean", [0.1, 0.3, 0.5, 0.8])
def test_at_100_tasks_the_interval_covers_the_truth_93_to_97_times_in_100(mean, correlation, repeats):
    draw, spread = np.random.default_rng(0), 1 / correlation - 1
    chances = draw.beta(spread * mean, spread * (1 - mean), (3000, 100))
    assert 0.93 <= coverage(map(mean_of, draw.binomial(repeats, chances) / repeats), mean) <= 0.97


def test_so_it_does_for_partial_scores_behind_a_gate():
    draw = np.random.default_rng(0)
    passed = draw.random((3000, 100, 3)) < draw.beta(1.5, 0.5, (3000, 100, 1))
    assert 0.93 <= coverage(map(mean_of, (passed * draw.beta(4, 3, (3000, 100, 1))).mean(axis=2)), 3 / 7) <= 0.97


@pytest.mark.parametrize(("tasks", "mean"), [(20, 0.5), (43, 0.19), (100, 0.03)])
def test_with_few_tasks_or_rare_passes_it_errs_on_the_wide_side(tasks, mean):
    draw = np.random.default_rng(0)
    samples = draw.binomial(3, draw.beta(2 * mean, 2 * (1 - mean), (2000, tasks))) / 3
    assert 0.93 < coverage(map(mean_of, samples), mean) < 0.995


def ratio(parts, wholes):
    made = Ratio()
    for task, (repeats, whole) in enumerate(zip(parts, wholes, strict=True)):
        for part in repeats:
            made.add(str(task), part, whole)
    return made


def test_a_pooled_ratio_weighs_a_task_by_its_checks_and_not_by_its_repeats():
    assert ratio_of(ratio([[1, 1, 1], [0, 2], [0]], [1, 9, 0])).value == pytest.approx(2 / 10)
    assert ratio_of(ratio([[0]], [0])) is None


def test_a_pooled_ratio_resamples_tasks_and_so_covers_the_truth_when_checks_pass_together():
    draw = np.random.default_rng(0)

    def sample():
        checks = draw.integers(2, 25, 100)
        return ratio_of(ratio(draw.binomial(checks, draw.beta(0.7, 0.3, 100), (2, 100)).T, checks))

    assert 0.93 <= coverage((sample() for _ in range(600)), 0.7) <= 0.97


def test_pass_at_k_and_all_of_k_are_the_shares_of_every_choice_of_k_repeats():
    scores = np.array([[1, 0, 0, 1], [0, 0.5, 0, 0], [1, 1, 1, np.nan], [1, 1, 1, 1]])
    found = {name: estimate.value for name, estimate in pass_rates(scores)}
    for k, (name, test) in itertools.product((2, 3, 4), (("pass_at", any), ("all_of", all))):
        rows = (row[~np.isnan(row)] == 1 for row in scores)
        shares = [np.mean(list(map(test, itertools.combinations(row, k)))) for row in rows if len(row) >= k]
        assert found[f"{name}_{k}"] == pytest.approx(np.mean(shares))
    assert list(pass_rates(scores[:, :1])) == []
