"""The process that writes to MLflow. It reads requests from standard input, and reports on standard output as JSON."""

import json
import os
import queue
import signal
import sys
import threading


def _read_requests(requests: queue.SimpleQueue[str]) -> None:
    for line in sys.stdin:
        requests.put(line.strip())
    os._exit(0)  # The driver is gone.


def main() -> None:
    # Only reports may reach the driver, whatever MLflow or one of its plug-ins prints.
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def report(event: str, problem: str = "") -> None:
        print(json.dumps({"event": event, "problem": problem}), file=reports, flush=True)

    os.nice(15)  # The sweep comes first.
    # Slurm and Ray signal every process of a job, and the driver still has results to hand over.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    uri, revisions, store_id, trial_runs = json.loads(sys.stdin.readline())
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=[requests], daemon=True).start()
    from orchestrator.store.bucket import locate
    from orchestrator.tracking.mirror import Mirror

    report("ready")
    mirror = None
    while True:
        # One catch-up serves all the requests that have queued up.
        pending = [requests.get() for _ in range(max(requests.qsize(), 1))]
        problem = ""
        try:
            mirror = mirror or Mirror(uri, locate(revisions), store_id, trial_runs, lambda: report("wrote"))
            mirror.catch_up()
        except Exception as error:
            # A failed request may still have taken effect, so what was known of the server is dropped.
            mirror, problem = None, " ".join(f"{type(error).__name__}: {error}".split())[:300]
        if "finish" in pending:
            report("finished", problem)


if __name__ == "__main__":
    main()
