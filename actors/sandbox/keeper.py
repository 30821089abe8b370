"""Runs one container as if it were a program: with its streams and exit status, and removed on SIGTERM.

Usage: BENCHGRID_CONTAINER=JSON python keeper.py STATUS_FILE

The Docker SDK blocks, and leaks descriptors from streams that are left open. Here neither can harm a worker.
"""

import contextlib
import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import docker
from docker.utils.socket import STDOUT, frames_iter

_DOCKER_FAILED = 125


def _in_background(work: Callable[[], None]) -> threading.Thread:
    def quietly() -> None:
        with contextlib.suppress(OSError, docker.errors.APIError):
            work()

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    return thread


def keep(api: Any, name: str, status_file: Path) -> int:
    """Starts the container, relays its streams, and gives its exit status. Creates `status_file` if memory runs out."""
    events = api.events(since=int(time.time()) - 1, filters={"container": name}, decode=True)
    stream = api.attach_socket(name, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
    channel = stream._sock
    channel.settimeout(None)
    api.start(name)

    def feed() -> None:
        while chunk := os.read(0, 2**16):
            channel.sendall(chunk)
        channel.shutdown(socket.SHUT_WR)

    def drain() -> None:
        for source, chunk in frames_iter(stream, tty=False):
            target = sys.stdout if source == STDOUT else sys.stderr
            target.buffer.write(chunk)
            target.buffer.flush()

    def await_stop() -> None:
        signal.sigwait([signal.SIGTERM])
        api.kill(name)

    _in_background(feed)
    _in_background(await_stop)
    draining = _in_background(drain)
    for event in events:
        if event["Action"] == "oom":
            status_file.touch()
        elif event["Action"] == "die":
            draining.join()
            return int(event["Actor"]["Attributes"]["exitCode"])
    raise OSError("the engine stopped")


def main() -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    status_file = Path(sys.argv[1])
    try:
        api = docker.from_env(version="auto").api
        name = api.create_container_from_config(json.loads(os.environ["BENCHGRID_CONTAINER"]))["Id"]
        try:
            return keep(api, name, status_file)
        finally:
            with contextlib.suppress(docker.errors.APIError):
                api.remove_container(name, force=True, v=True)
            with contextlib.suppress(docker.errors.APIError):
                api.wait(name, condition="removed")
    except (docker.errors.DockerException, OSError) as error:
        status_file.write_text(f"Docker failed: {getattr(error, 'explanation', None) or error}")
        return _DOCKER_FAILED


if __name__ == "__main__":
    os._exit(main())
