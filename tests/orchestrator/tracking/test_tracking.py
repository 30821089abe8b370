import contextlib
import os
import signal
import socket
import sqlite3

import pyarrow.parquet
import pytest

import orchestrator
from orchestrator.tracking.tracker import Tracker
from tests.support.lab import wait_until
from tests.support.tracked import answers, empty_database, free_port, mlflow_server, runs

pytestmark = pytest.mark.usefixtures("warm_ray")


@pytest.fixture
def database(lab, models):
    models.answer = lambda call: "1" if call.body["temperature"] else call.prompt.split()[-1]
    lab.questions(4)
    lab.experiment({"gpt": models.agent(temperature={"sweep": [0, 0.7]})}, mlflow={})
    return empty_database(lab.folder / "mlruns/mlflow.db")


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
    now = {run.id for run in runs(database, "exp-trials")}
    assert (len(now), len(now - trials)) == (8, 2)


def test_a_server_that_hangs_stops_nothing_and_the_next_run_catches_up(lab, database, capsys, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert orchestrator.run("exp.yaml")["score"].null_count == 0
    assert "MLflow is not up to date" in capsys.readouterr().err

    with mlflow_server(lab, "served.db", port, "--allowed-hosts=127.0.0.1:*"):
        orchestrator.run("exp.yaml", "mlflow.trial_runs=false", f"mlflow.uri=http://localhost:{port}")
        assert f"restart it with `--allowed-hosts localhost:{port}`" in capsys.readouterr().err
        orchestrator.run("exp.yaml", "mlflow.trial_runs=false")
    assert [run.status for run in runs("served.db", "exp")] == ["FINISHED"] * 3
    assert runs("served.db", "exp-trials") == runs(database, "exp") == []


def test_ctrl_c_ends_the_ui_without_a_traceback(lab):
    assert "does not exist" in lab.command("ui", status=2).stderr
    empty_database(lab.folder / "mlruns/mlflow.db")
    server = lab.start("ui", "--port", port := free_port(), start_new_session=True)
    assert server.stdout.readline() == f"http://127.0.0.1:{port}\n"
    wait_until(lambda: answers(port), every=0.2, process=server)
    os.killpg(server.pid, signal.SIGINT)
    _, complaints = server.communicate()
    assert (server.returncode, "Traceback" in complaints) == (0, False), complaints
    lab.require_no_process_left()


def test_a_run_waits_for_mlflow_only_if_the_results_the_settings_or_the_database_changed(lab, database, monkeypatch):
    requests, tell = [], Tracker._tell
    monkeypatch.setattr(Tracker, "_tell", lambda self, message: (requests.append(message), tell(self, message)))

    def waits(*overrides):
        requests.clear()
        orchestrator.run("exp.yaml", "mlflow.traces=1", *overrides)
        return any(message.get("request") == "finish" for message in requests)

    assert [waits(), waits()] == [True, False]
    empty_database(database)
    assert [waits(), len(runs(database, "exp")), waits()] == [True, 3, False]
    assert waits("agents.gpt.concurrency=1")
    assert waits("agents.gpt.concurrency=1", "mlflow.experiment=other")
    assert len(runs(database, "other")) == 3


def test_an_error_that_is_tried_again_gets_a_new_trace_though_the_summary_is_the_same(lab, database):
    lab.write(
        "down.py",
        """
        from pathlib import Path
        from orchestrator import Agent, Outcome

        class Down(Agent):
            def solve(self, task):
                return Outcome.error(Path(__file__).with_name("why").read_text(), retry=False)
        """,
    )
    lab.experiment({"down": {"kind": "./down.py:Down"}}, mlflow={})
    for why in ("first", "second"):
        (lab.folder / "why").write_text(why)
        orchestrator.run("exp.yaml")
    with contextlib.closing(sqlite3.connect(database)) as connection:
        spans = connection.execute("SELECT trace_id FROM spans WHERE content LIKE '%second%'").fetchall()
    assert len(set(spans)) == 4


def test_hidden_numpy_values_reach_the_verifier_as_they_are_and_can_be_traced(lab, database):
    lab.write(
        "world.py",
        """
        import numpy as np
        from orchestrator import Environment, Outcome, Step, Task

        TRUTHS = [1.5, np.float64(1.5), [np.str_("1.5")], {"a": (np.float64(1.5),)}]

        def check(given):
            number = given.hidden["number"]
            return Outcome.scored(repr(given.hidden["truth"]) == repr(TRUTHS[number]))

        class Numbers(Environment):
            def tasks(self):
                for number, truth in enumerate(TRUTHS):
                    unread = {"unread": {1, 2}} if number == 0 else {}
                    yield Task(f"t{number}", "Say 1.5", hidden={"truth": truth, "number": number, **unread})

            def steps(self, task):
                return [Step(check, reads=["truth", "number"])]
        """,
    )
    experiment = {"environments": {"a": {"kind": "./world.py:Numbers"}}, "agents": {"nothing": {"kind": "nothing"}}}
    assert orchestrator.run(experiment)["score"].to_pylist() == [1, 1, 1, 1]
