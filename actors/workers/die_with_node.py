"""Starts one of a Ray node's workers or helper processes so that it is killed when the node dies.

Usage: python -I -S die_with_node.py PROGRAM [ARG...]

Left alone, a helper or a starting worker outlives a killed driver by minutes, trying to reach a dead server.
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() == int(os.environ["RAY_RAYLET_PID"]):
        os.execv(sys.argv[1], sys.argv[1:])
