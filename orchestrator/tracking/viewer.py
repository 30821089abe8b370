"""`benchgrid ui`: MLflow's own server, on loopback and with its telemetry off."""

import os
import socket
import sys

from orchestrator import terminal
from orchestrator.api import BadInput
from orchestrator.experiment import Tracking
from orchestrator.tracking import QUIET, sqlite_path, tracking_uri, without_password

_HOST = "127.0.0.1"


def serve(settings: Tracking, port: int) -> None:
    """Becomes the server, unless the runs are on one already."""
    uri = tracking_uri(settings)
    if uri.startswith(("http:", "https:", "databricks")):
        return terminal.say(f"The runs are on a tracking server: {without_password(uri)}")
    if (database := sqlite_path(uri)) and not database.is_file():
        raise BadInput(f"{database} does not exist. `benchgrid run` makes it; or name the experiment file.")
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise BadInput(f"--port {port}: {os.strerror(error.errno or 0)}. Choose another.") from None
    terminal.say(f"MLflow is starting at http://{_HOST}:{port}/#/experiments. Ctrl-C stops it.")
    sys.stdout.flush()
    # In the environment, since an address may hold a password.
    variables = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = [f"--host={_HOST}", f"--port={port}", "--workers=1", "--uvicorn-opts=--log-level warning"]
    os.execve(
        sys.executable, [sys.executable, "-P", "-m", "mlflow", "server", *options], os.environ | QUIET | variables
    )
