"""MLflow is a view of the store, written by a process of its own so that it can neither slow nor stop a sweep."""

import contextlib
import itertools
import json
import os
import queue
import re
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Literal

from actors import clock
from orchestrator.experiment import Tracking
from orchestrator.store.bucket import Location

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_ENVIRONMENT = {
    **QUIET,
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # A retried request could create a run twice. The next catch-up is the retry.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
}
_AUTO_TRIAL_RUNS = 2000
_SILENCE_SECONDS = {"local": 120, "remote": 10}
"""How long a finished sweep waits for a writer that shows no progress."""


def seconds_between(elapsed: float) -> float:
    """Catch-ups come often in a short run, since the command has to wait for all that the last one finds."""
    return min(max(elapsed / 15, 2), 15)


def has_trial_runs(trial_runs: Literal["auto"] | bool, trials: int) -> bool:
    return trials <= _AUTO_TRIAL_RUNS if trial_runs == "auto" else trial_runs


def tracking_uri(settings: Tracking) -> str:
    uri = settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlruns/mlflow.db"
    path = sqlite_path(uri)
    return f"sqlite:///{path.absolute()}" if path else uri


def sqlite_path(uri: str) -> Path | None:
    return Path(os.path.expanduser(uri.removeprefix("sqlite:///"))) if uri.startswith("sqlite:///") else None


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


class Tracker:
    """The driver's handle on the writer, which ends as soon as this process does."""

    def __init__(self, settings: Tracking, revisions: Location, store_id: str) -> None:
        self.uri = tracking_uri(settings) if settings.enabled else None
        self._news: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._heard: deque[float] = deque(maxlen=200)
        self._process: subprocess.Popen[str] | None = None
        if self.uri:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "orchestrator.tracking.writer"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | _ENVIRONMENT,
                text=True,
                process_group=0,
            )
            threading.Thread(target=self._listen, daemon=True).start()
            # Through the pipe, since an address may hold a password.
            self._tell(json.dumps([self.uri, str(revisions), store_id, settings.trial_runs]))

    @property
    def shown_uri(self) -> str | None:
        return self.uri and without_password(self.uri)

    @property
    def pace(self) -> float | None:
        """The seconds that writing one run takes, once there have been enough to tell."""
        gaps = [later - earlier for earlier, later in itertools.pairwise(self._heard.copy())]
        return median(gaps) if len(gaps) > 30 else None

    def _listen(self) -> None:
        assert self._process and self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._heard.append(clock.now())
                self._news.put(line.strip())
        self._news.put(None)

    def _tell(self, line: str) -> None:
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                print(line, file=self._process.stdin, flush=True)

    def catch_up(self) -> None:
        self._tell("catch up")

    def finish(self, cancelled: Callable[[], bool], on_slow: Callable[[], None]) -> str | None:
        """Waits for the last catch-up while it makes progress. Gives the reason if MLflow is left behind."""
        if not self.uri:
            return None
        self._tell("finish")
        began = heard = clock.now()
        patience = _SILENCE_SECONDS["local"]
        while not cancelled():
            if began and clock.now() - began > 5:
                began = 0
                on_slow()
            try:
                line = self._news.get(timeout=0.1)
            except queue.Empty:
                if clock.now() - heard > patience:
                    return "it does not answer"
                continue
            if line is None:
                return "its writer ended early"
            if line.startswith("finished"):
                return without_password(line.removeprefix("finished").strip()) or None
            heard, patience = clock.now(), _SILENCE_SECONDS["local" if sqlite_path(self.uri) else "remote"]
        return "writing was interrupted"

    def close(self) -> None:
        if self._process and self._process.stdin:
            self._process.kill()
            self._process.wait()
            with contextlib.suppress(OSError):
                self._process.stdin.close()
