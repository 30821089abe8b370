"""A private Ray on this machine: loopback only, behind a token, and silent towards the outside."""

import contextlib
import logging
import os
import re
import secrets
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

from actors.programs import scratch
from actors.workers import die_with_node

WORKER_ENVIRONMENT = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # Plug-ins keep the GPUs that the user's shell shows them.
    # Ray would kill the watchdogs, which are there to end a dead worker's programs.
    "RAY_kill_child_processes_on_worker_exit": "0",
}
# Ray reads its token once in a process, so every Ray that this process starts has the same one.
_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray's switch for binding to loopback, on Linux too.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the folder and build an environment.
    **WORKER_ENVIRONMENT,
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_NODE_CHILD = re.compile(r"^--(\w+_agent|python_worker)_command=")


@contextlib.contextmanager
def embedded_ray() -> Iterator[Callable[[], bool]]:
    """Runs Ray for the length of the block, and gives a function that tells whether it is still alive.

    A Ray that the calling program has already started is used as it is.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield lambda: True
        return
    with contextlib.ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _ENVIRONMENT))
        if not shutil.which("bash"):
            # Ray starts its workers through bash, and would wait for ever.
            os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), os.defpath])
        import ray

        scratch.remove_abandoned()
        folder = str(stack.enter_context(scratch.scratch()))
        stack.enter_context(patch.object(sys, "excepthook", sys.excepthook))
        stack.callback(ray.shutdown, wait_for_processes=True)
        _start(folder)
        yield ray._private.worker._global_node.remaining_processes_alive  # type: ignore[attr-defined]


def _start(folder: str) -> None:
    """Starts a Ray head without the parts that reach the network, print, or outlive the driver."""
    import ray
    from ray._private import ray_constants, services, utils, worker
    from ray._private.accelerators.tpu import TPUAcceleratorManager
    from ray._private.node import Node
    from ray.job_config import JobConfig

    start_process = services.start_ray_process
    tie = shlex.join([sys.executable, "-I", "-S", die_with_node.__file__])

    def start_tied(command: list[str], *arguments: Any, **options: Any) -> Any:
        words = [_NODE_CHILD.sub(lambda flag: f"{flag[0]}{tie} ", word) for word in command]
        return start_process(words, *arguments, **options)

    on_terminate = signal.getsignal(signal.SIGTERM)
    with (
        # The dashboard process asks cloud metadata addresses where it runs, even with the dashboard and usage
        # statistics off. Nothing here needs it, so it is never started. Finding a TPU would ask them too.
        patch.object(Node, "start_api_server", lambda *_, **__: None),
        patch.object(TPUAcceleratorManager, "get_current_node_num_accelerators", staticmethod(lambda: 0)),
        patch.object(services, "start_ray_process", start_tied),
        # Each node's agent would otherwise spend seconds loading the dashboard's reporters.
        patch.object(utils, "get_dashboard_dependency_error", ImportError),
        patch.object(Node, "start_monitor", lambda _: None),
        patch.object(Node, "start_log_monitor", lambda _: None),
        # The calling program may have imported Ray before the environment was set.
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # Both would print to standard output.
        patch.object(worker, "print_worker_logs", lambda *_: None),
        patch.object(worker, "listen_error_messages", lambda *_: None),
        # This and `_client_job` keep the script's folder and the working directory off the workers' import path.
        patch.object(sys, "argv", [sys.executable]),
    ):
        compiled: Any = ray._raylet
        compiled.Config.initialize("")
        compiled.AuthenticationTokenLoader.instance().reset_cache()
        ray.init(
            address="local",
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            object_store_memory=512 * 2**20,
            job_config=JobConfig(_client_job=True),
            _temp_dir=folder,
        )
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)
