import json
import re
import shutil
import socket

import pyarrow.parquet
import pytest

import orchestrator
from tests.support.tracked import free_port, mlflow_server, runs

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
    assert pyarrow.parquet.read_table(f"{warm.artifacts}/trials.parquet")["score"].to_pylist() == [0, 1, 0, 0]
    trials = {run.id for run in runs(database, "exp-trials")}
    assert len(trials) == 8

    orchestrator.run("exp.yaml", "agents.gpt.concurrency=1")
    assert len(runs(database, "exp")) == 3
    lab.edit("questions.jsonl", '"answer": "3"', '"answer": "1"')
    orchestrator.rescore("exp.yaml")
    assert len(runs(database, "exp")) == 6
    assert len({run.id for run in runs(database, "exp-trials")} - trials) == 2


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
def test_the_ui_compares_agents_by_parameters_and_metrics(lab, database):
    from playwright.sync_api import expect, sync_playwright

    orchestrator.run("exp.yaml", "mlflow.trial_runs=false")
    agents = sorted((run for run in runs(database, "exp") if "gpt" in run.name), key=lambda run: run.metrics["score"])
    with mlflow_server(lab, database, free_port()) as address, sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page()
        page.set_viewport_size({"width": 1400, "height": 2400})
        ids, experiments = json.dumps([run.id for run in agents]), json.dumps([agents[0].experiment])
        page.goto(f"{address}/#/compare-runs?runs={ids}&experiments={experiments}")
        row = page.locator("tr", has=page.locator("th").get_by_text("temperature", exact=True))
        expect(row.locator("td")).to_have_text(["0.7", "0.0"], timeout=60_000)
        # The table of metrics draws only its first rows until it is scrolled.
        low, high = (f"{run.metrics['ci_high']:.3g}" for run in agents)
        expect(page.locator("body")).to_contain_text(re.compile(rf"ci_high\s*{low}\s*{high}"))
