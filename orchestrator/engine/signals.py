"""Ctrl-C and SIGTERM, counted instead of raised, so that a run can stop in good order."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class Interrupts:
    """The number of SIGINT and SIGTERM signals received so far."""

    count: int = 0


@contextlib.contextmanager
def counted_interrupts() -> Iterator[Interrupts]:
    interrupts = Interrupts()

    def count(number: int, frame: object) -> None:
        interrupts.count += 1

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, count))
        yield interrupts
