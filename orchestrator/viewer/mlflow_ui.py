"""`benchgrid ui`: MLflow's own server, on loopback and with its telemetry off."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from actors.programs.run import Launch
from orchestrator.api import BadInput
from orchestrator.engine.signals import counted_interrupts
from orchestrator.experiment import Tracking
from orchestrator.text import terminal
from orchestrator.tracking.settings import QUIET, sqlite_path, tracking_uri, without_password

_HOST = "127.0.0.1"
_MOST_LINKS = 10
_SECONDS_TO_STOP = 5


def _links(uri: str, name: str | None) -> dict[str, str]:
    """By experiment, a link to its runs: for the one called `name` if it exists, and otherwise for the first few.

    The links are needed because MLflow's first page is about traces.
    """
    from mlflow import MlflowClient

    try:
        found = MlflowClient(uri).search_experiments()
    except Exception as error:
        raise BadInput(without_password(f"mlflow.uri: cannot open {uri}: {error}".splitlines()[0])) from None
    ours = [each for each in found if each.name == name] or [each for each in found if each.experiment_id != "0"]
    return {
        each.name: f"#/experiments/{each.experiment_id}/runs?workflowType=machine_learning"
        for each in ours[:_MOST_LINKS]
    }


def serve(settings: Tracking, name: str | None, port: int) -> None:
    """Runs MLflow's server until Ctrl-C. If the runs are on a tracking server already, only prints its address.

    `name` is the experiment to print a link to. Raises `BadInput` if there is no database, or the port cannot be used.
    """
    uri = tracking_uri(settings)
    if uri.startswith(("http:", "https:", "databricks")):
        return terminal.say(f"The runs are on a tracking server: {without_password(uri)}")
    if (database := sqlite_path(uri)) and not database.is_file():
        raise BadInput(f"{database} does not exist. `benchgrid run` makes it; or name the experiment file.")
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise BadInput(f"--port {port}: {os.strerror(error.errno or 0)}. Choose another.") from None
    # The address goes in the environment, since it may hold a password.
    os.environ.update(QUIET, MLFLOW_BACKEND_STORE_URI=uri, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    links = [f"  {experiment}: http://{_HOST}:{port}/{link}" for experiment, link in _links(uri, name).items()]
    terminal.say("\n".join([f"MLflow is starting at http://{_HOST}:{port} and Ctrl-C stops it.", *links]))
    sys.stdout.flush()
    options = [f"--host={_HOST}", f"--port={port}", "--workers=1", "--uvicorn-opts=--log-level warning"]
    launch = Launch([sys.executable, "-P", "-m", "mlflow", "server", *options], os.environ, Path(), _SECONDS_TO_STOP)
    # In a session of its own the server does not get the Ctrl-C, at which MLflow would print a traceback.
    with subprocess.Popen(launch.guarded(), stdin=subprocess.DEVNULL, start_new_session=True) as server:
        with counted_interrupts() as interrupts:
            while server.poll() is None and not interrupts.count:
                time.sleep(0.1)
            server.terminate()
            server.wait()
        if server.returncode and not interrupts.count:
            raise BadInput(f"MLflow's server ended with status {server.returncode}")
