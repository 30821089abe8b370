"""The actor behind every pool: it holds one resource and runs batches of jobs."""

import asyncio
import pickle
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from actors.resource import Resource

Job = Callable[[Any], Any]
"""Called with the worker's resource; awaited too, in a worker that is not blocking. It catches its own errors."""

SLICE = 0.25
"""Seconds after which a batch hands back what is finished and what has not started."""


class Report(NamedTuple):
    """What became of a batch. Jobs run in order, so `results` are its head and `unstarted` is its tail."""

    results: list[Any]
    unstarted: int = 0
    running: bool = False
    """One job between the two is still at work, and `Worker.finish` reports it."""
    unhealthy: bool = False


class Worker:
    """A blocking worker runs one batch at a time on a thread, so that it can still report while a job is slow."""

    def __init__(self, blocking: bool) -> None:
        self._blocking = blocking
        # One thread for life: engines and database handles often belong to the thread that opened them.
        self._thread = ThreadPoolExecutor(1)
        self._resource: Resource | None = None
        self._used = False
        self._unhealthy = False
        self._slow: dict[int, tuple[Awaitable[None], list[Any]]] = {}

    async def start(self, setup: bytes) -> str | None:
        """Calls `setup`, and starts the resource that it returns. Gives the reason if that fails."""

        def begin() -> None:
            self._resource = pickle.loads(setup)()
            if self._resource is not None:
                self._resource.start()

        try:
            await asyncio.wrap_future(self._thread.submit(begin))
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    async def run(self, batch: int, pickled: bytes) -> Report:
        jobs: deque[Job] = deque(pickle.loads(pickled))
        total = len(jobs)
        results: list[Any] = []
        work = asyncio.ensure_future(
            asyncio.wrap_future(self._thread.submit(self._call, jobs, results))
            if self._blocking
            else self._await(jobs, results)
        )
        await asyncio.wait([work], timeout=SLICE if total > 1 else None)
        if work.done():
            work.result()
            return Report(results, total - len(results), unhealthy=self._unhealthy)
        unstarted = 0
        while _take(jobs.pop):
            unstarted += 1
        finished = results[:]
        running = len(finished) + unstarted < total
        if running:
            self._slow[batch] = work, results
        return Report(finished, unstarted, running)

    async def finish(self, batch: int) -> Report:
        work, results = self._slow.pop(batch)
        await work
        return Report([], 1, unhealthy=True) if self._unhealthy else Report(results[-1:])

    async def close(self) -> None:
        if self._resource is not None:
            await asyncio.wrap_future(self._thread.submit(self._resource.close))

    def _call(self, jobs: deque[Job], results: list[Any]) -> None:
        while job := _take(jobs.popleft):
            if self._used and not self._reusable():
                self._unhealthy = True
                return
            self._used = True
            results.append(job(self._resource))

    async def _await(self, jobs: deque[Job], results: list[Any]) -> None:
        clock = asyncio.get_running_loop().time
        # Jobs that never wait would otherwise keep the event loop from ending the slice.
        end = clock() + SLICE
        while clock() < end and (job := _take(jobs.popleft)):
            results.append(await job(self._resource))

    def _reusable(self) -> bool:
        if self._resource is None:
            return True
        try:
            self._resource.reset()
            return self._resource.healthy()
        except Exception:
            return False


def _take(pop: Callable[[], Job]) -> Job | None:
    # Two threads take from opposite ends, so looking before taking would race.
    try:
        return pop()
    except IndexError:
        return None
