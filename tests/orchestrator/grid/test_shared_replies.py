"""A reply that several trials share is one observation, and is paid for once."""

import json

import pytest

import orchestrator

GRADERS = {"sums": {"kind": "questions", "path": "questions.jsonl", "grader": {"sweep": ["exact", "symbolic"]}}}


def test_two_graders_double_neither_the_tasks_nor_the_cost(lab, warm_ray, models):
    lab.questions(20)
    models.answer = lambda call: str(int(call.prompt.split()[-1]) % (15 if call.body["model"] == "good" else 5))
    lab.experiment({"good": models.agent("openai/good"), "poor": models.agent("openai/poor")}, GRADERS)
    orchestrator.run("exp.yaml", "environments.sums.limit=5")
    plan = orchestrator.plan("exp.yaml")
    assert (plan["to_generate"], plan["estimated_cost_usd"]) == (30, pytest.approx(30 * 0.002))

    table = orchestrator.run("exp.yaml")
    assert len(models.calls) == 40
    assert sum(table["cost_usd"].to_pylist()) == pytest.approx(40 * 0.002)
    assert table.equals(orchestrator.run("exp.yaml"))
    summary = json.loads(lab.command("run", "exp.yaml", "--json").stdout)
    assert sum(cell["cost_usd"] for cell in summary["cells"]) == pytest.approx(40 * 0.002)
    printed = lab.command("run", "exp.yaml").stdout
    assert printed.count("20/20") == sum("20/20" in line and "$0.04" in line for line in printed.splitlines()) == 4

    found = orchestrator.compare("exp.yaml", "good", "poor")
    alone = found["environments"][0]
    assert (found["tasks"], found["ci_low"]) == (20, pytest.approx(alone["ci_low"]))
    (redo, _) = orchestrator.plan("exp.yaml", "agents.good.temperature=1")["work"]
    assert (redo["paid_before"], redo["paid_before_usd"]) == (20, pytest.approx(20 * 0.002))


def test_a_report_on_an_earlier_revision_has_its_own_files(lab, warm_ray):
    lab.questions(2)
    lab.experiment({"oracle": {"kind": "oracle"}})
    for repeats in (1, 2):
        orchestrator.run("exp.yaml", f"repeats={repeats}")
    latest = orchestrator.report("exp.yaml")
    assert orchestrator.report("exp.yaml", revision=1)[0].name == "exp-revision-1.html"
    assert all("revision 2" in path.read_text() for path in latest)


def test_rescore_delivers_replies_that_cost_nothing_and_warns_of_what_goes_unused(lab, warm_ray, models):
    lab.questions(4)
    rows = [{"task": name, "reply": name[1:]} for name in ("t0", "t1", "t2", "t3", "T1", "t9")]
    lab.jsonl("replies.jsonl", [*rows, {"task": "t0", "reply": "0", "environment": "sum"}])
    saved = {"kind": "replay", "path": "replies.jsonl", "environments": ["sums"]}
    questions = {"kind": "questions", "path": "questions.jsonl", "limit": 3}
    lab.experiment({"saved": saved}, {"sums": questions, "spare": questions})
    warned = lab.command("rescore", "exp.yaml").stderr
    assert lab.trials()["score"].to_pylist() == [1] * 3
    assert 'No agent runs in "spare"' in warned
    assert 'saved: 3 rows of replies.jsonl name no task, and so will not be used. The first is "T1"' in warned

    lab.experiment({"saved": saved, "gpt": models.agent()}, {"sums": questions})
    assert orchestrator.rescore("exp.yaml")["status"].to_pylist() == ["scored"] * 3 + ["pending"] * 3
    assert not models.calls
