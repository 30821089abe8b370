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
from orchestrator.grid.trials import Grid
from orchestrator.store.bucket import Location
from orchestrator.store.revisions import Revisions
from orchestrator.store.steps import Store
from orchestrator.tracking.evidence import evidence_of
from orchestrator.tracking.receipt import Receipt
from orchestrator.tracking.settings import QUIET, sqlite_path, tracking_uri, without_password

_ENVIRONMENT = {
    **QUIET,
    "OPENBLAS_NUM_THREADS": "1",  # Its further threads would only spin.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # A retried request could create a run twice. The next catch-up is the retry.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
}
_SLOW_SECONDS = 5
_FEWEST_GAPS_FOR_PACE = 31
_SILENCE_SECONDS = {"local": 120, "remote": 10}
"""How long a finished sweep waits for a writer that shows no progress."""


class Tracker:
    """The driver's handle on the writer process, which exits when the driver does. With MLflow off, it does nothing."""

    def __init__(self, settings: Tracking) -> None:
        """Starts the writer, which takes seconds to import MLflow, and touches nothing until `open`."""
        self.uri = tracking_uri(settings) if settings.enabled else None
        self._settings = settings
        self._reports: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._report_times: deque[float] = deque(maxlen=200)
        self._process: subprocess.Popen[str] | None = None
        self._receipt: Receipt | None = None
        if self.uri:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "orchestrator.sweep.mlflow_writer"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | _ENVIRONMENT,
                text=True,
                process_group=0,
            )
            threading.Thread(target=self._listen, daemon=True).start()

    def open(self, revisions: Location, store_id: str) -> None:
        """Tells the writer which experiment to mirror. Call this once, before any request."""
        # These go through the pipe and not the command line, since an address may hold a password.
        arguments = [self._settings.model_dump() | {"uri": self.uri}, str(revisions), store_id]
        self._tell({"arguments": arguments})
        if database := self.uri and sqlite_path(self.uri):
            self._receipt = Receipt(database, Revisions(revisions), arguments)

    @property
    def shown_uri(self) -> str | None:
        return self.uri and without_password(self.uri)

    @property
    def pace(self) -> float | None:
        """The median seconds that writing one MLflow run takes, or None until enough have been written to tell."""
        gaps = [later - earlier for earlier, later in itertools.pairwise(self._report_times.copy())]
        return median(gaps) if len(gaps) >= _FEWEST_GAPS_FOR_PACE else None

    def _listen(self) -> None:
        """Queues the writer's reports, and then None when the writer ends."""
        assert self._process and self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._report_times.append(clock.now())
                self._reports.put(line)
        self._reports.put(None)

    def _tell(self, message: object) -> None:
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                print(json.dumps(message), file=self._process.stdin, flush=True)

    def catch_up(self) -> None:
        """Asks the writer to bring MLflow up to date, without waiting for it."""
        if self._receipt:
            self._receipt.remove()
        self._tell({"request": "catch up"})

    def finish(
        self, cancelled: Callable[[], bool], on_slow: Callable[[], None], trials: tuple[Grid, Store] | None = None
    ) -> str | None:
        """Asks for a last catch-up, and waits for it. Gives the reason if MLflow is left behind, and otherwise None.

        The wait ends early if `cancelled()` is true or the writer falls silent. `on_slow` is called once if the wait
        lasts over `_SLOW_SECONDS`. `trials` are the latest revision's; without them no traces are written, since the
        store holds neither prompts nor truths.
        """
        if not self.uri or (self._receipt and self._receipt.holds()):
            return None
        self._tell({"request": "finish", "has_evidence": trials is not None})
        began = heard = clock.now()
        is_slow = False
        allowed_silence = _SILENCE_SECONDS["local"]
        while not cancelled():
            if not is_slow and clock.now() - began > _SLOW_SECONDS:
                is_slow = True
                on_slow()
            try:
                line = self._reports.get(timeout=0.1)
            except queue.Empty:
                if clock.now() - heard > allowed_silence:
                    return "it does not answer"
                continue
            if line is None:
                return "its writer ended early"
            report = json.loads(line)
            if report["event"] == "finished":
                if self._receipt and trials and not report["problem"]:
                    self._receipt.write()
                return str(report["problem"]) or None
            if report["event"] == "wants" and trials:
                for number in itertools.takewhile(lambda _: not cancelled(), report["trials"]):
                    self._tell(evidence_of(*trials, number))
            heard, allowed_silence = clock.now(), _SILENCE_SECONDS["local" if sqlite_path(self.uri) else "remote"]
        return "writing was interrupted"

    def close(self) -> None:
        if self._process and self._process.stdin:
            self._process.kill()
            self._process.wait()
            with contextlib.suppress(OSError):
                self._process.stdin.close()
