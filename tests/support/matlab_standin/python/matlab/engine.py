"""Stands in for MathWorks' engine for Python, with its documented calls and errors. Octave does the computing.

The .m files beside it stand in for as much of Simulink as a model that only passes its input on needs.
The file `behaviour` beside this one, if any, holds a word that makes it fail in one of MATLAB's ways.
"""

import io
import signal
import subprocess
import threading
import time
from pathlib import Path

HERE = Path(__file__).parent
_AT_START = {
    "no-seat": "Error checking out license\nLicense Manager Error -4\nMaximum number of users for MATLAB reached.",
    "no-licence": "Error checking out license\nLicense Manager Error -1\nThe license file cannot be found.",
    # Through the engine, a refusal often has no number.
    "unexplained": "Unable to launch MVM server: License Error: Error checking out license",
    "shutdown": "Unable to launch MVM server: License Error: Licensing shutdown",
}


class EngineError(Exception):
    pass


class RejectedExecutionError(Exception):
    pass


class CancelledError(Exception):
    pass


class _Future:
    def __init__(self, process, code, stdout):
        self._process, self._stdout, self._cancelled, self._lines = process, stdout, False, []
        self._send(code)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _send(self, code):
        self._process.stdin.write(f"{code}\ndisp('<<end>>'); fflush(stdout);\n")
        self._process.stdin.flush()

    def _read(self):
        self._lines += iter(lambda: self._process.stdout.readline() or "<<end>>\n", "<<end>>\n")

    def done(self):
        return not self._reader.is_alive()

    def cancel(self):
        self._cancelled = True
        self._process.send_signal(signal.SIGINT)
        return True

    def result(self, timeout=None):
        self._reader.join()
        time.sleep(0.01)
        if self._process.poll() is not None:
            raise RejectedExecutionError("MATLAB process cannot be terminated or has already terminated")
        if self._cancelled:
            raise CancelledError("MATLAB function cancelled by user")
        self._stdout.write("".join(self._lines))


class _Engine:
    def __init__(self):
        command = ["octave-cli", "--norc", "--quiet", "--no-history", "--path", str(HERE)]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = subprocess.Popen(command, text=True, **streams)

    def eval(self, code, *, nargout=1, stdout=None, stderr=None, background=False):
        assert nargout == 0 and background and isinstance(stdout, io.StringIO) and isinstance(stderr, io.StringIO)
        return _Future(self._process, code, stdout)

    def quit(self):
        self._process.kill()


def start_matlab(option="-nodesktop"):
    behaviour = (HERE / "behaviour").read_text() if (HERE / "behaviour").exists() else ""
    if behaviour == "hang":
        time.sleep(600)
    if behaviour in _AT_START:
        raise EngineError(_AT_START[behaviour])
    return _Engine()
