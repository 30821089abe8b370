"""A store that commit 74023bd wrote, with every built-in agent and every environment in it."""

import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import orchestrator
from orchestrator import BadInput
from tests.support.simuverity import calls, install_checkout
from tests.support.worlds import LUANTI

UNJUDGED = "agents.chat.environments=[sums,circuits,design,worlds,scripted]"


@pytest.fixture
def released(lab, monkeypatch):
    """The trials as that commit left them. Nothing listens at the models' addresses, so no reply can be bought."""
    shutil.copytree(Path(__file__).with_name("every_kind"), lab.folder, dirs_exist_ok=True)
    (lab.folder / "store").rename(lab.folder / "results")
    install_checkout(lab, {"XAERO-07": "good"})
    lab.write("bin/matlab", "#!/bin/sh\n", executable=True)
    monkeypatch.setenv("PATH", f"{lab.folder / 'bin'}:{os.environ['PATH']}")
    return pa.ipc.open_file((lab.folder / "results/study/trials.arrow").read_bytes()).read_all()


def test_every_reply_is_found(released):
    plan = orchestrator.plan("study.yaml")
    assert (plan["trials"], plan["to_generate"]) == (30, 0)
    assert orchestrator.show("study.yaml", "claude", "t0")[0]["steps"][0]["text"] == "0"
    assert orchestrator.compare("study.yaml", "chat", "oracle")["tasks"] == 4


@pytest.mark.parametrize("agent", ["chat", "shell", "mcp", "claude", "codex", "gemini"])
def test_transcripts_are_read_as_conversations(released, agent):
    step = orchestrator.show("study.yaml", agent, "t0", environment="sums")[0]["steps"][0]
    messages = step["conversation"]
    assert ("Say 0" in messages[0]["content"], messages[-1]["content"]) == (True, [step["text"]])
    calls = [call for message in messages for call in message["tool_calls"]]
    assert calls == [message["answers"] for message in messages if message["role"] == "tool"]


@pytest.mark.needs("bwrap", "octave-cli", "ngspice", LUANTI)
def test_a_run_buys_nothing_and_gives_the_same_scores(lab, released, warm_ray):
    def verdicts(table):
        columns = ["environment", "agent", "task", "status", "score"]
        return [row for row in table.select(columns).to_pylist() if row["environment"] != "judged"]

    assert verdicts(orchestrator.run("study.yaml", UNJUDGED)) == verdicts(released)
    assert set(lab.trials("study")["attempts"].to_pylist()) == {1}
    assert "generate" not in calls(lab)


@pytest.mark.needs("bwrap", "octave-cli", "ngspice", LUANTI)
def test_a_judges_verdicts_are_not_bought_again_unasked(lab, released):
    for command in (orchestrator.run, orchestrator.rescore):
        with pytest.raises(BadInput, match=r"chat on judged: the verification.*cost \$0\.0020.*keys verifiers anew"):
            command("study.yaml")


def test_replies_from_before_a_fix_are_kept_and_named(released):
    warnings = orchestrator.plan("study.yaml")["warnings"]
    assert sorted(warning.partition(":")[0] for warning in warnings) == ["command", "mine", "shell", "theirs"]
    assert all("`benchgrid retry`" in warning and "`salt`" in warning for warning in warnings)


def test_a_dot_file_counts_from_the_first_run_after_the_upgrade(lab, released, warm_ray):
    only = {"scripted": {"kind": "./scripted.py:Scripted"}}
    lab.experiment({"mine": {"kind": "./mine.py:Mine", "kit": "kit"}}, only, name="study")
    assert orchestrator.run("exp.yaml")["attempts"].to_pylist() == [1]
    assert orchestrator.plan("exp.yaml")["reused"] == 1
    lab.edit("kit/.settings", "true", "false")
    with pytest.raises(BadInput, match=r"cost \$2\.00, because the agent changed \(its dot-files\)"):
        orchestrator.run("exp.yaml")
    orchestrator.run("exp.yaml", regenerate=True)
    assert orchestrator.plan("exp.yaml")["warnings"] == []


def test_retry_buys_afresh_a_reply_from_before_a_fix_that_scored_0(lab, released, warm_ray):
    lab.edit("scripted.py", '== "0"', '== "1"')
    lab.experiment(
        {"mine": {"kind": "./mine.py:Mine", "kit": "kit"}},
        {"scripted": {"kind": "./scripted.py:Scripted"}},
        name="study",
    )
    with pytest.raises(BadInput, match="Run `benchgrid rescore` first"):
        orchestrator.retry("exp.yaml")
    assert orchestrator.rescore("exp.yaml")["score"].to_pylist() == [0]
    with pytest.raises(BadInput, match=r"1 trial that cost \$2\.00, because you asked"):
        orchestrator.retry("exp.yaml")
    for table in (orchestrator.retry("exp.yaml", regenerate=True), orchestrator.run("exp.yaml")):
        assert table.select(["attempts", "cost_usd"]).to_pylist() == [{"attempts": 2, "cost_usd": 4}]


def test_a_store_with_values_that_cannot_be_right_still_opens(lab, warm_ray):
    """That commit stored a cost of NaN and a score of 7 as they came."""
    shutil.copytree(Path(__file__).with_name("wrong_values"), lab.folder, dirs_exist_ok=True)
    (lab.folder / "store").rename(lab.folder / "results")
    plan = orchestrator.plan("study.yaml")
    assert (plan["to_generate"], plan["budget"]["spent_usd"], plan["budget"]["assumed_usd"]) == (0, 1, 0)
    assert len(orchestrator.report("study.yaml")) == 3
    table = orchestrator.run("study.yaml")
    assert table.select(["score", "cost_usd"]).to_pydict() == {"score": [1, None, 1], "cost_usd": [None, 1, 0]}
    assert [change["task"] for change in orchestrator.diff("study.yaml")["changes"]] == []
