"""The actor behind every pool: it holds one resource and runs batches of jobs."""

import asyncio
import gc
import itertools
import os
import pickle
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from actors import clock
from actors.resource import Resource
from actors.workers.job_loop import JobLoop


class Job(Protocol):
    def __call__(self, resource: Any, /) -> Any:
        """Gets the worker's resource; awaited too, in a worker that is not blocking. It catches its own errors."""


SLICE = 0.25
"""Seconds after which a batch hands back what is finished and what has not started."""
_WATCH_SECONDS = 0.1
_LONG_BLOCK = 0.5
"""Seconds for which a job must have blocked the event loop to be blamed for it."""
_LONGEST_UNEXPLAINED_BLOCK = 120
_GRACE_ALONE = 5
_GRACE_WITH_OTHERS = 60
"""Seconds past its limit for which an asynchronous job may hold out, since ending it ends all the others too."""


class Report(NamedTuple):
    """What became of a batch. Jobs run in order, so `results` are its head and `unstarted` is its tail."""

    results: list[Any]
    unstarted: int = 0
    running: bool = False
    """One job between the two is still at work, and a second report will bring it."""
    unhealthy: bool = False


class WorkerBroken(NamedTuple):
    """A job broke its promise to catch its own errors, and the worker cannot be trusted further."""

    reason: str


class Batch(NamedTuple):
    number: int
    jobs: bytes


class ResourceAction(NamedTuple):
    """Something to do with the resource between batches, of which no report is wanted."""

    do: Job


class JobMessage(NamedTuple):
    """From a job to the driver. Without a ticket it wants no answer."""

    ticket: int | None
    content: Any


class DriverReply(NamedTuple):
    ticket: int
    content: Any


class Overran(NamedTuple):
    """Tells the driver that the batch's running job has used up its time and does not stop. `result` stands for it."""

    result: Any


class Delayed(NamedTuple):
    """Tells the driver that the worker lives and is timing the batch's job, whose clock has been standing still."""


class TimeLimit(NamedTuple):
    seconds_left: Callable[[], float]
    result: Callable[[], Any]
    """What to report for the job if it has to be ended."""


@dataclass(eq=False)
class Driver:
    """A job's way to the driver, from any thread. What it says arrives in order, and before its result."""

    _worker: "Worker"
    _batch: int
    _loop: asyncio.AbstractEventLoop
    time_limit: TimeLimit | None = None
    """The running job sets this, for the worker to enforce."""
    blocked_seconds: float = 0
    """For how long the batch's jobs have blocked the event loop."""
    blocked_past_limit: bool = False

    def free_time(self) -> float:
        """A clock that stands still while the worker is suspended, and while any job blocks its event loop."""
        return clock.now() - self._worker.blocked_in_all()

    def _post(self, question: JobMessage) -> None:
        self._loop.call_soon_threadsafe(self._worker.outbox.put_nowait, (self._batch, question))

    def _request(self, content: Any) -> Future[Any]:
        ticket = next(self._worker.tickets)
        answer = self._worker.unanswered[ticket] = Future()
        answer.add_done_callback(lambda _: self._worker.unanswered.pop(ticket, None))
        self._post(JobMessage(ticket, content))
        return answer

    def tell(self, content: Any) -> None:
        self._post(JobMessage(None, content))

    def ask_from_thread(self, content: Any) -> Any:
        return self._request(content).result()

    async def ask(self, content: Any) -> Any:
        return await asyncio.wrap_future(self._request(content))


driver: ContextVar[Driver] = ContextVar("driver")


class Worker:
    """Takes messages through `send` and gives them through `listen`, many to a call, since a Ray call is dear.

    Jobs run on another thread, so that the worker can report and keep their time whatever they do. A blocking worker
    runs one batch at a time there, and any other runs an event loop there for many at once.
    """

    def __init__(self, blocking: bool) -> None:
        self._job_loop = None if blocking else JobLoop(lambda: driver.get(None))
        # One thread for life: engines and database handles often belong to the thread that opened them.
        self._thread = ThreadPoolExecutor(1)
        self._resource: Resource | None = None
        self._used = False
        self._unhealthy = False
        self._batches: dict[int, tuple[Driver, asyncio.Task[None]]] = {}
        self.outbox: asyncio.Queue[tuple[int, Report | JobMessage | WorkerBroken]] = asyncio.Queue()
        self.tickets = itertools.count()
        self.unanswered: dict[int, Future[Any]] = {}

    def blocked_in_all(self) -> float:
        return self._job_loop.blocked_in_all() if self._job_loop else 0

    async def node(self) -> str:
        import ray

        return str(ray.get_runtime_context().get_node_id())

    async def start(self, setup: bytes) -> int | str:
        """Calls `setup`, and starts the resource that it returns. Gives the process's id, or why that failed."""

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
        self._timekeeper = asyncio.create_task(self._keep_time())
        return os.getpid()

    async def _keep_time(self) -> None:
        """Reports the jobs that overrun, and tells the driver to wait for those whose clocks stand still."""
        blocked, told = self.blocked_in_all(), clock.suspended() + self.blocked_in_all()
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            before, blocked = blocked, self.blocked_in_all()
            block = self._job_loop.blocked_for() if self._job_loop else 0
            blocker = self._job_loop.running_owner() if self._job_loop and block else None
            if blocker:
                blocker.blocked_seconds += blocked - before
            may_end = block < _LONGEST_UNEXPLAINED_BLOCK or bool(blocker and blocker.time_limit)
            if delayed := (may_end and clock.suspended() + blocked > told + 1):
                told = clock.suspended() + blocked
            for number, (link, _) in self._batches.items():
                overrun = self._overrun(link, is_blocking=link is blocker and block > _LONG_BLOCK)
                if news := overrun or (Delayed() if delayed else None):
                    self.outbox.put_nowait((number, JobMessage(None, news)))

    def _overrun(self, link: Driver, *, is_blocking: bool) -> Overran | Delayed | None:
        if not (limit := link.time_limit) or (left := limit.seconds_left()) > 0:
            return None
        link.blocked_past_limit |= is_blocking
        if self._job_loop and -left < (_GRACE_WITH_OTHERS if len(self._batches) > 1 else _GRACE_ALONE):
            return Delayed()
        return Overran(limit.result())

    async def send(self, messages: Sequence[Batch | DriverReply | ResourceAction]) -> None:
        for message in messages:
            if isinstance(message, Batch):
                link = Driver(self, message.number, asyncio.get_running_loop())
                self._batches[message.number] = link, asyncio.create_task(self._guard(message, link))
            elif isinstance(message, ResourceAction):
                self._thread.submit(message.do, self._resource)
            elif (waiting := self.unanswered.pop(message.ticket, None)) and waiting.set_running_or_notify_cancel():
                waiting.set_result(message.content)

    async def listen(self) -> bytes:
        """Waits for news, and gives all there is, each piece with its batch's number."""
        return pickle.dumps([await self.outbox.get(), *(self.outbox.get_nowait() for _ in range(self.outbox.qsize()))])

    async def _guard(self, batch: Batch, link: Driver) -> None:
        driver.set(link)
        try:
            await self._run(batch.number, deque(pickle.loads(batch.jobs)))
        except BaseException as fault:
            self.outbox.put_nowait((batch.number, WorkerBroken(repr(fault))))
        finally:
            del self._batches[batch.number]

    async def _run(self, batch: int, jobs: deque[Job]) -> None:
        total = len(jobs)
        results: list[Any] = []
        if self._job_loop:
            work = asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self._await(jobs, results), self._job_loop.loop)
            )
        else:
            work = asyncio.wrap_future(self._thread.submit(copy_context().run, self._call, jobs, results))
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
        while job := _take(jobs.popleft):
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
