"""The Ray actor behind every pool. A worker holds one resource, runs batches of jobs, and keeps their time limits."""

import asyncio
import gc
import itertools
import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, NamedTuple

from actors import clock
from actors.resource import Resource
from actors.workers.job_loop import JobLoop
from actors.workers.messages import (
    REPORT_SECONDS,
    Batch,
    BatchReport,
    Chunk,
    Delayed,
    DriverReply,
    Job,
    JobMessage,
    Overran,
    ResourceAction,
    StartFailure,
    Unfit,
    WorkerBroken,
)

_WATCH_SECONDS = 0.1
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_LONG_BLOCK = 0.5
"""Seconds for which a job must have blocked the event loop to be blamed for it."""
_LONGEST_UNEXPLAINED_BLOCK = 120
"""After the event loop has been blocked this long by no job with a time limit, the worker counts as hung."""
_GRACE_ALONE = 5
_GRACE_WITH_OTHERS = 60
"""Seconds past its limit that an asynchronous job gets, since ending its worker ends all the other jobs too."""


class TimeLimit(NamedTuple):
    """A running job's time limit, for the worker to enforce."""

    seconds_left: Callable[[], float]
    result: Callable[[], Any]
    """Gives what to report for the job if it has to be ended."""


@dataclass(eq=False)
class DriverLink:
    """A running job's connection to the driver. What the job says arrives in order, and before the job's result."""

    _worker: "Worker"
    _batch: int
    _loop: asyncio.AbstractEventLoop
    has_event_loop: bool
    """Whether the job shares an event loop with others. If not, the job has the worker to itself and may block."""
    time_limit: TimeLimit | None = None
    """The running job sets this, for the worker to enforce."""
    blocked_past_limit: bool = False
    """Whether the job was found blocking the event loop after its time had run out."""

    def job_time(self, *, counts_own_blocking: bool) -> float:
        """Reads a clock that stands still while the worker is suspended, and while a job blocks the event loop.

        With `counts_own_blocking`, the clock runs on while this job is the one that blocks.
        """
        return clock.now() - self._worker.blocked_seconds(except_by=self if counts_own_blocking else None)

    def _post(self, message: JobMessage) -> None:
        self._loop.call_soon_threadsafe(self._worker.outbox.put_nowait, (self._batch, message))

    def tell(self, content: Any) -> None:
        """Sends the driver a message that needs no answer. Any thread may call this."""
        self._post(JobMessage(None, content))

    async def ask(self, content: Any) -> Any:
        """Sends the driver a question, and waits for the answer."""
        ticket = next(self._worker.tickets)
        answer = self._worker.unanswered[ticket] = Future()
        answer.add_done_callback(lambda _: self._worker.unanswered.pop(ticket, None))
        self._post(JobMessage(ticket, content))
        return await asyncio.wrap_future(answer) if self.has_event_loop else answer.result()

    async def sleep(self, seconds: float) -> None:
        """Waits, in the way that suits the worker."""
        if self.has_event_loop:
            await asyncio.sleep(seconds)
        else:
            time.sleep(seconds)


driver: ContextVar[DriverLink] = ContextVar("driver")
"""The link of the job that is running."""


def run_blocking(job: Coroutine[Any, Any, Any]) -> Any:
    """Runs a job to its end with no event loop, so that the step inside it is free to start a loop of its own."""
    try:
        job.send(None)
    except StopIteration as finished:
        return finished.value
    raise RuntimeError("a job in a blocking worker awaited something that needs an event loop")


class Worker:
    """Runs jobs for the driver. `send` and `listen` carry many messages at a time, because a Ray call is slow.

    Jobs run on another thread, so that the worker can report and keep their time whatever they do. A blocking worker
    runs one batch at a time on that thread. Any other worker runs an event loop there, for many batches at once.
    """

    def __init__(self, blocking: bool) -> None:
        self._job_loop = None if blocking else JobLoop(lambda: driver.get(None))
        # One thread for life: engines and database handles often belong to the thread that opened them.
        self._thread = ThreadPoolExecutor(1)
        self._resource: Resource | None = None
        self._used = False
        self._unhealthy = False
        self._batches: dict[int, tuple[DriverLink, asyncio.Task[None]]] = {}
        self.outbox: asyncio.Queue[tuple[int, BatchReport | JobMessage | WorkerBroken]] = asyncio.Queue()
        self.tickets = itertools.count()
        self.unanswered: dict[int, Future[Any]] = {}

    def blocked_seconds(self, *, except_by: DriverLink | None = None) -> float:
        """For how long jobs have blocked the event loop since the worker started."""
        return self._job_loop.blocked_seconds(except_by=except_by) if self._job_loop else 0

    async def node(self) -> str:
        """The id of the Ray node that this worker was placed on."""
        import ray

        return str(ray.get_runtime_context().get_node_id())

    async def start(self, setup: bytes) -> int | StartFailure:
        """Calls the pickled `setup`, and starts the resource that it returns.

        Gives this process's id, or a `StartFailure` if either raises.
        """

        def begin() -> None:
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            self._resource = pickle.loads(setup)()
            if self._resource is not None:
                self._resource.start()
            # One full collection of the imported modules would stall every call in flight for half a second.
            gc.freeze()

        try:
            await asyncio.wrap_future(self._thread.submit(begin))
        except Exception as error:
            return StartFailure(f"{type(error).__name__}: {error}", node_is_unfit=isinstance(error, Unfit))
        self._timekeeper = asyncio.create_task(self._keep_time())
        return os.getpid()

    async def _keep_time(self) -> None:
        """Reports the jobs that overrun, and tells the driver to wait for those whose clocks stand still."""
        delay_reported = clock.suspended() + self.blocked_seconds()
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            current_block, blocker = self._job_loop.current_block() if self._job_loop else (0, None)
            block_will_end = current_block < _LONGEST_UNEXPLAINED_BLOCK or bool(blocker and blocker.time_limit)
            delay = clock.suspended() + self.blocked_seconds()
            is_delayed = block_will_end and delay > delay_reported + 1
            if is_delayed:
                delay_reported = delay
            for number, (link, _) in self._batches.items():
                overrun = self._overrun(link, is_blocking=link is blocker and current_block > _LONG_BLOCK)
                if news := overrun or (Delayed() if is_delayed else None):
                    self.outbox.put_nowait((number, JobMessage(None, news)))

    def _overrun(self, link: DriverLink, *, is_blocking: bool) -> Overran | Delayed | None:
        """What to tell the driver about a job's time limit: None if it has none or is within it, and else `Overran`.

        An asynchronous job first gets a period of grace, during which the result is `Delayed`. `is_blocking` says that
        the job is holding up the event loop now, which is noted on the `link` of a late job.
        """
        limit = link.time_limit
        if not limit or (left := limit.seconds_left()) > 0:
            return None
        link.blocked_past_limit |= is_blocking
        if self._job_loop and -left < (_GRACE_WITH_OTHERS if len(self._batches) > 1 else _GRACE_ALONE):
            return Delayed()
        return Overran(limit.result())

    async def send(self, pickled: bytes) -> None:
        """Takes a list of the driver's messages."""
        messages: list[Batch | DriverReply | ResourceAction] = pickle.loads(pickled)
        for message in messages:
            if isinstance(message, Batch):
                link = DriverLink(self, message.number, asyncio.get_running_loop(), self._job_loop is not None)
                self._batches[message.number] = link, asyncio.create_task(self._run_or_report_broken(message, link))
            elif isinstance(message, ResourceAction):
                self._thread.submit(message.function, self._resource)
            elif (waiting := self.unanswered.pop(message.ticket, None)) and waiting.set_running_or_notify_cancel():
                waiting.set_result(message.content)

    async def listen(self) -> bytes:
        """Waits for a message to the driver, and gives all that there are, as a pickled list of (batch, message)."""
        return pickle.dumps([await self.outbox.get(), *(self.outbox.get_nowait() for _ in range(self.outbox.qsize()))])

    async def send_and_listen(self, pickled: bytes) -> bytes:
        """Both in one Ray call, which halves what a step that travels alone costs the driver."""
        await self.send(pickled)
        return await self.listen()

    async def _run_or_report_broken(self, batch: Batch, link: DriverLink) -> None:
        driver.set(link)
        try:
            await self._run(batch.number, pickle.loads(batch.jobs))
        except BaseException as error:
            self.outbox.put_nowait((batch.number, WorkerBroken(repr(error))))
        finally:
            del self._batches[batch.number]

    async def _run(self, batch: int, sent: list[Job] | Chunk) -> None:
        """Runs a batch. If a slow job holds it up, the jobs behind that one go back to the driver."""
        jobs = deque(sent if isinstance(sent, list) else sent.jobs())
        total = len(jobs)

        def packed(finished: list[Any]) -> list[Any]:
            return finished if isinstance(sent, list) else [sent.packed(finished)]

        results: list[Any] = []
        all_jobs = self._run_in_order(jobs, results)
        if self._job_loop:
            work = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(all_jobs, self._job_loop.loop))
        else:
            work = asyncio.wrap_future(self._thread.submit(copy_context().run, run_blocking, all_jobs))
        await asyncio.wait([work], timeout=REPORT_SECONDS if total > 1 else None)
        if work.done():
            work.result()
            self.outbox.put_nowait(
                (batch, BatchReport(packed(results), total - len(results), unhealthy=self._unhealthy))
            )
            return
        unstarted = 0
        while _take(jobs.pop):
            unstarted += 1
        finished = results[:]
        running = len(finished) + unstarted < total
        self.outbox.put_nowait((batch, BatchReport(packed(finished), unstarted, running)))
        if running:
            await work
            last = BatchReport([], 1, unhealthy=True) if self._unhealthy else BatchReport(results[-1:])
            self.outbox.put_nowait((batch, last))

    async def close(self) -> None:
        if self._resource is not None:
            await asyncio.wrap_future(self._thread.submit(self._resource.close))

    async def _run_in_order(self, jobs: deque[Job], results: list[Any]) -> None:
        while job := _take(jobs.popleft):
            if self._used and not self._resource_is_reusable():
                self._unhealthy = True
                return
            self._used = True
            results.append(await job(self._resource))

    def _resource_is_reusable(self) -> bool:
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
