import numpy as np
import pytest
from scipy import stats

import orchestrator
from orchestrator.analysis.pairs import holm, paired
from tests.support.results import store_scores


def differences(sweeps, gain=0.0, mean=0.5, repeats=3, tasks=100):
    """Two agents share a task's difficulty in part, and each one's repeats share the rest."""
    draw = np.random.default_rng(0)
    common, *own = draw.beta(mean, 1 - mean, (3, sweeps, tasks))
    first, second = (
        draw.binomial(repeats, 0.55 * common + 0.25 * each + more) / repeats
        for each, more in zip(own, (gain, 0), strict=True)
    )
    return first - second


@pytest.mark.parametrize(("mean", "repeats"), [(0.5, 1), (0.5, 3), (0.15, 3), (0.8, 10)])
def test_equal_agents_are_told_apart_one_time_in_twenty(mean, repeats):
    assert 0.04 <= np.mean(paired(differences(5000, 0, mean, repeats)).p_value < 0.05) <= 0.06


def test_the_interval_covers_the_true_difference_and_the_detectable_one_is_found_four_times_in_five():
    smallest = np.mean(paired(differences(500, 0.09)).detectable_difference)
    found = paired(differences(4000, smallest))
    assert 0.93 <= np.mean((found.ci_low <= smallest) & (smallest <= found.ci_high)) <= 0.97
    assert np.mean(found.p_value < 0.05) == pytest.approx(0.8, abs=0.03)


def test_it_is_students_paired_test():
    (sample,) = differences(1, 0.05)
    ours, theirs = paired(sample[None]).figures(0), stats.ttest_1samp(sample, 0)
    expected = theirs.pvalue, *theirs.confidence_interval()
    assert (ours["p_value"], ours["ci_low"], ours["ci_high"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "sample", [[0] * 50, [1, 1], [0.5] * 4 + [0] * 90, [1] * 5, [1] * 6, [0.1] * 40, [1] * 6 + [0]]
)
def test_few_or_equal_differences_give_no_false_certainty(sample):
    found = paired(np.array([sample], float)).figures(0)
    assert found["ci_low"] < found["ci_high"] and found["p_value"] > 0
    assert (found["p_value"] < 0.05) == (found["ci_low"] > 0) == (np.count_nonzero(sample) > 5)


def test_holm_steps_down_and_passes_over_tests_that_could_not_be_made():
    assert holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6])) == pytest.approx(
        [0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True
    )


def test_a_small_difference_that_overlapping_intervals_hide_is_found_and_shown_alike(lab):
    worse = np.random.default_rng(1).binomial(1, np.linspace(0, 1, 100)[:, None], (100, 3))
    better = worse.copy()
    better[:30, 0] = np.maximum(better[:30, 0], np.arange(30) % 2)
    twin = np.roll(worse, 1, axis=1)
    cells = store_scores(lab, {"worse": worse, "better": better, "twin": twin}).cells
    top, next_, last = (cells["sums", agent] for agent in ("better", "worse", "twin"))
    assert top["ci_low"] < next_["score"] < top["score"] < next_["ci_high"]
    assert [(cell["rank"], cell["tier"]) for cell in (top, next_, last)] == [(1, 1), (2, 2), (2, 2)]

    found = orchestrator.compare("exp.yaml", "worse", "better")
    assert found["ci_low"] < found["difference"] < found["ci_high"] < 0 and found["p_holm"] < 0.05
    assert found.items() >= {name: value for name, value in next_["vs_leader"].items() if name != "agent"}.items()
    assert lab.command("compare", "exp.yaml", "worse", "better").stdout.startswith("better is better than worse.")


def test_a_task_that_one_agent_lacks_is_left_out_and_bounds_the_difference(lab):
    store_scores(
        lab, {"a": [[1, 1], [1, np.nan], [np.nan] * 2], "b": [[0, 1], [0, 0], [1, 1]], "c": [[np.nan] * 2] * 3}
    )
    found = orchestrator.compare("exp.yaml", "a", "b")
    assert (found["difference"], found["tasks"], found["tasks_left_out"], found["trials_missing"]) == (0.75, 2, 1, 3)
    assert (found["difference_at_worst"], found["difference_at_best"]) == (0, 0.5)
    for words, refusal in [
        (("a", "B"), 'Did you mean "b"?'),
        (("a", "a"), "named twice"),
        (("a", "c"), "no task has a score from both"),
        (("a", "b", "store=elsewhere"), "has no results"),
    ]:
        with pytest.raises(orchestrator.BadInput, match=refusal):
            orchestrator.compare("exp.yaml", *words)


def test_over_several_environments_it_pools_their_tasks(lab):
    lab.questions(2)
    environments = {name: {"kind": "questions", "path": "questions.jsonl", "instructions": name} for name in "xy"}
    store_scores(lab, {"a": [[1], [1]], "b": [[0], [1]]}, environments=environments)
    assert [orchestrator.compare("exp.yaml", "a", "b", environment=name)["tasks"] for name in (None, "y")] == [4, 2]
