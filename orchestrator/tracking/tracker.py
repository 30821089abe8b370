"""Starts the process that writes to MLflow, and tells it when to catch up with the store."""

import contextlib
import itertools
import json
import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from statistics import median

from actors import clock
from orchestrator.experiment import Tracking
from orchestrator.store.bucket import Location
from orchestrator.tracking.settings import QUIET, sqlite_path, tracking_uri, without_password

_ENVIRONMENT = {
    **QUIET,
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # A retried request could create a run twice. The next catch-up is the retry.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
}
_SILENCE_SECONDS = {"local": 120, "remote": 10}
"""How long a finished sweep waits for a writer that shows no progress."""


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
                self._news.put(line)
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
            news = json.loads(line)
            if news["event"] == "finished":
                return without_password(news["problem"]) or None
            heard, patience = clock.now(), _SILENCE_SECONDS["local" if sqlite_path(self.uri) else "remote"]
        return "writing was interrupted"

    def close(self) -> None:
        if self._process and self._process.stdin:
            self._process.kill()
            self._process.wait()
            with contextlib.suppress(OSError):
                self._process.stdin.close()
