import time
from collections import Counter

import pytest

import orchestrator
from orchestrator.engine.deadline import deadline_rule, ends_at
from orchestrator.experiment import load
from orchestrator.grid.table import TrialTable
from orchestrator.grid.trials import Grid

ECHO = {"kind": "command", "run": ["sh", "-c", "tail -c 1"], "sandbox": "none"}


def test_a_slurm_job_ends_a_minute_before_its_allocation_unless_told_otherwise(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(int(time.time()) + 7200))
    assert ends_at(None, 0) - time.monotonic() == pytest.approx(7140, abs=30)
    assert ends_at(5, 100) == 105
    monkeypatch.delenv("SLURM_JOB_END_TIME")
    assert ends_at(None, 0) is None


def test_an_agent_needs_its_time_limit_until_its_steps_have_been_measured(lab):
    lab.questions(1)
    grid = Grid(load(lab.experiment({"limited": ECHO | {"time_limit": 600}, "open": ECHO})))
    lanes = ["agent limited", "agent open"]
    assert deadline_rule(grid, TrialTable(0)).too_late(lanes, 500) == ["agent limited"]
    rule = deadline_rule(grid, TrialTable(0))
    for lane in lanes * 10:
        rule.measure(lane, 80)
    assert rule.too_late(lanes, 110) == []
    assert rule.too_late(lanes, 90) == lanes


def test_only_steps_that_can_finish_are_started_and_the_next_run_goes_on(lab, warm_ray, capsys):
    lab.questions(2)
    lab.experiment({"quick": ECHO, "long": ECHO | {"time_limit": 7200}})
    statuses = Counter((row["agent"], row["status"]) for row in orchestrator.run("exp.yaml", deadline=3600).to_pylist())
    assert statuses == {("quick", "scored"): 2, ("long", "pending"): 2}
    assert "agent long" in capsys.readouterr().err
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1] * 4


def test_a_step_that_overruns_is_given_up_and_is_not_the_agents_zero(lab, warm_ray):
    lab.questions(1)
    lab.experiment({"stuck": ECHO | {"run": ["sleep", "1000"]}})
    assert orchestrator.run("exp.yaml", deadline=4)["status"].to_pylist() == ["pending"]
