"""Against a stand-in checkout, since MATLAB cannot be had."""

import json
import os
import re
import shutil
import sys
import sysconfig
import venv

import pytest

import orchestrator
from environments.simuverity import SimuVerity
from environments.simuverity.release import ABLATION, Released
from environments.simuverity.scoring import verdict
from orchestrator import BadInput
from tests.support.lab import verdicts
from tests.support.machine import CHECKOUT, outside_data
from tests.support.simuverity import calls, install_checkout

ORACLE = {"oracle": {"kind": "oracle"}}
TASK = "SimuVerity-benchmark/tasks/XAERO-07"


@pytest.fixture(autouse=True)
def programs(lab, monkeypatch):
    for name in ("matlab", "claude", "codex"):
        lab.write(f"bin/{name}", "#!/bin/sh\n", executable=True)
    monkeypatch.setenv("PATH", f"{lab.folder / 'bin'}:{os.environ['PATH']}")


def prepare(lab, agents, references=None, limits=None, **settings):
    install_checkout(lab, references or {"XAERO-07": "good"})
    lab.write("mcp.json", "{}")
    environment = {"kind": "simuverity", "path": "checkout", "sandbox": "none", **settings}
    seats = {"licences": {"MATLAB": 3, "SIMULINK": 3}, "ledger": "ledger", "attempts": 1}
    lab.experiment(agents, {"sv": environment}, limits=seats | (limits or {}))


def theirs(model, **settings):
    fixed = {"kind": "simuverity", "mcp_config": "mcp.json", "checkout": "checkout", "sandbox": "none"}
    return {**fixed, "harness": "claude-code", "model": model, **settings}


def work():
    return {redo["step"] for redo in orchestrator.plan("exp.yaml")["work"]}


@pytest.mark.slow
def test_each_ending_gets_its_gate_and_no_licence_or_infrastructure_failure_scores_zero(lab, warm_ray):
    endings = {
        **dict.fromkeys(["good", "busy-at-start", "busy-toolbox", "busy-scenario"], ("scored", 0.8)),
        **dict.fromkeys(
            ["unlicensed", "fails-to-start", "crashes-extractor", "hangs", "invalid-unlicensed"], ("error", None)
        ),
        **dict.fromkeys(["", "broken", "invalid", "invalid-public-id", "unqualified"], ("failed", 0)),
    }
    words = {f"XMED-{number}": word for number, word in enumerate(endings)}
    prepare(lab, ORACLE, words, evaluation_limit=6)
    rows = {words[row["task"]]: row for row in orchestrator.run("exp.yaml").to_pylist()}
    assert {word: (row["status"], row["score"]) for word, row in rows.items()} == endings
    stages = {word: row["stage"] for word, row in rows.items() if row["status"] == "failed"}
    assert stages == {
        "": "delivered",
        "broken": "executable",
        "invalid": "G",
        "invalid-public-id": "G",
        "unqualified": "G",
    }
    assert "F90:MissingRole" in rows["invalid"]["reason"]
    assert "Algebraic loop" in rows["broken"]["reason"]
    summary = json.loads((lab.folder / "results/_data/experiments/exp/0001/summary.json").read_text())
    figures = summary["cells"][0]["headline"]
    assert [figures[name] for name in ("delivered", "executable", "G", "A_after_G")] == [8 / 9, 7 / 9, 4 / 9, 0.8]


@pytest.mark.slow
def test_a_scorer_is_repaired_with_no_matlab_and_scenarios_or_the_extractor_evaluate_again(lab, warm_ray):
    prepare(lab, ORACLE)
    lab.edit(f"checkout/{TASK}/vendor/rules.py", "0.8", "undefined")
    assert orchestrator.run("exp.yaml")["status"].to_pylist() == ["error"]
    lab.edit(f"checkout/{TASK}/vendor/rules.py", "undefined", "0.5")
    (lab.folder / "bin/matlab").unlink()
    assert orchestrator.rescore("exp.yaml")["score"].to_pylist() == [0.5]
    assert calls(lab) == {"evaluate": 1, "rescore": 2}
    (lab.folder / "checkout").rename(lab.folder / "moved")
    lab.edit("exp.yaml", "path: checkout", "path: moved")
    assert work() == set()
    for name, old, new, step in [
        ("scorer.py", "loads", "reads", "score"),
        ("official_scenarios.json", "[]", "[1]", "evaluate"),
        ("extractor/run.m", "extracts", "gathers", "evaluate"),
    ]:
        lab.edit(f"moved/{TASK}/{name}", old, new)
        assert work() == {step}
        lab.edit(f"moved/{TASK}/{name}", new, old)


@pytest.mark.slow
def test_their_generate_runs_once_for_each_agent_and_its_tokens_are_read(lab, warm_ray):
    agents = {name: theirs(name) for name in ("works", "replay-refused", "idle", "forbidden", "outage", "refused")}
    agents["searches"] = theirs("works", env={"ENABLE_TOOL_SEARCH": "true"})
    agents["slow"] = theirs("slow", time_limit=3, assumed_cost_usd=2)
    agents["codex"] = theirs("works", harness="codex", price={"input": 1000, "output": 10_000})
    prepare(lab, agents)
    table = orchestrator.run("exp.yaml")
    assert {name: row for (name, _), row in verdicts(table, "score", "input_tokens", "cost_usd").items()} == {
        "works": (0.8, 200, 0.5),
        "replay-refused": (0.8, 200, 0.5),
        "idle": (0, 200, 0.5),
        "forbidden": (0, 200, 0.5),
        "outage": (None, 200, 0.5),
        "refused": (None, 200, 0.5),
        "searches": (None, 200, 0.5),
        "slow": (0.8, 100, 2),
        "codex": (0.8, 100, 0.2),
    }
    stages = verdicts(table, "stage")
    assert (stages["idle", "XAERO-07"], stages["forbidden", "XAERO-07"]) == (("delivered",), ("executable",))
    assert calls(lab)["generate"] == len(agents)


@pytest.mark.slow
@pytest.mark.parametrize("cost", [{}, {"assumed_cost_usd": 2}])
def test_the_agent_does_not_pass_as_free_under_a_budget(lab, warm_ray, cost):
    prepare(lab, {"a": theirs("works", **cost)}, limits={"budget_usd": 1})
    if cost:
        assert orchestrator.run("exp.yaml")["status"].to_pylist() == ["pending"]
    else:
        with pytest.raises(BadInput, match=r"agents\.a.*Set assumed_cost_usd"):
            orchestrator.run("exp.yaml")
    assert not calls(lab)


@pytest.mark.parametrize(
    ("agents", "settings", "words"),
    [
        (ORACLE, {"sandbox": None}, "Set `sandbox: none`"),
        ({"a": theirs("works", sandbox=None)}, {}, "Set `sandbox: none`"),
        ({"a": theirs("works")}, {"access": "batch"}, "only `access: full`"),
        (ORACLE, {"path": "bin"}, "not a checkout"),
        (ORACLE, {"toolboxes": {"XNONE": ["Simscape"]}}, "neither a task"),
        (ORACLE, {"toolboxes": {"XAERO": ["Simscape"]}}, 'has no "Simscape"'),
    ],
)
def test_bad_input_is_refused_before_any_work(lab, agents, settings, words):
    prepare(lab, agents, **settings)
    with pytest.raises(BadInput, match=words):
        orchestrator.run("exp.yaml")


def test_tasks_carry_tools_and_tags(lab):
    install_checkout(lab, {"XAERO-07": "good", "XMED-01": "good"})
    first, second = SimuVerity(path=lab.folder / "checkout", sandbox="none", access="batch").tasks()
    assert first.tags == {"domain": "aerospace", "dimensions": "AR", "ablation": True, "reference": True}
    assert not second.tags["ablation"]
    assert (first.tools["matlab"].access, first.tools["matlab"].engine.hidden) == ("batch", (lab.folder / "checkout",))


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"total": 0, "groups": {"A": 0, "R": 0.5}}, ("scored", {"A": 0, "R": 0.5})),
        ({"total": 0, "groups": {"A": 0, "R": 0}}, ("failed", {})),
        ({"total": 0, "groups": {"A": 1}, "G": False}, ("failed", {})),
        ({"total": 0, "groups": {"A": 1}, "protocol_zero": True}, ("failed", {})),
        ({"total": 0.7, "groups": {"A": 0.5, "R": 1}}, ("scored", {"A": 0.005, "R": 0.01})),
        ({"total": 0.5, "groups": {"A": 1e-9, "R": 1}}, ("scored", {"A": 1e-9, "R": 1})),
        ({"total": float("nan"), "groups": {}}, ("error", {})),
    ],
)
def test_their_default_gate_and_guessed_scale_are_corrected(result, expected):
    outcome = verdict({"G": True, **result})
    assert (outcome.status, outcome.metrics) == expected


def test_real_task_files_and_the_ablation_set_are_read():
    data = outside_data("simuverity")
    tasks = [Released.read(folder) for folder in sorted(data.glob("SimuVerity-benchmark/tasks/*"))]
    assert [task.domain for task in tasks] == ["XAERO", "XAUTO", "XELEC"]
    assert all(task.prompt and task.model.startswith("cand_") for task in tasks)
    rows = next(data.glob("SimuVerity-results/tasksets/*ablation*")).read_text().splitlines()[1:]
    assert {row.split(",")[0] for row in rows} == ABLATION


@pytest.mark.parametrize(("name", "trials"), [("simuverity", 6 * 11 * 3), ("simuverity-ablation", 3 * 10 * 3)])
def test_the_papers_experiments_can_be_planned(lab, name, trials):
    install_checkout(lab, dict.fromkeys([*ABLATION, "XAERO-01"], "good"))
    (lab.folder / "checkout").rename(lab.folder / "SimuVerity")
    lab.write("matlab-mcp.json", "{}")
    shutil.copy(CHECKOUT / f"experiments/{name}.yaml", lab.folder)
    assert orchestrator.plan(f"{name}.yaml")["trials"] == trials


def test_packages_that_an_isolated_python_cannot_see_are_missed_before_any_work(lab, monkeypatch):
    venv.create(lab.folder / "bare")
    monkeypatch.setenv("PYTHONPATH", sysconfig.get_path("purelib"))
    prepare(lab, ORACLE, python="bare/bin/python")
    (problem,) = orchestrator.plan("exp.yaml")["problems"]
    assert "pip install numpy h5py" in problem
    assert orchestrator.plan("exp.yaml", f"environments.sv.python={sys.executable}")["problems"] == []


@pytest.mark.slow
def test_a_task_without_applicable_groups_has_the_dimensions_that_its_scorer_gives(lab, warm_ray):
    prepare(lab, ORACLE | {"nothing": {"kind": "nothing"}})
    lab.edit(f"checkout/{TASK}/task.json", ', "applicable_groups": ["G", "A", "R"]', "")
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [0.8, 0]
    summary = json.loads((lab.folder / "results/_data/experiments/exp/0001/summary.json").read_text())
    assert [summary["cells"][0]["headline"].get(name) for name in "AQR"] == [0.8, None, 0.8]


def test_the_example_mcp_config_starts_matlab_without_a_desktop_in_the_agents_folder():
    comments = "".join(re.findall(r"(?m)^#(.*)", (CHECKOUT / "experiments/simuverity.yaml").read_text()))
    config, _ = json.JSONDecoder().raw_decode(comments, comments.index('{"mcpServers"'))
    assert {"--matlab-display-mode=nodesktop", "--initial-working-folder=."} <= set(
        config["mcpServers"]["matlab"]["args"]
    )
