"""Keeps what steps print out of Ray's logs, where nothing would take secrets out, and gives it to their transcripts."""

import contextlib
import io
import os
import sys
from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar

_MOST_WRITES = 10_000
_written: ContextVar[deque[str] | None] = ContextVar("written", default=None)


class _Stream(io.TextIOWrapper):
    def write(self, text: str) -> int:
        if (written := _written.get()) is not None:
            written.append(text)
        return len(text)


def divert() -> None:
    """For the life of this worker. What child processes and C libraries write is dropped."""
    with open(os.devnull, "wb") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    sys.stdout, sys.stderr = (_Stream(io.FileIO(descriptor, "w", closefd=False), "utf-8") for descriptor in (1, 2))


@contextlib.contextmanager
def captured() -> Iterator[deque[str]]:
    token = _written.set(written := deque[str](maxlen=_MOST_WRITES))
    try:
        yield written
    finally:
        _written.reset(token)
