"""A store that commit 74023bd wrote, with every built-in agent and every environment in it."""

import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import orchestrator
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


@pytest.mark.needs("bwrap", "octave-cli", "ngspice", LUANTI)
def test_a_run_buys_nothing_and_gives_the_same_scores(lab, released, warm_ray):
    def verdicts(table):
        columns = ["environment", "agent", "task", "status", "score"]
        return [row for row in table.select(columns).to_pylist() if row["environment"] != "judged"]

    assert verdicts(orchestrator.run("study.yaml", UNJUDGED)) == verdicts(released)
    assert set(lab.trials("study")["attempts"].to_pylist()) == {1}
    assert "generate" not in calls(lab)
