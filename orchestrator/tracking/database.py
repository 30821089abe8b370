"""Creates MLflow's SQLite database, and writes runs and traces to it in bulk.

MLflow's client has no call for many runs, and takes 40 ms for each. Its five tables of runs are plain, so the runs of
single trials are written to them directly. A test compares the rows with those that the client writes.
"""

import contextlib
import functools
import math
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import TraceInfo

_BUSY_SECONDS = 60


class RunUpdate(NamedTuple):
    """A run's state, with the parameters, metrics and tags that MLflow does not have yet."""

    run_id: str
    name: str
    status: str
    start_ms: int
    end_ms: int | None
    params: Mapping[str, str]
    metrics: Mapping[str, float]
    tags: Mapping[str, str]


def _never_sync(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous = OFF")


def create(path: Path) -> None:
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


@contextlib.contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(path, _BUSY_SECONDS)) as connection, connection:
        yield connection


def write_runs(path: Path, experiment_id: str, artifact_location: str, updates: Sequence[RunUpdate]) -> None:
    """Creates or updates the runs, all or none."""
    now = int(time.time() * 1000)
    runs = [
        (*run[:5], f"{artifact_location.rstrip('/')}/{run.run_id}/artifacts", int(experiment_id)) for run in updates
    ]
    metrics = [
        (run.run_id, name, 0 if math.isnan(value) else value, math.isnan(value), now)
        for run in updates
        for name, value in run.metrics.items()
    ]
    with _transaction(path) as connection:
        connection.executemany(
            """
            INSERT INTO runs (run_uuid, name, status, start_time, end_time, artifact_uri, experiment_id,
                              lifecycle_stage, user_id, source_type, source_name, source_version, entry_point_name)
            VALUES (?, ?, ?, ?, ?, ?, ?, 'active', 'unknown', 'UNKNOWN', '', '', '')
            ON CONFLICT (run_uuid) DO UPDATE SET status = excluded.status, end_time = excluded.end_time
            """,
            runs,
        )
        for table in ("metrics", "latest_metrics"):
            columns = "run_uuid, key, value, is_nan, timestamp, step"
            connection.executemany(f"INSERT OR REPLACE INTO {table} ({columns}) VALUES (?, ?, ?, ?, ?, 0)", metrics)
        for table in ("params", "tags"):
            rows = ((run.run_id, *pair) for run in updates for pair in getattr(run, table).items())
            connection.executemany(f"INSERT OR REPLACE INTO {table} (run_uuid, key, value) VALUES (?, ?, ?)", rows)


def delete_runs(path: Path, run_ids: Sequence[str]) -> None:
    """Marks the runs as deleted, as MLflow's client does."""
    now = int(time.time() * 1000)
    with _transaction(path) as connection:
        statement = "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?"
        connection.executemany(statement, ((now, run_id) for run_id in run_ids))


def start_traces(store: Any, infos: Sequence[TraceInfo]) -> None:
    """Creates the traces, all or none, in MLflow's `SqlAlchemyStore`. None of them may exist yet.

    MLflow's own code makes the rows, but it is lent one session that writes them all at its end. That takes a quarter
    of the time of a transaction for each.
    """
    with (
        store.ManagedSessionMaker(read_only=False) as session,
        patch.object(store, "get_experiment", functools.cache(store.get_experiment)),
        patch.object(store, "ManagedSessionMaker", lambda **_: contextlib.nullcontext(session)),
        patch.object(session, "flush"),
    ):
        for info in infos:
            store.start_trace(info)
