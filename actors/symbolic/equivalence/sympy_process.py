"""Runs SymPy in a child process, since only a process can be stopped in the middle of a simplification."""

import contextlib
import json
import os
import selectors
import subprocess
import sys
import threading
from pathlib import Path

from actors.symbolic.parsing.tree import Node

_START_SECONDS = 60
_WORKER = Path(__file__).resolve().with_name("sympy_worker.py")


class SympyProcess:
    """A child process that compares formulas with SymPy, and is killed if one comparison takes more than `seconds`.

    It starts at the first `ask`, and again after it has been killed. Calls from several threads take turns.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = os.getpid()

    def __reduce__(self) -> tuple[type["SympyProcess"], tuple[float]]:
        return SympyProcess, (self._seconds,)

    def ask(self, reference: Node, answer: Node, unknowns: list[str] | None) -> int | str:
        """Compares two trees: 1 if equal, -1 if opposite, 0 if neither, or a text that says why SymPy cannot tell.

        A time-out or a crash also gives such a text. With `unknowns`, each tree is an equation's left side less its
        right, and the result is 1 if one equation rearranges to the other, and never -1.
        """
        question = json.dumps([reference, answer, unknowns]).encode() + b"\n"
        with self._lock:
            try:
                process = self._running()
                assert process.stdin
                process.stdin.write(question)
                process.stdin.flush()
                reply: int | str = json.loads(_line(process, self._seconds))
                return reply
            except TimeoutError:
                self._stop()
                return f"SymPy did not finish in {self._seconds:g} s"
            except OSError as error:
                self._stop()
                return f"the SymPy process failed: {error}"
            except BaseException:
                # An interrupted question would leave its reply to be taken for the next one's.
                self._stop()
                raise

    def close(self) -> None:
        if self._process and self._owner == os.getpid():
            self._process.kill()
        with self._lock:
            self._stop()

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process and (self._owner != os.getpid() or self._process.poll() is not None):
            self._stop()
        if self._process is None:
            # -P and the neutral directory keep the user's files off its path, and the hash seed fixes SymPy's order.
            environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
            self._owner = os.getpid()
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(_WORKER), _sympy_folder()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=os.sep,
                env=environment | {"PYTHONHASHSEED": "0"},
                start_new_session=True,
            )
            _line(self._process, _START_SECONDS)
        return self._process

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process and self._owner == os.getpid():
            process.kill()
            with contextlib.suppress(OSError), process:
                pass


def _sympy_folder() -> str:
    """Where SymPy is installed, for the case that only PYTHONPATH leads there."""
    from importlib.metadata import distribution

    return str(distribution("sympy").locate_file(""))


def _line(process: subprocess.Popen[bytes], seconds: float) -> bytes:
    """Reads the child's next line. Raises `TimeoutError` after that many seconds, and `OSError` if the child has ended.

    One read is enough, since the child writes each line in one piece.
    """
    assert process.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        if not selector.select(seconds):
            raise TimeoutError
    if line := os.read(process.stdout.fileno(), 4096):
        return line
    raise OSError("it ended without a reply")
