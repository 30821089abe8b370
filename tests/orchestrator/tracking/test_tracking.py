import json
import math
import os
import signal
import socket
import subprocess

import pyarrow.parquet
import pytest

import orchestrator
from tests.support.browser import browser_page
from tests.support.lab import wait_until
from tests.support.results import store_scores
from tests.support.tracked import answers, free_port, mlflow_server, runs

pytestmark = pytest.mark.usefixtures("warm_ray")


@pytest.fixture
def database(lab, models):
    models.answer = lambda call: "1" if call.body["temperature"] else call.prompt.split()[-1]
    lab.questions(4)
    lab.experiment({"gpt": models.agent(temperature={"sweep": [0, 0.7]})}, mlflow={})
    return lab.folder / "mlruns/mlflow.db"


def test_runs_mirror_revisions_without_duplicates(lab, database):
    orchestrator.run("exp.yaml")
    named = {run.name: run for run in runs(database, "exp")}
    warm = named["gpt[temperature=0.7] on sums"]
    assert set(named) == {"revision 1", "gpt[temperature=0] on sums", warm.name}
    assert warm.tags["mlflow.parentRunId"] == named["revision 1"].id
    assert warm.params.items() >= {"model": "openai/small", "temperature": "0.7", "env.grader": "exact"}.items()
    assert (warm.metrics["score"], warm.metrics["cost_usd"]) == (0.25, 0.008)
    assert warm.metrics["ci_low"] < 0.25 < warm.metrics["ci_high"]
    assert warm.metrics["trials_per_second"] > 0
    compared = orchestrator.compare("exp.yaml", "gpt[temperature=0.7]", warm.tags["leader"])
    for name in ("difference", "ci_low", "ci_high", "p_value", "p_holm"):
        assert warm.metrics[f"vs_leader.{name}"] == compared[name]
    assert pyarrow.parquet.read_table(f"{warm.artifacts}/trials.parquet")["score"].to_pylist() == [0, 1, 0, 0]
    trials = {run.id for run in runs(database, "exp-trials")}
    assert len(trials) == 8

    orchestrator.run("exp.yaml", "agents.gpt.concurrency=1")
    assert len(runs(database, "exp")) == 3
    lab.edit("questions.jsonl", '"answer": "3"', '"answer": "1"')
    orchestrator.rescore("exp.yaml")
    assert len(runs(database, "exp")) == 6
    assert len({run.id for run in runs(database, "exp-trials")} - trials) == 2


def test_a_figure_that_no_longer_applies_does_not_linger(lab):
    from orchestrator.tracking.mirror import Mirror

    results = store_scores(lab, {"a": [[1]] * 8, "b": [[0]] * 8})
    mirror = Mirror(f"sqlite:///{lab.folder}/runs.db", results.revision.folder.parent, "store", False, lambda: None)
    mirror.catch_up()
    store_scores(lab, {"a": [[0]] * 8, "b": [[1]] * 8}, resumed=True)
    mirror.catch_up()
    behind = {run.params.get("agent"): run.metrics.get("vs_leader.difference") for run in runs("runs.db", "exp")}
    assert behind == pytest.approx({None: None, "a": -1, "b": math.nan}, nan_ok=True)


def test_a_server_that_hangs_stops_nothing_and_the_next_run_catches_up(lab, database, capsys, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert orchestrator.run("exp.yaml")["score"].null_count == 0
    assert "MLflow is not up to date" in capsys.readouterr().err

    with mlflow_server(lab, "served.db", port):
        orchestrator.run("exp.yaml", "mlflow.trial_runs=false")
    assert [run.status for run in runs("served.db", "exp")] == ["FINISHED"] * 3
    assert runs("served.db", "exp-trials") == []
    assert not database.exists()


@pytest.mark.needs("chromium")
def test_the_ui_compares_agents_across_revisions_and_shows_the_report(lab, database):
    from playwright.sync_api import expect

    assert "does not exist" in lab.command("ui", status=2).stderr
    orchestrator.run("exp.yaml", "mlflow.trial_runs=false")
    lab.edit("questions.jsonl", '"answer": "3"', '"answer": "1"')
    orchestrator.rescore("exp.yaml", "mlflow.trial_runs=false")
    orchestrator.report("exp.yaml", "mlflow.trial_runs=false")
    found = runs(database, "exp")
    agents = sorted((run for run in found if "0.7" in run.name), key=lambda run: run.params["revision"])
    (parent,) = (run for run in found if run.name == "revision 2")
    address = f"http://127.0.0.1:{(port := free_port())}"
    server = lab.start("ui", "--port", port, forked=True, stderr=subprocess.DEVNULL)
    wait_until(lambda: answers(port), every=0.2, process=server)
    *_, link = server.stdout.readline(), *server.stdout.readline().split()
    with browser_page() as page:
        page.goto(link)
        expect(page.get_by_text("revision 2")).to_be_visible()
        ids, experiments = json.dumps([run.id for run in agents]), json.dumps([parent.experiment])
        page.goto(f"{address}/#/compare-runs?runs={ids}&experiments={experiments}")
        row = page.locator("tr", has=page.locator("th").get_by_text("revision", exact=True))
        expect(row.locator("td")).to_have_text(["1", "2"])
        # The metrics are a grid that draws only its first rows, with their names apart from their values.
        expect(page.get_by_text("ci_high", exact=True)).to_be_visible()
        for run in agents:
            expect(page.get_by_text(f"{run.metrics['ci_high']:.3g}", exact=True)).to_be_visible()

        page.goto(f"{address}/#/experiments/{parent.experiment}/runs/{parent.id}/artifacts/report.html")
        report = page.frame_locator("iframe")
        report.get_by_role("button", name="75.00").first.click()
        expect(report.locator("dialog output")).to_have_text("1 to 4 of 4")
    listening = {each.laddr.ip for one in lab.processes() for each in one.net_connections() if each.status == "LISTEN"}
    assert listening == {"127.0.0.1"}
    server.terminate()
    lab.require_no_process_left()


def test_ctrl_c_ends_the_ui_without_a_traceback(lab, database):
    orchestrator.run("exp.yaml", "mlflow.trial_runs=false")
    server = lab.start("ui", "--port", port := free_port(), start_new_session=True)
    wait_until(lambda: answers(port), every=0.2, process=server)
    os.killpg(server.pid, signal.SIGINT)
    _, complaints = server.communicate()
    assert (server.returncode, "Traceback" in complaints) == (0, False), complaints
    lab.require_no_process_left()
