"""A private Ray on this machine: loopback only, behind a token, and silent towards the outside."""

import contextlib
import logging
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

from actors.programs import scratch
from actors.workers import agent_on_demand, die_with_node

WORKER_ENVIRONMENT = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # Plug-ins keep the GPUs that the user's shell shows them.
    # Ray would kill the watchdogs, which are there to end a dead worker's programs.
    "RAY_kill_child_processes_on_worker_exit": "0",
}
# Ray reads its token once in a process, so every Ray that this process starts has the same one.
PRIVATE_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the folder and build an environment.
    **WORKER_ENVIRONMENT,
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
"""For any Ray that Benchgrid starts for itself."""
_ENVIRONMENT = PRIVATE_ENVIRONMENT | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""That is Ray's switch for binding to loopback, on Linux too."""
OBJECT_STORE_BYTES = 512 * 2**20
_START_ATTEMPTS = 3
_DASHBOARD_AGENT = "--dashboard_agent_command"
_RUNTIME_ENV_AGENT = "--runtime_env_agent_command"
_QUICK_START_SECONDS = 3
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
        on_terminate = signal.getsignal(signal.SIGTERM)
        _start_with_retries(folder)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
        yield ray._private.worker._global_node.remaining_processes_alive  # type: ignore[attr-defined]


def gpus_here() -> float:
    """The GPUs of a Ray on this machine: those that CUDA_VISIBLE_DEVICES names, or else those that Ray finds."""
    with patch.dict(os.environ, {} if "ray" in sys.modules else _ENVIRONMENT):
        import ray
        from ray._private.accelerators import get_accelerator_manager_for_resource

    if ray.is_initialized():
        return float(ray.cluster_resources().get("GPU", 0))
    manager: Any = get_accelerator_manager_for_resource("GPU")
    named = manager.get_current_process_visible_accelerator_ids()
    return float(manager.get_current_node_num_accelerators() if named is None else len(set(named) - {"-1"}))


def _flags_in(command: list[str]) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in command)}


def without_dashboard_agent(command: list[str]) -> list[str]:
    """A node's command, with an idle process in place of its dashboard agent. Any other command is given unchanged.

    A node must have that agent, and waits for it to name its ports. Without a dashboard, the agent spends seconds on
    imports only to say that it has none, so that is said for it.
    """
    import ray

    flags = _flags_in(command)
    if _DASHBOARD_AGENT not in flags:
        return command
    compiled: Any = ray._raylet
    for port in ("METRICS_AGENT_PORT_NAME", "METRICS_EXPORT_PORT_NAME", "DASHBOARD_AGENT_LISTEN_PORT_NAME"):
        compiled.persist_port(flags["--session_dir"], flags["--node_id"], getattr(compiled, port), -1)
    idle = shlex.join([sys.executable, "-I", "-S", "-c", "import signal; signal.pause()"])
    return [f"{_DASHBOARD_AGENT}={idle}" if word.startswith(f"{_DASHBOARD_AGENT}=") else word for word in command]


def _with_runtime_env_agent_on_demand(command: list[str]) -> list[str]:
    """A node's command, changed as `agent_on_demand` describes. Any other command is given unchanged."""
    import ray

    flags = _flags_in(command)
    if _RUNTIME_ENV_AGENT not in flags:
        return command
    compiled: Any = ray._raylet
    name = compiled.get_port_filename(flags["--node_id"], compiled.RUNTIME_ENV_AGENT_PORT_NAME)
    holder = [sys.executable, "-I", "-S", agent_on_demand.__file__, os.path.join(flags["--session_dir"], name)]
    changed = f"{_RUNTIME_ENV_AGENT}={shlex.join(holder)} {flags[_RUNTIME_ENV_AGENT]}"
    return [changed if word.startswith(f"{_RUNTIME_ENV_AGENT}=") else word for word in command]


@contextlib.contextmanager
def _quick_start() -> Iterator[None]:
    """A head that starts in the block waits neither for its runtime-environment agent nor for Ray's slow polling."""
    import ray
    from ray._private import services

    compiled: Any = ray._raylet
    start_process = services.start_ray_process
    get_node: Callable[[str, str], Any] = services.get_node

    def start_with_agent_on_demand(command: list[str], *arguments: Any, **options: Any) -> Any:
        return start_process(_with_runtime_env_agent_on_demand(command), *arguments, **options)

    def get_node_promptly(address: str, node: str) -> Any:
        # Ray waits for the node too, but looks only once a second.
        client, give_up_at = compiled.GcsClient(address=address), time.monotonic() + _QUICK_START_SECONDS
        while not client.get_all_node_info() and time.monotonic() < give_up_at:
            time.sleep(0.01)
        return get_node(address, node)

    with patch.multiple(services, start_ray_process=start_with_agent_on_demand, get_node=get_node_promptly):
        yield


def _start_with_retries(folder: str) -> None:
    """Starts Ray, and tries again if its node timed out.

    A node gives up if its helpers take 15 s to start, as they can on a busy machine. Ray has no setting for that.
    """
    for attempt in range(1, _START_ATTEMPTS + 1):
        processes: list[subprocess.Popen[bytes]] = []
        try:
            return _start(folder, processes)
        except Exception as error:
            if attempt == _START_ATTEMPTS or "timed out during startup" not in str(error):
                raise
        for process in processes:
            process.kill()
            process.wait()


@contextlib.contextmanager
def bare_node(processes: list[subprocess.Popen[bytes]]) -> Iterator[None]:
    """A Ray node that is started in the block lacks the parts that reach outside, or that outlive the node.

    Each process that it starts is added to `processes`.
    """
    from ray._private import services, utils
    from ray._private.accelerators.tpu import TPUAcceleratorManager
    from ray._private.node import Node

    start_process = services.start_ray_process
    tie = shlex.join([sys.executable, "-I", "-S", die_with_node.__file__])

    def start_tied(command: list[str], *arguments: Any, **options: Any) -> Any:
        words = [_NODE_CHILD.sub(lambda flag: f"{flag[0]}{tie} ", word) for word in without_dashboard_agent(command)]
        started = start_process(words, *arguments, **options)
        processes.append(started.process)
        return started

    with (
        # The dashboard process asks cloud metadata addresses where it runs, even with the dashboard and usage
        # statistics off. Nothing here needs it, so it is never started. Finding a TPU would ask them too.
        patch.object(Node, "start_api_server", lambda *_, **__: None),
        patch.object(TPUAcceleratorManager, "get_current_node_num_accelerators", staticmethod(lambda: 0)),
        patch.object(services, "start_ray_process", start_tied),
        patch.object(Node, "start_monitor", lambda _: None),
        patch.object(Node, "start_log_monitor", lambda _: None),
        # This imports the dashboard's libraries, only to choose a flag for its agent.
        patch.object(utils, "get_dashboard_dependency_error", lambda: None),
    ):
        yield


def _start(folder: str, processes: list[subprocess.Popen[bytes]]) -> None:
    """Starts a Ray head that listens on loopback and prints nothing. `processes` is for `bare_node`."""
    import ray
    from ray._private import ray_constants, worker
    from ray.job_config import JobConfig

    with (
        bare_node(processes),
        _quick_start(),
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
            num_gpus=int(gpus_here()),
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            object_store_memory=OBJECT_STORE_BYTES,
            job_config=JobConfig(_client_job=True),
            _temp_dir=folder,
        )
