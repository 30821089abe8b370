"""The driver's side of the workers. It never queues or retries: the caller decides what runs where."""

from __future__ import annotations

import concurrent.futures
import pickle
import queue
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

import ray

from actors import clock
from actors.resource import Resource
from actors.workers.messages import (
    Batch,
    BatchReport,
    Chunk,
    DriverReply,
    Job,
    ResourceAction,
    StartFailure,
    WorkerBroken,
)
from actors.workers.worker import Worker

_CLOSE_SECONDS = 5
_UNWATCHED_SECONDS = 0.25
"""A worker that has ended its batches is not listened to for this long, in case its next batch can do that too."""


class Reservation(NamedTuple):
    """What a worker reserves, and Ray's label selector for the nodes on which it may start."""

    cpus: float
    memory: int
    gpus: float
    selector: dict[str, str]


class WorkerPlaced(NamedTuple):
    """Ray has found a node for the worker, which now runs its set-up."""

    worker: int
    node: str


class WorkerStarted(NamedTuple):
    """The worker has started its resource, and can take batches."""

    worker: int
    pid: int


class BatchReported(NamedTuple):
    worker: int
    batch: int
    report: BatchReport


class JobAsked(NamedTuple):
    """A running job has sent a message. If it has a ticket, the job waits for `Pool.answer`."""

    worker: int
    batch: int
    ticket: int | None
    content: Any


class WorkerDied(NamedTuple):
    worker: int
    reason: str
    node_is_unfit: bool = False
    """Whether its set-up found that the node cannot do the work."""


class Pool:
    """Ray actors, known by numbers that the caller chooses. Needs a running Ray."""

    def __init__(self) -> None:
        actor: Any = ray.remote(Worker)
        self._actor = actor
        self._workers: dict[int, Any] = {}
        self._up: set[int] = set()
        self._unplaced: dict[int, Callable[[], Resource | None]] = {}
        self._closing: list[tuple[Any, Future[Any], float]] = []
        self._unsent: dict[int, list[Batch | DriverReply | ResourceAction]] = defaultdict(list)
        self._inbox: queue.SimpleQueue[tuple[int, Future[Any]] | None] = queue.SimpleQueue()
        self._running: Counter[int] = Counter()
        """By worker, its batches that have not ended."""
        self._listen_at: dict[int, float] = {}
        """For the workers that nothing listens to just now, the latest time at which to begin again."""

    def start(
        self,
        worker: int,
        setup: Callable[[], Resource | None],
        *,
        blocking: bool,
        reservation: Reservation | None = None,
    ) -> None:
        """Begins to start a worker, which calls `setup` to get its resource. `events` reports how that went.

        A `blocking` worker runs one job at a time with no event loop; any other runs many batches at once. On a
        cluster, or to get GPUs, a worker needs a `reservation`.
        """
        options: dict[str, Any] = {"num_cpus": 0, "max_restarts": 0, "max_task_retries": 0, "max_concurrency": 100_000}
        options["enable_task_events"] = False  # Ray would report every call to the head.
        if reservation:
            options |= {
                "num_cpus": reservation.cpus,
                "num_gpus": reservation.gpus,
                "memory": reservation.memory or None,
            }
            # Workers that reserve CPUs are packed, so that the autoscaler can take idle nodes away.
            options["scheduling_strategy"] = "DEFAULT" if reservation.cpus else "SPREAD"
            options["label_selector"] = reservation.selector
            self._unplaced[worker] = setup
        actor = self._workers[worker] = self._actor.options(**options).remote(blocking)
        self._expect(worker, actor.node.remote() if reservation else actor.start.remote(pickle.dumps(setup)))

    def submit(self, worker: int, batch: int, jobs: list[Job] | Chunk) -> None:
        """Queues a batch for a worker. Like every message, it is sent at the next call of `events`."""
        self._unsent[worker].append(Batch(batch, pickle.dumps(jobs)))
        self._running[worker] += 1

    def wake(self) -> None:
        """Makes `events` stop waiting. Any thread may call this."""
        self._inbox.put(None)

    def call_with_resource(self, worker: int, function: Callable[[Any], object]) -> None:
        """Has a worker call the function with its resource, between batches."""
        self._unsent[worker].append(ResourceAction(function))

    def answer(self, worker: int, ticket: int, content: Any) -> None:
        self._unsent[worker].append(DriverReply(ticket, content))

    def events(self, timeout: float) -> Iterator[WorkerPlaced | WorkerStarted | BatchReported | JobAsked | WorkerDied]:
        """Sends the queued messages, waits up to `timeout` seconds for news from any worker, and yields all the news.

        Nothing happens until the result is iterated. A worker that died or was stopped says no more.
        """
        while self._closing and (self._closing[0][1].done() or self._closing[0][2] < clock.now()):
            ray.kill(self._closing.pop(0)[0])
        self._send_and_listen()
        try:
            news = [self._inbox.get(timeout=max(timeout, 0))]
        except queue.Empty:
            return
        for worker, future in filter(None, [*news, *(self._inbox.get() for _ in range(self._inbox.qsize()))]):
            if worker not in self._workers:
                continue
            if error := future.exception():
                self.kill(worker)
                yield WorkerDied(worker, _describe(error))
            elif worker in self._up:
                yield from self._unpack(worker, pickle.loads(future.result()))
                self._listen_at[worker] = 0 if self._running[worker] else clock.now() + _UNWATCHED_SECONDS
            elif setup := self._unplaced.pop(worker, None):
                self._expect(worker, self._workers[worker].start.remote(pickle.dumps(setup)))
                yield WorkerPlaced(worker, future.result())
            elif isinstance(failure := future.result(), StartFailure):
                self._close_in_background(worker)
                yield WorkerDied(worker, failure.reason, failure.node_is_unfit)
            else:
                self._up.add(worker)
                self._expect(worker, self._workers[worker].listen.remote())
                yield WorkerStarted(worker, future.result())

    def _send_and_listen(self) -> None:
        while self._unsent:
            worker, messages = self._unsent.popitem()
            if worker not in self._workers:
                continue
            pickled = pickle.dumps(messages)  # Ray passes bytes on as they are, and is slow to serialise anything else.
            if self._listen_at.pop(worker, None) is None:
                self._workers[worker].send.remote(pickled)
            else:
                self._expect(worker, self._workers[worker].send_and_listen.remote(pickled))
        now = clock.now()
        for worker in [worker for worker, time in self._listen_at.items() if time <= now]:
            del self._listen_at[worker]
            if worker in self._workers:
                self._expect(worker, self._workers[worker].listen.remote())

    def _unpack(self, worker: int, news: list[tuple[int, Any]]) -> Iterator[BatchReported | JobAsked | WorkerDied]:
        # Results first: a worker's fault must not hide what it had already finished.
        for batch, piece in sorted(news, key=lambda entry: isinstance(entry[1], WorkerBroken)):
            if worker not in self._workers:
                return
            if isinstance(piece, WorkerBroken):
                self.kill(worker)
                yield WorkerDied(worker, f"the worker failed: {piece.reason}")
            elif isinstance(piece, BatchReport):
                if not piece.running:
                    self._running[worker] -= 1
                yield BatchReported(worker, batch, piece)
            else:
                yield JobAsked(worker, batch, *piece)

    def kill(self, worker: int) -> None:
        self._unplaced.pop(worker, None)
        ray.kill(self._workers.pop(worker))

    def retire(self, worker: int) -> None:
        """Lets an idle worker close its resource, without waiting; a later `events` or `close` ends it.

        A worker that has not finished starting is killed at once.
        """
        if worker in self._up:
            self._close_in_background(worker)
        else:
            self.kill(worker)

    def _close_in_background(self, worker: int) -> None:
        actor = self._workers.pop(worker)
        self._closing.append((actor, actor.close.remote().future(), clock.now() + _CLOSE_SECONDS))

    def stop(self, workers: Iterable[int]) -> None:
        """Retires those workers at the end of a run, and waits up to `_CLOSE_SECONDS` for resources to close."""
        for worker in workers:
            self.retire(worker)
        concurrent.futures.wait([closed for _, closed, _ in self._closing], timeout=_CLOSE_SECONDS)

    def close(self) -> None:
        """Ends every worker at once."""
        for worker in list(self._workers):
            self.kill(worker)
        while self._closing:
            ray.kill(self._closing.pop()[0])

    def _expect(self, worker: int, reference: Any) -> None:
        reference.future().add_done_callback(lambda future: self._inbox.put((worker, future)))


def _describe(error: BaseException) -> str:
    if isinstance(error, ray.exceptions.RayTaskError):
        return f"the worker failed: {error.cause!r}"
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "the worker was ended because the machine ran out of memory"
    return "the worker process died"
