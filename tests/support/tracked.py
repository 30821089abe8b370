"""Reads what MLflow holds, through its own client."""

import contextlib
import socket
import subprocess
from types import SimpleNamespace

from tests.support import forks
from tests.support.lab import wait_until


def runs(database, experiment):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{database}")
    found = client.get_experiment_by_name(experiment)
    return [
        SimpleNamespace(
            id=run.info.run_id,
            experiment=found.experiment_id,
            name=run.info.run_name,
            status=run.info.status,
            artifacts=run.info.artifact_uri.removeprefix("file://"),
            params=run.data.params,
            metrics=run.data.metrics,
            tags=run.data.tags,
        )
        for run in (client.search_runs([found.experiment_id]) if found else ())
    ]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    import requests

    with contextlib.suppress(requests.RequestException):
        return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok


@contextlib.contextmanager
def mlflow_server(lab, database, port):
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = [f"--backend-store-uri=sqlite:///{database}", f"--port={port}", "--workers=1"]
    server = subprocess.Popen(
        [forks.python("mlflow"), "-m", "mlflow", "server", *options],
        cwd=lab.folder,
        env=lab.environment | quiet,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        wait_until(lambda: answers(port), every=0.2, process=server)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()
