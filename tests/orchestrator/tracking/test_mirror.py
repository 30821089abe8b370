"""What MLflow's runs hold, for results that are made from rows alone."""

import contextlib
import json
import math
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.support.results import store_results, store_scores
from tests.support.tracked import catch_up, client_of, empty_database, runs

pytestmark = pytest.mark.slow
CHAT = {"kind": "chat", "model": "openai/small", "base_url": "http://127.0.0.1:9/v1"}


@pytest.fixture
def database(lab):
    return empty_database(lab.folder / "runs.db")


def agents(database, search=""):
    return {run.params["agent"]: run for run in runs(database, "exp", search) if "agent" in run.params}


def test_a_figure_that_no_longer_applies_does_not_linger(lab, database):
    store_scores(lab, {"a": [[1]] * 8, "b": [[0]] * 8})
    catch_up(database)
    store_scores(lab, {"a": [[0]] * 8, "b": [[1]] * 8}, resumed=True)
    catch_up(database)
    behind = {name: run.metrics["vs_leader.difference"] for name, run in agents(database).items()}
    assert behind == pytest.approx({"a": -1, "b": math.nan}, nan_ok=True)


def test_a_setting_that_only_a_later_revision_has_is_unset_in_the_earlier(lab, database):
    lab.questions(2)
    for settings in ({}, {"temperature": 0.5, "extra": {"top_k": 3}}):
        lab.experiment({"gpt": CHAT | settings})
        store_results(lambda *_: {})
        catch_up(database)
    first, second = (agents(database, f"params.revision = '{number}'")["gpt"] for number in (1, 2))
    assert [(run.params["temperature"], run.params["extra.top_k"]) for run in (first, second)] == [
        ("unset", "unset"),
        ("0.5", "3"),
    ]
    assert (first.tags["latest"], second.tags["latest"]) == ("false", "true")
    assert not {"memory_mb", "network", "max_turns", "processes"} & second.params.keys()


def test_a_run_lasts_as_long_as_its_work_and_warns_of_stopped_replies(lab, database):
    lab.questions(6)
    lab.experiment({"a": {"kind": "nothing"}})
    stops = {"t0": "cut_off", "t1": "cut_off", "t2": "refused", "t3": "overlong"}
    store_results(lambda _, task, __: {"seconds": 90.0, "metrics": [(stops.get(task, "turns"), 1)]})
    catch_up(database)
    run = agents(database)["a"]
    assert [run.metrics[name] for name in ("cut_off", "refused", "overlong")] == [2, 1, 1]
    assert run.tags["warning"] == "Of 6 trials: 2 cut off, 1 refused, 1 with too long a prompt"
    assert (run.seconds, {trial.seconds for trial in runs(database, "exp-trials")}) == (540, {90})


def test_a_new_revision_says_what_changed_and_leaves_only_its_own_zeros(lab, database):
    lab.questions(12)
    name = "![a](http://127.0.0.1:9/`)"
    lab.experiment({name: {"kind": "nothing"}, "b": {"kind": "nothing"}})
    store_results(lambda agent, *_: {"score": float(agent == "b")})
    catch_up(database)
    superseded = next(run for run in runs(database, "exp-trials") if run.name == f"{name} on t0 #0")
    store_results(lambda agent, task, _: {"score": 1.0, "key": "new"} if agent == "b" or task != "t5" else {})
    catch_up(database)
    assert [run.params["task"] for run in runs(database, "exp-trials", "metrics.score = 0")] == ["t5"]
    assert client_of(database).get_run(superseded.id).data.metrics["score"] == 0

    (second,) = runs(database, "exp", "attributes.run_name = 'revision 2'")
    said = second.tags["mlflow.note.content"]
    assert "Since revision 1: 11 trials changed" in said
    assert f"`` {name} on sums ``: 0.0 → 91.7; 11 rose and 0 fell." in said
    assert "No longer holds: ` b ` is better than" in said
    assert len(json.loads(Path(second.artifacts, "changes.json").read_text())["data"]) == 11

    client_of(database).set_tag(second.id, "mlflow.note.content", "For the paper")
    store_results(lambda *_: {"score": 1.0, "key": "new"}, resumed=True)
    catch_up(database)
    (second,) = runs(database, "exp", "attributes.run_name = 'revision 2'")
    assert (second.metrics["changed_trials"], second.tags["mlflow.note.content"]) == (12, "For the paper")


def test_two_experiments_share_one_of_mlflows_without_touching_each_others_runs(lab, database):
    for name in ("one", "two"):
        store_scores(lab, {"a": [[1]] * 2}, name=name)
        catch_up(database, experiment="/Shared/lab")
    store_results(lambda *_: {"key": "new"})
    catch_up(database, experiment="/Shared/lab")
    revisions = {run.name for run in runs(database, "/Shared/lab") if "agent" not in run.params}
    assert revisions == {"one revision 1", "two revision 1", "two revision 2"}
    assert sorted(run.metrics["score"] for run in runs(database, "/Shared/lab-trials")) == [0, 0, 1, 1]


def test_artifacts_that_cannot_be_stored_cost_no_metric_and_come_later(lab, database):
    store_scores(lab, {"a": [[1]] * 2, "b": [[0]] * 2})
    obstacle = lab.write("artifacts", "a file where the folder should be")
    with pytest.raises(OSError):
        catch_up(database)
    assert {name: run.metrics["score"] for name, run in agents(database).items()} == {"a": 1, "b": 0}
    assert len(runs(database, "exp-trials")) == 4
    obstacle.unlink()
    catch_up(database)
    assert all(Path(run.artifacts, "trials.parquet").exists() for run in agents(database).values())


def rows_in(path):
    """Every row of a database. Ids, times and places differ, so it is only noted whether they are there."""
    found, varying = {}, ("uuid", "time", "timestamp", "_uri", "_location", "_at", "assessment_id")
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            found[table] = sorted(
                repr({name: bool(value) if name.endswith(varying) else value for name, value in dict(row).items()})
                for row in connection.execute(f"SELECT * FROM {table}")
            )
    return found


def test_traces_written_in_bulk_have_the_rows_that_mlflows_client_writes(lab):
    from mlflow.entities import Feedback, TraceInfo, TraceLocation, TraceState
    from mlflow.tracing.client import TracingClient

    from orchestrator.tracking.database import start_traces

    def info(number):
        return TraceInfo(
            f"tr-{number:032}",
            TraceLocation.from_experiment_id("0"),
            1000 + number,
            TraceState.OK,
            request_preview="it's",
            trace_metadata={"mlflow.sourceRun": "a", "mlflow.trace.cost": '{"total_cost": 0.5}'},
            tags={"task": str(number), "mlflow.traceName": "name"},
            assessments=[Feedback("score", 0.5, rationale="why"), Feedback("verdict", "wrong")],
        )

    bulk, client = (TracingClient(f"sqlite:///{empty_database(lab.folder / name)}") for name in ("bulk.db", "one.db"))
    start_traces(bulk.store, [info(0), info(1)])
    bulk.start_trace(info(2))
    for number in range(3):
        client.start_trace(info(number))
    assert len(rows_in("bulk.db")["assessments"]) == 6
    assert rows_in("bulk.db") == rows_in("one.db")


def test_runs_written_in_bulk_have_the_rows_that_mlflows_client_writes(lab):
    from orchestrator.tracking.runs import DesiredRun, Runs

    def desired(identity, status, **metrics):
        values = {"params": {"task": "it's"}, "metrics": metrics, "tags": {"a/b": "c\0"}, "description": "d"}
        return DesiredRun(identity=identity, name=identity, status=status, seconds=1.5, **values)

    def rows_of(path, is_bulk):
        written = Runs(client_of(empty_database(path)), "exp", path if is_bulk else None, lambda: None)
        written.write_all([desired("kept", "FAILED", old=1), desired("gone", "FINISHED", score=1)])
        written.write_all([desired("kept", "FINISHED", score=0.5)])
        written.delete_all(["gone"])
        return rows_in(path)

    assert rows_of(lab.folder / "bulk.db", True) == rows_of(lab.folder / "client.db", False)
    (kept,) = runs("bulk.db", "exp")
    assert (kept.seconds, kept.artifacts.split("/")[-2:]) == (1.5, [kept.id, "artifacts"])


def test_the_first_releases_runs_are_kept_and_brought_up_to_date(lab, database):
    """released_runs.jsonl is what that release wrote to MLflow for the store that it made."""
    from mlflow.entities import Metric, Param

    shutil.copytree(Path(__file__).parents[1] / "store/format_1", lab.folder, dirs_exist_ok=True)
    (lab.folder / "store").rename(lab.folder / "results")
    client, released = client_of(database), set()
    ids = {name: client.create_experiment(name, (lab.folder / name).as_uri()) for name in ("study", "study-trials")}
    for run in map(json.loads, Path(__file__).with_name("released_runs.jsonl").read_text().splitlines()):
        released.add(run_id := client.create_run(ids[run["experiment"]], tags=run["tags"]).info.run_id)
        metrics = [Metric(name, value, 1, 0) for name, value in run["metrics"].items()]
        client.log_batch(run_id, metrics, [Param(*pair) for pair in run["params"].items()])
        client.set_terminated(run_id, run["status"])
    scores = {run.id: run.metrics.get("score") for run in runs(database, "study")}
    catch_up(database, "study.yaml")
    assert {run.id: run.metrics.get("score") for run in runs(database, "study")} == scores
    trials = runs(database, "study-trials")
    assert len(trials) == 12 and {run.id for run in trials} <= released
    assert all(run.seconds == round(run.metrics["seconds"], 3) for run in trials)
    assert {run.params["max_tokens"] for run in runs(database, "study", "params.agent = 'script'")} == {"unset"}
