"""All that happens outside the game."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binom

from environments.worlds import BUNDLED, Worlds
from environments.worlds.acceptance import objection
from orchestrator import BadInput


@pytest.mark.parametrize(
    ("value", "rule", "accepted"),
    [
        (0.1 + 1e-9, {"equals": 0.1}, True),
        (10_000_001, {"equals": 10_000_000}, False),
        (True, {"equals": 1}, False),
        (None, {"equals": None}, True),
        ([], {"equals": {}}, True),
        ("3", {"min": 1}, False),
        (None, {"max": 1}, False),
        (3, {"min": 3, "max": 3}, True),
        (2.6, {"near": 2.5, "within": 0.1}, True),
        (2.7, {"near": 2.5, "within": 0.1}, False),
        (["a", 2], {"contains": 2}, True),
    ],
)
def test_a_rule_accepts_only_what_it_says(value, rule, accepted):
    assert (objection({"value": value}, {"accept": rule}, 1e-6) is None) == accepted


@pytest.mark.parametrize("chance", [0, 0.01, 0.25, 0.5, 0.97, 1])
def test_a_sample_fails_a_right_mod_no_more_often_than_stated(chance):
    trials, criterion = 200, {"random": {"test": "sample"}, "accept": {"probability": chance}}
    failing = [n for n in range(trials + 1) if objection({"value": [1] * n + [0] * (trials - n)}, criterion, 0.001)]
    assert binom.pmf(failing, trials, chance).sum() <= 0.001
    assert binom.pmf(failing, trials, (chance + 0.4) % 1).sum() > 0.99


def test_criteria_are_pooled_and_a_mod_that_does_not_load_passes_none():
    def row(task, level, criteria, passed, stage):
        return {
            "task": task,
            "status": "failed" if stage else "scored",
            "stage": stage,
            "score": float(not stage),
            "metrics": [("criteria_passed", passed)] if passed else [],
            "tags": [("game", "luanti"), ("level", level), ("criteria", str(criteria))],
        }

    rows = [row("a", "L1", 2, 2, ""), row("b", "L2", 8, 4, "behaviour"), row("c", "L2", 10, 0, "load")]
    maps = [("metrics", pa.map_(pa.string(), pa.float64())), ("tags", pa.map_(pa.string(), pa.string()))]
    schema = pa.schema([*((name, pa.string()) for name in ("task", "status", "stage")), ("score", pa.float64()), *maps])
    figures = Worlds().headline(pa.Table.from_pylist(rows, schema))
    wanted = {"WSR": 1 / 3, "CPR": 6 / 20, "BSR": 2 / 3, "CPR_L2": 4 / 18, "failed_load": 1 / 3, "WSR_L1_Q1": 1}
    assert {name: float(figures[name]) for name in wanted} == pytest.approx(wanted)


def test_the_agent_is_shown_nothing_hidden():
    for task in Worlds().tasks():
        assert set(task.files) == {"mod.conf", "init.lua", "build-and-load.sh"}
        assert task.time_limit == 3600
        assert not any(json.dumps(probe["measure"]) in task.prompt for probe in task.hidden["criteria"])


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("task.yaml", "level: L1", "level: L5", "task.yaml: level"),
        ("hidden/checks.yaml", "equals: 80}", "equal: 80}", 'Did you mean "equals"'),
        ("hidden/checks.yaml", "after: [torches]", "after: [torch]", 'Did you mean "torches"'),
        ("hidden/checks.yaml", "block burns:", "lump burns:", "duplicate key"),
        ("hidden/checks.yaml", "{equals: 80}", "{probability: 0.5}", "need `random`"),
    ],
)
def test_a_mistake_in_a_task_is_named(tmp_path, file, old, new, message):
    path = shutil.copytree(BUNDLED / "luanti/slow_burn", tmp_path / "task") / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(BadInput, match=message):
        list(Worlds(path=tmp_path).tasks())


def test_the_visual_threshold_is_the_natives_own_leave_one_out_quantile():
    from environments.worlds.visuals import standing

    points = np.array([100, *range(10)], float)
    score, threshold = standing(-abs(points[:, None] - points))
    assert score == -93
    assert threshold == pytest.approx(np.quantile([-3, -2.2, *[-1.8] * 6, -2.2, -3], 0.15))
