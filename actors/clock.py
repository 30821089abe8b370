"""The clock for time limits. It stands still while this process is suspended, by Ctrl-Z, a frozen node or sleep.

A thread reads the time several times a second. A long gap between two readings was a suspension, apart from what the
process spent computing or waiting for a core: a long call into C also keeps that thread from running.
"""

import asyncio
import contextlib
import itertools
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import NamedTuple

SHORTEST_SUSPENSION = 3
_SAMPLE_SECONDS = 0.2
_SAMPLES_PER_THREAD_COUNT = 5
"""Threads' times are read at every fifth sample only, since that takes a file for each thread."""
_SHORTEST_SLEEP = 0.02
# Unlike the monotonic clock, this one goes on while the machine sleeps, so that sleep shows as a gap too.
_SOURCE = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class _Sample(NamedTuple):
    """One reading of the clocks: the real time, the processor time used, and the seconds suspended so far."""

    at: float
    cpu_seconds: float
    suspended: float
    busy_by_thread: Mapping[str, float]
    """What `_busy_by_thread` gave at this sample or shortly before it."""


_last: _Sample | None = None


def real() -> float:
    """Seconds from an arbitrary start, suspensions included. Use it for deadlines that the outside world keeps."""
    return time.clock_gettime(_SOURCE)


def _busy_by_thread() -> dict[str, float]:
    """For each thread, the seconds for which it has run or waited for a core. Empty where the system does not say."""
    found = {}
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError, ValueError):
            running, waiting, *_ = map(int, path.read_bytes().split())
            found[path.parent.name] = (running + waiting) / 1e9
    return found


def read() -> tuple[float, float]:
    """What `real` and `suspended` give, from one reading."""
    last, at = _last or _start(), time.clock_gettime(_SOURCE)
    if at - last.at < SHORTEST_SUSPENSION:
        return at, last.suspended
    by_thread = [seconds - last.busy_by_thread.get(thread, 0) for thread, seconds in _busy_by_thread().items()]
    idle = at - last.at - max([time.process_time() - last.cpu_seconds, *by_thread])
    return at, last.suspended + (idle if idle >= SHORTEST_SUSPENSION else 0)


def _keep_sampling(busy_by_thread: Mapping[str, float]) -> None:
    global _last
    for count in itertools.count(1):
        time.sleep(_SAMPLE_SECONDS)
        at, suspended = read()
        _last = _Sample(at, time.process_time(), suspended, busy_by_thread)
        if count % _SAMPLES_PER_THREAD_COUNT == 0:
            # This counts from the next sample on, since a long call may begin while the files are being read.
            busy_by_thread = _busy_by_thread()


def _start() -> _Sample:
    global _last
    busy_by_thread = _busy_by_thread()
    _last = _Sample(real(), time.process_time(), 0, busy_by_thread)
    threading.Thread(target=_keep_sampling, args=[busy_by_thread], daemon=True).start()
    return _last


def _forget() -> None:
    """Drops the last sample in a forked child, which has no sampling thread and so must start its own."""
    global _last
    _last = None


os.register_at_fork(after_in_child=_forget)


def now() -> float:
    """Seconds from an arbitrary start, without the suspensions."""
    at, suspended = read()
    return at - suspended


def suspended() -> float:
    """The seconds for which this process has been suspended since it first read this clock.

    A pause shorter than `SHORTEST_SUSPENSION` does not count.
    """
    return read()[1]


async def wait_until(moment: float, clock: Callable[[], float] = now) -> None:
    """Returns when `clock` reads `moment` or later. The clock may stand still meanwhile, as `now` does."""
    while (left := moment - clock()) > 0:
        await asyncio.sleep(max(left, _SHORTEST_SLEEP))


@contextlib.asynccontextmanager
async def timeout_at(moment: float, clock: Callable[[], float] = now) -> AsyncIterator[asyncio.Timeout]:
    """Like `asyncio.timeout_at`, but by a clock that may stand still."""

    async def expire() -> None:
        await wait_until(moment, clock)
        limit.reschedule(0)

    async with asyncio.timeout(None) as limit:
        timer = asyncio.create_task(expire())
        try:
            yield limit
        finally:
            timer.cancel()


def timeout(seconds: float) -> contextlib.AbstractAsyncContextManager[asyncio.Timeout]:
    """Like `asyncio.timeout`, but a suspension does not count."""
    return timeout_at(now() + seconds)
