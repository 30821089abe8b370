"""Talks to a game server in a sandbox, over its standard input and output. Its standard error is the log."""

import contextlib
import os
import select
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence

from actors import clock
from actors.sandbox import Sandbox

LOG_LIMIT = 2**16
"""Bytes kept from the start of the log, where a game says how it loaded, and again from its end."""
_LONGEST_LINE = 2**26
_SECONDS_TO_END = 10


class ServerHung(Exception):
    """The server did not answer in time."""


class ServerDied(Exception):
    """The server ended, or sent something that is no valid reply. The cause may be the mod, or something outside."""


class Killed(ServerDied):
    """SIGKILL ended the server, or a signal ended a build. The cause is outside the mod."""


class Console:
    """A running server's process, with a deadline on every read and write.

    `recv` and `sendall` behave as a socket's do, so that a protocol's client can use the console as one.
    """

    def __init__(self, box: Sandbox, command: Sequence[str], env: Mapping[str, str]) -> None:
        launch, pipe = box.launch(command, env), subprocess.PIPE
        self._process = subprocess.Popen(
            launch.guarded(),
            bufsize=0,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=launch.folder,
            env=launch.env,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._in, self._out = self._process.stdin, self._process.stdout
        os.set_blocking(self._in.fileno(), False)
        self._unread, self._log = bytearray(), bytearray()
        self._left_out = 0
        self._log_lock = threading.Lock()
        self._deadline = 0.0
        self._logger = threading.Thread(target=self._keep_log, args=[self._process.stderr.fileno()], daemon=True)
        self._logger.start()

    def _keep_log(self, descriptor: int) -> None:
        while chunk := os.read(descriptor, 2**16):
            self.note(chunk)

    def note(self, text: bytes) -> None:
        """Adds to the log, of which only the start and the end are kept."""
        with self._log_lock:
            self._log += text
            self._left_out += max(len(self._log) - 2 * LOG_LIMIT, 0)
            del self._log[LOG_LIMIT:-LOG_LIMIT]

    @property
    def log(self) -> str:
        """The server's log, without its middle if it was long. It is complete only after `close`."""
        gap = f"\n[{self._left_out:,} bytes left out]\n".encode() if self._left_out else b""
        return (self._log[:LOG_LIMIT] + gap + self._log[LOG_LIMIT:]).decode(errors="replace")

    def allow(self, seconds: float) -> None:
        """Sets the deadline, that many seconds from now, for all the reads and writes that follow."""
        self._deadline = clock.now() + seconds

    def _wait(self, *, writing: bool) -> None:
        poller = select.poll()
        if writing:
            poller.register(self._in, select.POLLOUT)
        else:
            poller.register(self._out, select.POLLIN)
        while (left := self._deadline - clock.now()) > 0:
            if poller.poll(1000 * left):
                return
        raise ServerHung

    def _exit_error(self) -> ServerDied:
        """The error to raise for a server that has closed its streams, by how its process ended."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_END)
        return Killed() if self._process.returncode in (128 + signal.SIGKILL, -signal.SIGKILL) else ServerDied()

    def _fill(self) -> None:
        self._wait(writing=False)
        if not (chunk := self._out.read(2**16)):
            raise self._exit_error()
        if len(self._unread) > _LONGEST_LINE:
            raise ServerDied
        self._unread += chunk

    def recv(self, most: int) -> bytes:
        if not self._unread:
            self._fill()
        taken = bytes(self._unread[:most])
        del self._unread[:most]
        return taken

    def readline(self) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            self._fill()
        return self.recv(end + 1)

    def sendall(self, content: bytes) -> None:
        while content:
            self._wait(writing=True)
            try:
                content = content[self._in.write(content) or 0 :]
            except BrokenPipeError:
                raise self._exit_error() from None

    def close(self) -> None:
        """Ends the server, and returns when all its processes and its container are gone."""
        self._in.close()
        self._out.close()
        with contextlib.suppress(ProcessLookupError):
            self._process.terminate()
        self._process.wait()
        self._logger.join()
        if self._process.stderr:
            self._process.stderr.close()
