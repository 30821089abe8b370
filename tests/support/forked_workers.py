"""Starts the shared Ray's workers as forks of one process that has done their imports, which saves a second each.

The workers are real Ray workers. Tests that run `benchgrid` as a command start theirs in the usual way. Ray runs this
file in place of `die_with_node.py`; it then asks the server for a fork, and lives as long as that fork does.
"""

import contextlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys

_ADDRESS, _USUAL_LAUNCHER = "TEST_FORK_SERVER", "TEST_USUAL_LAUNCHER"
_IMPORTS = (
    *("ray", "ray.dag.compiled_dag_node", "pyarrow.json", "starlette.datastructures"),
    *("aiohttp", "anthropic", "openai", "genai_prices", "mcp.server", "uvicorn", "PIL.Image", "markdown_it"),
    *("orchestrator.worker.jobs", "orchestrator.worker.setup", "orchestrator.agents.chat", "actors.symbolic"),
    *("orchestrator.models.exchange", "pydantic_ai.models.openai", "pydantic_ai.models.anthropic"),
)


@contextlib.contextmanager
def serving(folder):
    """A Ray that is embedded within the block gets its workers from the server."""
    from unittest.mock import patch

    from actors.workers import die_with_node, embedded

    os.environ.update({_ADDRESS: str(folder / "forks"), _USUAL_LAUNCHER: die_with_node.__file__})
    with socket.create_server(os.environ[_ADDRESS], family=socket.AF_UNIX) as listener:
        # The server's first arguments leave room for the title that Ray gives each worker.
        command = [sys.executable, "-P", __file__, "--serve", str(listener.fileno()), " " * 200]
        server = subprocess.Popen(
            command, pass_fds=[listener.fileno()], stdin=subprocess.DEVNULL, env=os.environ | embedded._ENVIRONMENT
        )
    try:
        with patch.object(die_with_node, "__file__", __file__):
            yield
    finally:
        server.kill()
        server.wait()


def _die_with_parent():
    import ctypes

    ctypes.CDLL(None).prctl(1, signal.SIGKILL, 0, 0, 0)


def _serve(listener):
    """Returns only in a fork, with the connection that asked for it."""
    import gc
    import importlib

    _die_with_parent()
    gc.disable()
    for module in _IMPORTS:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        connection, _ = listener.accept()
        if not os.fork():
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return connection
        connection.close()


def _become_worker(connection):
    import ray

    _die_with_parent()
    os.setpgid(0, 0)
    _, streams, *_ = socket.recv_fds(connection, 1, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv, environment, folder = json.loads(connection.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
    runpy.run_path(sys.argv[0], run_name="__main__")


def _launch(command):
    if not (command[1].endswith("setup_worker.py") and "--language=PYTHON" in command):
        os.execv(sys.executable, [sys.executable, "-I", "-S", os.environ[_USUAL_LAUNCHER], *command])
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ[_ADDRESS])
        socket.send_fds(connection, [b" "], [0, 1, 2])
        words = [word for word in command[2:] if word != "--language=PYTHON"]
        connection.sendall(json.dumps([words, dict(os.environ), os.getcwd()]).encode() + b"\n")
        connection.recv(1)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        _become_worker(_serve(socket.socket(fileno=int(sys.argv[2]))))
    else:
        _launch(sys.argv[1:])
