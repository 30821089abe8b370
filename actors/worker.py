"""The actor behind every pool: it holds one resource and runs batches of jobs."""

import asyncio
import gc
import itertools
import pickle
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from actors.resource import Resource


class Job(Protocol):
    def __call__(self, resource: Any, /) -> Any:
        """Gets the worker's resource; awaited too, in a worker that is not blocking. It catches its own errors."""


SLICE = 0.25
"""Seconds after which a batch hands back what is finished and what has not started."""


class Report(NamedTuple):
    """What became of a batch. Jobs run in order, so `results` are its head and `unstarted` is its tail."""

    results: list[Any]
    unstarted: int = 0
    running: bool = False
    """One job between the two is still at work, and a second report will bring it."""
    unhealthy: bool = False


class Fault(NamedTuple):
    """A job broke its promise to catch its own errors, and the worker cannot be trusted further."""

    reason: str


class Batch(NamedTuple):
    number: int
    jobs: bytes


class Chore(NamedTuple):
    """Something to do with the resource between batches, of which no report is wanted."""

    do: Job


class Question(NamedTuple):
    """From a job to the driver. Without a ticket it wants no answer."""

    ticket: int | None
    content: Any


class Answer(NamedTuple):
    ticket: int
    content: Any


@dataclass(frozen=True)
class Driver:
    """A job's way to the driver. What it says arrives in order, and before its result."""

    _worker: "Worker"
    _batch: int
    _loop: asyncio.AbstractEventLoop

    def tell_from_thread(self, content: Any) -> None:
        self._loop.call_soon_threadsafe(self.tell, content)

    def ask_from_thread(self, content: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(self.ask(content), self._loop).result()

    def tell(self, content: Any) -> None:
        self._worker.outbox.put_nowait((self._batch, Question(None, content)))

    async def ask(self, content: Any) -> Any:
        ticket = next(self._worker.tickets)
        answer = self._worker.unanswered[ticket] = asyncio.get_running_loop().create_future()
        self._worker.outbox.put_nowait((self._batch, Question(ticket, content)))
        try:
            return await answer
        finally:
            del self._worker.unanswered[ticket]


driver: ContextVar[Driver] = ContextVar("driver")


class Worker:
    """Takes messages through `send` and gives them through `listen`, many to a call, since a Ray call is dear.

    A blocking worker runs one batch at a time on a thread, so that it can still report while a job is slow.
    """

    def __init__(self, blocking: bool) -> None:
        self._blocking = blocking
        # One thread for life: engines and database handles often belong to the thread that opened them.
        self._thread = ThreadPoolExecutor(1)
        self._resource: Resource | None = None
        self._used = False
        self._unhealthy = False
        self._batches: set[asyncio.Task[None]] = set()
        self.outbox: asyncio.Queue[tuple[int, Report | Question | Fault]] = asyncio.Queue()
        self.tickets = itertools.count()
        self.unanswered: dict[int, asyncio.Future[Any]] = {}

    async def node(self) -> str:
        import ray

        return str(ray.get_runtime_context().get_node_id())

    async def start(self, setup: bytes) -> str | None:
        """Calls `setup`, and starts the resource that it returns. Gives the reason if that fails."""

        def begin() -> None:
            self._resource = pickle.loads(setup)()
            if self._resource is not None:
                self._resource.start()
            # One full collection of the imported modules would stall every call in flight for half a second.
            gc.freeze()
            gc.set_threshold(20_000)

        try:
            await asyncio.wrap_future(self._thread.submit(begin))
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    async def send(self, messages: Sequence[Batch | Answer | Chore]) -> None:
        for message in messages:
            if isinstance(message, Batch):
                task = asyncio.create_task(self._guard(message))
                self._batches.add(task)
                task.add_done_callback(self._batches.remove)
            elif isinstance(message, Chore):
                self._thread.submit(message.do, self._resource)
            elif (waiting := self.unanswered.get(message.ticket)) and not waiting.done():
                waiting.set_result(message.content)

    async def listen(self) -> bytes:
        """Waits for news, and gives all there is, each piece with its batch's number."""
        return pickle.dumps([await self.outbox.get(), *(self.outbox.get_nowait() for _ in range(self.outbox.qsize()))])

    async def _guard(self, batch: Batch) -> None:
        driver.set(Driver(self, batch.number, asyncio.get_running_loop()))
        try:
            await self._run(batch.number, deque(pickle.loads(batch.jobs)))
        except BaseException as fault:
            self.outbox.put_nowait((batch.number, Fault(repr(fault))))

    async def _run(self, batch: int, jobs: deque[Job]) -> None:
        total = len(jobs)
        results: list[Any] = []
        work = asyncio.ensure_future(
            asyncio.wrap_future(self._thread.submit(copy_context().run, self._call, jobs, results))
            if self._blocking
            else self._await(jobs, results)
        )
        await asyncio.wait([work], timeout=SLICE if total > 1 else None)
        if work.done():
            work.result()
            self.outbox.put_nowait((batch, Report(results, total - len(results), unhealthy=self._unhealthy)))
            return
        unstarted = 0
        while _take(jobs.pop):
            unstarted += 1
        finished = results[:]
        running = len(finished) + unstarted < total
        self.outbox.put_nowait((batch, Report(finished, unstarted, running)))
        if running:
            await work
            self.outbox.put_nowait((batch, Report([], 1, unhealthy=True) if self._unhealthy else Report(results[-1:])))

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
