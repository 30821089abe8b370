"""Makes MLflow match an experiment's revisions. It can be stopped anywhere and run again without duplicates."""

import functools
import hashlib
import json
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from mlflow import MlflowClient

from orchestrator import keys
from orchestrator.experiment import Tracking
from orchestrator.store import locks
from orchestrator.store.bucket import Location
from orchestrator.store.revisions import Revision, Revisions
from orchestrator.tracking import database, pages
from orchestrator.tracking.parameters import Columns, numbers_in, revision_parameters
from orchestrator.tracking.problems import MlflowProblem
from orchestrator.tracking.runs import DesiredRun, Runs
from orchestrator.tracking.sample import has_ended, sample
from orchestrator.tracking.settings import TRIALS_SUFFIX, has_trial_runs, sqlite_path, tracking_uri
from orchestrator.tracking.stops import count_stops, warning_about
from orchestrator.tracking.traces import DesiredTrace, FetchEvidence, Traces, trace_id_of
from orchestrator.tracking.trial_runs import TrialRuns, cell_tag, search_for

TABLE_ROWS = 5000
_LOCK_WAIT_SECONDS = 24 * 3600
_STATUSES = {"running": "RUNNING", "complete": "FINISHED", "incomplete": "FAILED", "interrupted": "KILLED"}
_COUNTS = ("trials", "scored", "failed", "error", "pending", "not_needed")
_VALUES_TAG, _ARTIFACTS_TAG = "benchgrid.values", "benchgrid.artifacts"
"""Each holds the digest of what was last written in full: a revision's runs, and one run's artifacts."""
Json = Mapping[str, Any]


class Changes(NamedTuple):
    """How a revision differs from the one before."""

    markdown: str
    trials: Sequence[Json]
    """A row for each trial whose verdict changed."""


@dataclass(frozen=True, eq=False)
class _Snapshot:
    """A revision as its summary last described it."""

    revision: Revision
    summary: Json
    status: str
    is_latest: bool

    @property
    def identity(self) -> str:
        return str(self.revision.plan["id"])

    @property
    def cells(self) -> Sequence[Json]:
        return list(self.summary["cells"])

    def identity_of(self, cell: Json) -> str:
        """The identity of the run for a cell, or for the cell that a trial's row belongs to."""
        return keys.digest([self.identity, {name: cell[name] for name in ("environment", "agent")}])

    def cells_with_trials(self, table: pa.Table) -> Iterator[tuple[Json, pa.Table]]:
        first = 0
        for cell in self.cells:
            yield cell, table.slice(first, cell["trials"])
            first += cell["trials"]


def _row(table: pa.Table, number: int) -> Json:
    return dict(table.slice(number, 1).to_pylist()[0])


class Mirror:
    """Copies one experiment's revisions from the store to MLflow. `on_write` is called at each sign of progress.

    A revision becomes a parent run with a child for each cell, and traces. Runs for single trials go in a second MLflow
    experiment, NAME-trials. `changes_in` compares a revision with the earlier ones, which it is given too.
    """

    def __init__(
        self,
        settings: Tracking,
        folder: Location,
        store_id: str,
        changes_in: Callable[[Revision, Sequence[Revision]], Changes | None],
        on_write: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._uri = tracking_uri(settings)
        self._name = settings.experiment or folder.name
        if self._uri.startswith("databricks") and not self._name.startswith("/"):
            raise MlflowProblem("Databricks names experiments by path; set `mlflow.experiment`, as to /Shared/NAME")
        self._sqlite = sqlite_path(self._uri)
        if self._sqlite:
            database.create(self._sqlite)
        self._client = MlflowClient(self._uri)
        self._revisions = Revisions(folder)
        self._changes_in = changes_in
        # A catch-up needs these several times for one snapshot, and they are too large to keep for all.
        self._table = functools.lru_cache(1)(lambda snapshot: snapshot.revision.trials())
        self._changes = functools.lru_cache(1)(self._work_out_changes)
        self._on_write = on_write
        # Under another name, the MLflow experiment may hold other experiments' runs too.
        may_be_shared = self._name != folder.name
        self._owner = f"{store_id} {folder.name}" if may_be_shared else store_id
        self._prefix = f"{folder.name} " if may_be_shared else ""
        self._tags = {"experiment": folder.name}
        with self._locked():
            self._runs = Runs(self._client, self._name, self._sqlite, on_write)
        if pages.VIEW_TAG not in self._runs.experiment_tags:
            view = pages.saved_view(int(time.time() * 1000))
            self._client.set_experiment_tag(self._runs.experiment_id, pages.VIEW_TAG, view)
        self._trial_runs: TrialRuns | None = None

    def _locked(self) -> AbstractContextManager[locks.HeldLock]:
        return locks.held(self._revisions.folder / "mlflow.lock", _LOCK_WAIT_SECONDS)

    def catch_up(self, fetch: FetchEvidence | None = None) -> None:
        """Writes whatever MLflow lacks of any revision; with `fetch`, also the latest revision's traces.

        Artifacts come last, so that a store of artifacts that is down costs nothing else.
        """
        with self._locked():
            snapshots = list(self._snapshots())
            columns = Columns([snapshot.summary for snapshot in snapshots])
            written = [snapshot for snapshot in snapshots if self._write_values(snapshot, columns)]
            ended = [snapshot for snapshot in written if snapshot.status != "RUNNING"]
            try:
                if fetch and ended and ended[-1].is_latest:
                    self._write_traces(ended[-1], fetch)
            finally:
                for snapshot in written:
                    self._write_artifacts(snapshot)

    def _snapshots(self) -> Iterator[_Snapshot]:
        revisions = self._revisions.all()
        for revision in revisions:
            if summary := revision.summary():
                is_latest = revision is revisions[-1]
                abandoned = summary["state"] == "running" and not is_latest
                yield _Snapshot(revision, summary, "KILLED" if abandoned else _STATUSES[summary["state"]], is_latest)

    def _before(self, snapshot: _Snapshot) -> list[Revision]:
        return [revision for revision in self._revisions.all() if revision.number < snapshot.revision.number]

    def _work_out_changes(self, snapshot: _Snapshot) -> Changes | None:
        return None if snapshot.status == "RUNNING" else self._changes_in(snapshot.revision, self._before(snapshot))

    def _write_values(self, snapshot: _Snapshot, columns: Columns) -> bool:
        """Writes a revision's runs, but for their artifacts. Gives False if its trial table cannot be read."""
        summary = snapshot.summary
        everything = [[columns.parameters(summary, cell), repr(columns.metrics(cell))] for cell in snapshot.cells]
        extent = [self._settings.trial_runs, self._settings.traces] if snapshot.is_latest else None
        digest = keys.digest([snapshot.status, summary, everything, extent])
        if self._runs.tag(snapshot.identity, _VALUES_TAG) == digest:
            return True
        if (table := self._table(snapshot)) is None:
            return False
        parent_id = self._runs.write(self._revision_run(snapshot, table))
        has_runs = snapshot.is_latest and has_trial_runs(self._settings.trial_runs, len(table))
        trials_in = self._open_trial_runs().experiment_id if has_runs else None
        for cell, trials in snapshot.cells_with_trials(table):
            self._runs.write(self._agent_run(snapshot, cell, trials, columns, parent_id, trials_in))
        if snapshot.is_latest:
            self._write_trial_runs(snapshot, table, has_runs=has_runs)
        self._runs.set_tag(snapshot.identity, _VALUES_TAG, digest)
        return True

    def _revision_run(self, snapshot: _Snapshot, table: pa.Table) -> DesiredRun:
        cells, seconds, changes = snapshot.cells, snapshot.summary["run_seconds"], self._changes(snapshot)
        counts = {name: sum(cell.get(name, 0) for cell in cells) for name in _COUNTS} | count_stops(table)
        costs = [cell["cost_usd"] for cell in cells]
        figures = {
            "cost_usd": None if None in costs else sum(costs),
            "run_seconds": seconds,
            "trials_per_second": sum(cell["trials_run"] for cell in cells) / seconds if seconds else None,
            "changed_trials": changes and len(changes.trials),
        }
        return DesiredRun(
            identity=snapshot.identity,
            name=f"{self._prefix}revision {snapshot.revision.number}",
            status=snapshot.status,
            seconds=seconds,
            params=revision_parameters(snapshot.summary),
            metrics={**counts, "cost_usd": math.nan, **numbers_in(figures)},
            tags={**self._tags, "warning": warning_about(counts)},
            description=changes.markdown if changes else "",
        )

    def _agent_run(
        self, snapshot: _Snapshot, cell: Json, trials: pa.Table, columns: Columns, parent_id: str, trials_in: str | None
    ) -> DesiredRun:
        """The run for one cell. `trials_in` is the id of the experiment that holds its trials' runs, if any does."""
        stops, tag = count_stops(trials), cell_tag(self._owner, cell["environment"], cell["agent"])
        warning = warning_about({**cell, **stops})
        leader = (cell.get("vs_leader") or cell)["agent"]
        sentences = [f"**{warning}.**"] if warning else []
        if cell.get("stopped_after"):
            reason = pages.as_text(cell["stopped_because"])
            sentences.append(f"It was stopped once {cell['stopped_after']:,} tasks showed that {reason}.")
        if trials_in:
            sentences.append(f"[A run for each of its trials]({pages.runs_page(trials_in, search=search_for(tag))})")
        return DesiredRun(
            identity=snapshot.identity_of(cell),
            name=f"{cell['agent']} on {cell['environment']}",
            status="FINISHED" if cell["coverage"] == 1 and snapshot.status != "RUNNING" else snapshot.status,
            seconds=pc.sum(trials["seconds"]).as_py() or 0,
            params=columns.parameters(snapshot.summary, cell),
            metrics=columns.metrics(cell) | stops,
            tags={
                **self._tags,
                **tag,
                "leader": leader,
                pages.LATEST_TAG: json.dumps(snapshot.is_latest),
                "warning": warning,
            },
            description=" ".join(sentences),
            parent_id=parent_id,
        )

    def _open_trial_runs(self) -> TrialRuns:
        if not self._trial_runs:
            runs = Runs(self._client, self._name + TRIALS_SUFFIX, self._sqlite, self._on_write)
            self._trial_runs = TrialRuns(runs, self._runs.experiment_id, self._owner)
        return self._trial_runs

    def _sample(self, snapshot: _Snapshot, table: pa.Table) -> dict[int, Json]:
        """By number, the rows of the trials that get a trace."""
        numbers = sample(table, [cell["trials"] for cell in snapshot.cells], self._settings.traces)
        return {number: _row(table, number) for number in numbers}

    def _write_trial_runs(self, snapshot: _Snapshot, table: pa.Table, *, has_runs: bool) -> None:
        if has_runs:
            sampled = {} if snapshot.status == "RUNNING" else self._sample(snapshot, table)
            trace_ids = {number: trace_id_of(snapshot.identity, row) for number, row in sampled.items()}
            self._open_trial_runs().write(table, trace_ids)
        before = self._before(snapshot)
        if before and (has_runs or self._client.get_experiment_by_name(self._name + TRIALS_SUFFIX)):
            tables = filter(None, (revision.trials() for revision in before))
            earlier = (each for each in tables if has_trial_runs(self._settings.trial_runs or "auto", len(each)))
            self._open_trial_runs().delete_superseded(earlier, table)

    def _write_traces(self, snapshot: _Snapshot, fetch: FetchEvidence) -> None:
        """Writes the sample of traces, and says on each agent's run how many of its trials have one."""
        if not self._settings.traces or (table := self._table(snapshot)) is None:
            return
        tags = {**self._tags, "revision": str(snapshot.revision.number)}
        traces = Traces(self._uri, self._runs.experiment_id, snapshot.identity, tags, self._on_write)
        traces.delete_outdated(lambda number: _row(table, number))
        rows = self._sample(snapshot, table) | {number: _row(table, number) for number in traces.numbers}
        run_ids = {number: self._runs.id_of(snapshot.identity_of(row)) for number, row in rows.items()}
        desired = [DesiredTrace(number, row, run_ids[number]) for number, row in rows.items()]
        traces.write(desired, fetch, is_sample=len(rows) < pc.sum(has_ended(table), min_count=0).as_py())
        for cell in snapshot.cells:
            identity = snapshot.identity_of(cell)
            traced = sum(run_id == self._runs.id_of(identity) for run_id in run_ids.values())
            ended = cell["scored"] + cell["failed"] + cell["error"]
            extent = "" if traced == ended else ", a sample that favours wrong answers"
            self._runs.set_tag(identity, "traces", f"{traced:,} of {ended:,} trials{extent}")

    def _write_artifacts(self, snapshot: _Snapshot) -> None:
        """Gives each agent's run its trial table, and the revision's run the report and the changed trials."""
        report, is_over = snapshot.revision.report(), snapshot.status != "RUNNING"
        digest = keys.digest([is_over and snapshot.cells, report and hashlib.sha256(report).hexdigest()])
        if self._runs.tag(snapshot.identity, _ARTIFACTS_TAG) == digest:
            return
        if is_over and (table := self._table(snapshot)):
            for cell, trials in snapshot.cells_with_trials(table):
                self._attach_trials(snapshot.identity_of(cell), keys.digest(cell), trials)
        if (changes := self._changes(snapshot)) and changes.trials:
            self._attach_table(snapshot.identity, "changes.json", changes.trials[:TABLE_ROWS])
        if report:
            self._client.log_text(self._runs.id_of(snapshot.identity), report.decode(), "report.html")
        self._runs.set_tag(snapshot.identity, _ARTIFACTS_TAG, digest)

    def _attach_trials(self, identity: str, digest: str, trials: pa.Table) -> None:
        """Logs the trials as Parquet, and the first of them as a table, unless those with that digest are there."""
        if self._runs.tag(identity, _ARTIFACTS_TAG) == digest:
            return
        with tempfile.TemporaryDirectory() as folder:
            pyarrow.parquet.write_table(trials, Path(folder, "trials.parquet"))
            self._client.log_artifacts(self._runs.id_of(identity), folder)
        shown = trials.slice(0, TABLE_ROWS).drop_columns(["environment", "agent", "metrics", "tags", "key"])
        self._attach_table(identity, "trials.json", shown.to_pylist())
        self._runs.set_tag(identity, _ARTIFACTS_TAG, digest)

    def _attach_table(self, identity: str, name: str, rows: Sequence[Json]) -> None:
        """Logs a table that MLflow's interface can show. `log_table` would append to that of an earlier catch-up."""
        table = {"columns": list(rows[0]) if rows else [], "data": [list(row.values()) for row in rows]}
        self._client.log_text(self._runs.id_of(identity), json.dumps(table), name)
        self._runs.set_tag(identity, "mlflow.loggedArtifacts", json.dumps([{"path": name, "type": "table"}]))
        self._on_write()
