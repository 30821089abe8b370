"""Starts one of a Ray node's workers or helper processes so that it is killed when the node dies.

Usage: python -I -S die_with_node.py PROGRAM [ARG...]

Left alone, a helper or a starting worker outlives a killed driver by minutes, trying to reach a dead server.
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def _without_setup_script(command: list[str]) -> list[str]:
    """Leaves out Ray's `setup_worker.py` if it has no runtime environment to set up.

    That script imports all of Ray only to start the real worker, which makes a worker's start half as long again.
    """
    has_runtime_env = any(word.startswith("--serialized-runtime-env-context") for word in command)
    if has_runtime_env or not command[1].endswith("setup_worker.py"):
        return command
    return [command[0], *(word for word in command[2:] if not word.startswith("--language="))]


if __name__ == "__main__":
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() == int(os.environ["RAY_RAYLET_PID"]):
        os.execv(sys.argv[1], _without_setup_script(sys.argv[1:]))
