"""Makes MLflow match an experiment's revisions. It can be stopped anywhere and run again without duplicates.

Each run is created with its identity as a tag, and gets the digest of its content as the last thing written.
"""

import contextlib
import functools
import hashlib
import json
import math
import os
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from orchestrator import keys
from orchestrator.store import locks
from orchestrator.store.bucket import Location
from orchestrator.store.revisions import Revision, Revisions
from orchestrator.tracking.settings import has_trial_runs, sqlite_path

_TABLE_ROWS = 5000
_LONGEST_NAME = 250
_LONGEST_VALUE = 6000
_LOCK_WAIT_SECONDS = 24 * 3600
_IDENTITY_TAG, _CONTENT_TAG = "benchgrid.id", "benchgrid.content"
_STATUSES = {"running": "RUNNING", "complete": "FINISHED", "incomplete": "FAILED", "interrupted": "KILLED"}
_AGAINST_LEADER = ("difference", "ci_low", "ci_high", "p_value", "p_holm")
_TRIAL_FIGURES = ("score", "cost_usd", "seconds", "queued_seconds", "attempts", "input_tokens", "output_tokens")


@dataclass(frozen=True)
class _DesiredRun:
    """An MLflow run as the store says that it should be."""

    identity: str
    name: str
    status: str
    params: Mapping[str, Any]
    metrics: Mapping[str, Any]
    tags: Mapping[str, Any] = field(default_factory=dict)

    @property
    def content(self) -> str:
        return keys.digest([self.status, self.params, self.metrics, self.tags])


@dataclass
class _ExistingRun:
    """An MLflow run as it was last read or written."""

    run_id: str
    content: str | None
    """The digest of the `_DesiredRun` that was last written in full, if any was."""
    params: dict[str, str]
    metrics: dict[str, float]


def _mlflow_name(name: str) -> str:
    """The name with whatever MLflow forbids in a parameter's or metric's name replaced."""
    return re.sub(r"[^\w.\- ]|\.(?=\.)", "_", name).strip(".")[:_LONGEST_NAME] or "_"


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings as pairs of a dotted name and a text. Settings that are None are left out."""
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield _mlflow_name(prefix + name), (value if isinstance(value, str) else json.dumps(value))[:_LONGEST_VALUE]


def _metrics_of(cell: Mapping[str, Any]) -> dict[str, Any]:
    """A cell's figures by metric name. Values that are not numbers are dropped when the run is written."""
    figures = {"score": cell["score"]}  # MLflow plots the first.
    for group in ("headline", "repeated"):
        figures |= cell.get(group, {})
        for name, (low, high) in cell.get(f"{group}_intervals", {}).items():
            figures |= {f"{name}.ci_low": low, f"{name}.ci_high": high}
    against = cell.get("vs_leader") or {}
    return figures | {f"vs_leader.{name}": against.get(name) for name in _AGAINST_LEADER} | dict(cell)


def _never_sync(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous = OFF")


def _create_database(path: Path) -> None:
    """Creates MLflow's SQLite database, unless it exists.

    MLflow's migrations cannot resume after a kill, so the database is built under another name and then renamed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        draft, whole = (path.with_name(f".{path.name}.{stage}") for stage in ("draft", "whole"))
        for leftover in path.parent.glob(f".{path.name}.[dw]*"):
            leftover.unlink()
        # Hundreds of syncs of a draft would hold up the store's own.
        sqlalchemy.event.listen(sqlalchemy.Engine, "connect", _never_sync)
        try:
            MlflowClient(f"sqlite:///{draft}").search_experiments()
        finally:
            sqlalchemy.event.remove(sqlalchemy.Engine, "connect", _never_sync)
        with contextlib.closing(sqlite3.connect(draft)) as connection:
            connection.execute("VACUUM INTO ?", [str(whole)])
        os.replace(whole, path)
        for leftover in path.parent.glob(f".{path.name}.draft*"):
            leftover.unlink()


class _Runs:
    """The runs of one MLflow experiment, by identity."""

    def __init__(self, client: MlflowClient, name: str, database: Path | None, on_write: Callable[[], None]) -> None:
        self._client = client
        self._on_write = on_write
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            raise RuntimeError(f'the experiment "{name}" is deleted; restore it, or purge it with `mlflow gc`')
        self._experiment = found.experiment_id if found else None
        if not found:
            artifacts = (database.parent / "artifacts" / keys.digest(name)[:12]).as_uri() if database else None
            # Tells the UI that this experiment holds runs, not traces.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            self._experiment = client.create_experiment(name, artifacts, tags)
        self._existing: dict[str, _ExistingRun] = {}
        token = None
        while True:
            page = client.search_runs([self._experiment], max_results=1000, page_token=token)
            for run in page:
                existing = _ExistingRun(
                    run.info.run_id, run.data.tags.get(_CONTENT_TAG), run.data.params, run.data.metrics
                )
                self._existing[run.data.tags.get(_IDENTITY_TAG, "")] = existing
            on_write()
            if not (token := page.token):
                break

    def is_up_to_date(self, desired: _DesiredRun) -> bool:
        return desired.identity in self._existing and self._existing[desired.identity].content == desired.content

    def ensure(self, desired: _DesiredRun, parent: str | None = None) -> str:
        """Gives the run's id in MLflow, after creating an empty run if there is none."""
        if desired.identity not in self._existing:
            tags = {_IDENTITY_TAG: desired.identity, **({"mlflow.parentRunId": parent} if parent else {})}
            run = self._client.create_run(self._experiment, tags=tags, run_name=desired.name[:_LONGEST_NAME])
            self._existing[desired.identity] = _ExistingRun(run.info.run_id, None, {}, {})
        return self._existing[desired.identity].run_id

    def write(
        self,
        desired: _DesiredRun,
        parent: str | None = None,
        trials: pa.Table | None = None,
        report: bytes | None = None,
    ) -> None:
        """Brings a run up to date, with `trials` and `report` as its artifacts."""
        if self.is_up_to_date(desired):
            return
        run_id = self.ensure(desired, parent)
        existing = self._existing[desired.identity]
        if trials is not None:
            self._attach_trials(run_id, trials)
        if report:
            self._client.log_text(run_id, report.decode(), "report.html")
        if desired.status == "RUNNING":
            self._client.update_run(run_id, desired.status)
        else:
            self._client.set_terminated(run_id, desired.status)
        self._log_values(desired, existing)
        self._on_write()

    def _log_values(self, desired: _DesiredRun, existing: _ExistingRun) -> None:
        """Logs the metrics, parameters and tags in one request, whose content tag marks the run as up to date."""
        now, params = int(time.time() * 1000), dict(_flattened(desired.params))
        numbers = ((name, value) for name, value in desired.metrics.items() if isinstance(value, int | float))
        figures = {_mlflow_name(name): value for name, value in numbers if math.isfinite(value)}
        # A metric cannot be deleted, so one that no longer applies is overwritten.
        gone = {
            name: math.nan for name, value in existing.metrics.items() if name not in figures and not math.isnan(value)
        }
        # MLflow never lets a parameter change, but a resume may come with another concurrency or path.
        changed = {
            f"now.{name}"[:_LONGEST_NAME]: value
            for name, value in params.items()
            if existing.params.get(name, value) != value
        }
        tags = {**dict(_flattened(desired.tags)), **changed, _CONTENT_TAG: desired.content}
        self._client.log_batch(
            existing.run_id,
            [
                Metric(name, value, now, 0)
                for name, value in (figures | gone).items()
                if existing.metrics.get(name) != value
            ],
            [Param(name, value) for name, value in params.items() if name not in existing.params],
            [RunTag(name, value) for name, value in tags.items()],
            synchronous=True,
        )
        existing.content, existing.params, existing.metrics = desired.content, params | existing.params, figures

    def _attach_trials(self, run_id: str, trials: pa.Table) -> None:
        """Logs the trials as Parquet, and the first of them as a table that MLflow's interface can show."""
        with tempfile.TemporaryDirectory() as folder:
            pyarrow.parquet.write_table(trials, Path(folder, "trials.parquet"))
            shown = trials.slice(0, _TABLE_ROWS).drop_columns(["environment", "agent", "metrics", "tags", "key"])
            table = {"columns": shown.column_names, "data": [list(row.values()) for row in shown.to_pylist()]}
            Path(folder, "trials.json").write_text(json.dumps(table))
            self._client.log_artifacts(run_id, folder)
        # `log_table` would set this too, but it appends to the table of an earlier catch-up.
        self._client.set_tag(run_id, "mlflow.loggedArtifacts", json.dumps([{"path": "trials.json", "type": "table"}]))


class Mirror:
    """Copies one experiment's revisions from the store to MLflow. `on_write` is called at each sign of progress.

    A revision becomes a parent run with a child for each cell. Runs for single trials go in a second MLflow experiment,
    NAME-trials.
    """

    def __init__(
        self,
        uri: str,
        folder: Location,
        store_id: str,
        trial_runs: Literal["auto"] | bool,
        on_write: Callable[[], None],
    ) -> None:
        database = sqlite_path(uri)
        if database:
            _create_database(database)
        client = MlflowClient(uri)
        self._revisions = Revisions(folder)
        self._store_id = store_id
        self._trial_runs = trial_runs
        self._open_experiment: Callable[[str], _Runs] = lambda suffix: _Runs(
            client, folder.name + suffix, database, on_write
        )
        self._locked = functools.partial(locks.held, folder / "mlflow.lock", _LOCK_WAIT_SECONDS)
        with self._locked():
            self._runs = self._open_experiment("")
        self._trials: _Runs | None = None

    def catch_up(self) -> None:
        """Writes whatever MLflow lacks of any revision."""
        revisions = self._revisions.all()
        with self._locked():
            for revision in revisions:
                if summary := revision.summary():
                    state = summary["state"]
                    abandoned = state == "running" and revision is not revisions[-1]
                    self._write_revision(revision, summary, "KILLED" if abandoned else _STATUSES[state])

    def _write_revision(self, revision: Revision, summary: dict[str, Any], status: str) -> None:
        cells = summary["cells"]
        totals = {
            name: sum(cell[name] for cell in cells) for name in ("trials", "scored", "failed", "error", "pending")
        }
        costs, seconds = [cell["cost_usd"] for cell in cells], summary["run_seconds"]
        per_trial = has_trial_runs(self._trial_runs, totals["trials"])
        report = revision.report()
        parent = _DesiredRun(
            revision.plan["id"],
            f"revision {revision.number}",
            status,
            {"revision": revision.number, "repeats": summary["repeats"], "limits": summary["limits"]},
            {
                **totals,
                "cost_usd": None if None in costs else sum(costs),
                "run_seconds": seconds,
                "trials_per_second": sum(cell["trials_run"] for cell in cells) / seconds if seconds else None,
            },
            {"benchgrid.summary": keys.digest([cells, per_trial, report and hashlib.sha256(report).hexdigest()])},
        )
        if self._runs.is_up_to_date(parent) or (table := revision.trials()) is None:
            return
        parent_id = self._runs.ensure(parent)
        first = 0
        for cell in cells:
            is_complete = cell["coverage"] == 1 and status != "RUNNING"
            names = {"environment": cell["environment"], "agent": cell["agent"]}
            desired = _DesiredRun(
                keys.digest([parent.identity, names]),
                f"{cell['agent']} on {cell['environment']}",
                "FINISHED" if is_complete else status,
                {**names, **cell["settings"]["agent"], "env": cell["settings"]["environment"], **parent.params},
                _metrics_of(cell),
                {"leader": (cell.get("vs_leader") or cell)["agent"]},
            )
            self._runs.write(desired, parent_id, None if status == "RUNNING" else table.slice(first, cell["trials"]))
            first += cell["trials"]
        if per_trial:
            self._write_trials(table)
        self._runs.write(parent, report=report)

    def _write_trials(self, table: pa.Table) -> None:
        """Writes a run for each trial that has ended."""
        self._trials = self._trials or self._open_experiment("-trials")
        for batch in table.filter(pc.not_equal(table["status"], "pending")).to_batches(1000):
            for trial in batch.to_pylist():
                place = {name: trial[name] for name in ("environment", "task", "agent", "repeat")}
                desired = _DesiredRun(
                    keys.digest([self._store_id, place, trial["key"]]),
                    f"{trial['agent']} on {trial['task']} #{trial['repeat']}",
                    "FAILED" if trial["status"] == "error" else "FINISHED",
                    place,
                    {**dict(trial["metrics"]), **{name: trial[name] for name in _TRIAL_FIGURES}},
                    {"tag": dict(trial["tags"]), **{name: trial[name] or "" for name in ("status", "stage", "reason")}},
                )
                self._trials.write(desired)
