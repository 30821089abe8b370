"""The process that writes to MLflow. It reads requests from standard input, and reports on standard output.

Each request and each report is a line of JSON. The first line of input holds the arguments.
"""

import gc
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any


def _read_input(requests: queue.SimpleQueue[dict[str, Any]], evidence: queue.SimpleQueue[dict[str, Any]]) -> None:
    for line in sys.stdin:
        if line.endswith("\n"):
            message = json.loads(line)
            (requests if message.keys() & {"arguments", "request"} else evidence).put(message)
    os._exit(0)  # The driver is gone.


def main() -> None:
    # Only reports may reach the driver, whatever MLflow or one of its plug-ins prints.
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def report(event: str, **details: object) -> None:
        print(json.dumps({"event": event, **details}), file=reports, flush=True)

    os.nice(15)  # The sweep comes first.
    # Slurm and Ray signal every process of a job, and the driver still has results to hand over.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    evidence: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=_read_input, args=[requests, evidence], daemon=True).start()
    gc.set_threshold(500_000)  # With Python's own 700, the collector takes a fifth of MLflow's import.
    from orchestrator.experiment import Tracking
    from orchestrator.store.bucket import locate
    from orchestrator.sweep.mlflow_changes import changes_in
    from orchestrator.tracking.mirror import Mirror
    from orchestrator.tracking.problems import describe_problem

    gc.freeze()
    gc.set_threshold(50_000)

    def fetch(numbers: Sequence[int]) -> Iterator[dict[str, Any]]:
        """Asks the driver for a few trials' evidence at a time, so that little of it waits in memory."""
        for start in range(0, len(numbers), 20):
            report("wants", trials=(wanted := numbers[start : start + 20]))
            yield from (evidence.get() for _ in wanted)

    settings, revisions, store_id = requests.get()["arguments"]
    report("ready")
    mirror = None
    while True:
        # One catch-up serves all the requests that have queued up.
        pending = [requests.get() for _ in range(max(requests.qsize(), 1))]
        problem = ""
        try:
            if not mirror:
                mirror = Mirror(Tracking(**settings), locate(revisions), store_id, changes_in, lambda: report("wrote"))
            mirror.catch_up(fetch if pending[-1].get("has_evidence") else None)
        except Exception as error:
            # A failed request may still have taken effect, so what was known of the server is dropped.
            mirror, problem = None, describe_problem(error, settings["uri"])
        if pending[-1]["request"] == "finish":
            report("finished", problem=problem)


if __name__ == "__main__":
    main()
