"""The driver's side of the workers. It never queues or retries: the caller decides what runs where."""

from __future__ import annotations

import contextlib
import pickle
import queue
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import ray

from actors.resource import Resource
from actors.worker import Answer, Batch, Chore, Fault, Job, Report, Worker

_CLOSE_SECONDS = 5


class Started(NamedTuple):
    worker: int


class Answered(NamedTuple):
    worker: int
    batch: int
    report: Report


class Asked(NamedTuple):
    worker: int
    batch: int
    ticket: int | None
    content: Any


class Died(NamedTuple):
    worker: int
    reason: str


class Pool:
    """Ray actors, known by numbers that the caller chooses. Needs a running Ray."""

    def __init__(self) -> None:
        actor: Any = ray.remote(Worker)
        self._actor = actor.options(num_cpus=0, max_restarts=0, max_task_retries=0, max_concurrency=100_000)
        self._workers: dict[int, Any] = {}
        self._up: set[int] = set()
        self._unsent: dict[int, list[Batch | Answer | Chore]] = defaultdict(list)
        self._inbox: queue.SimpleQueue[tuple[int, Future[Any]]] = queue.SimpleQueue()

    def start(self, worker: int, setup: Callable[[], Resource | None], *, blocking: bool) -> None:
        """Starts a worker, which calls `setup` to get its resource."""
        actor = self._workers[worker] = self._actor.remote(blocking)
        self._expect(worker, actor.start.remote(pickle.dumps(setup)))

    def submit(self, worker: int, batch: int, jobs: Sequence[Job]) -> None:
        """Like an answer, it leaves with the next call of `events`."""
        self._unsent[worker].append(Batch(batch, pickle.dumps(jobs)))

    def chore(self, worker: int, do: Job) -> None:
        self._unsent[worker].append(Chore(do))

    def answer(self, worker: int, ticket: int, content: Any) -> None:
        self._unsent[worker].append(Answer(ticket, content))

    def events(self, timeout: float) -> Iterator[Started | Answered | Asked | Died]:
        """Waits for news, then gives all that has come. A worker that died or was stopped says no more."""
        while self._unsent:
            worker, messages = self._unsent.popitem()
            if worker in self._workers:
                self._workers[worker].send.remote(messages)
        try:
            news = [self._inbox.get(timeout=max(timeout, 0))]
        except queue.Empty:
            return
        for worker, future in [*news, *(self._inbox.get() for _ in range(self._inbox.qsize()))]:
            if worker not in self._workers:
                continue
            if error := future.exception():
                self.kill(worker)
                yield Died(worker, _describe(error))
            elif worker in self._up:
                self._expect(worker, self._workers[worker].listen.remote())
                yield from self._unpack(worker, pickle.loads(future.result()))
            elif problem := future.result():
                self.stop([worker])
                yield Died(worker, problem)
            else:
                self._up.add(worker)
                self._expect(worker, self._workers[worker].listen.remote())
                yield Started(worker)

    def _unpack(self, worker: int, news: list[tuple[int, Any]]) -> Iterator[Answered | Asked | Died]:
        # Results first: a worker's fault must not hide what it had already finished.
        for batch, piece in sorted(news, key=lambda entry: isinstance(entry[1], Fault)):
            if worker not in self._workers:
                return
            if isinstance(piece, Fault):
                self.kill(worker)
                yield Died(worker, f"the worker failed: {piece.reason}")
            else:
                yield Answered(worker, batch, piece) if isinstance(piece, Report) else Asked(worker, batch, *piece)

    def kill(self, worker: int) -> None:
        ray.kill(self._workers.pop(worker))

    def stop(self, workers: Sequence[int]) -> None:
        """Lets idle workers close their resources, then ends them."""
        closing = [self._workers[worker].close.remote() for worker in workers]
        with contextlib.suppress(ray.exceptions.RayError):
            ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_SECONDS)
        for worker in workers:
            self.kill(worker)

    def close(self) -> None:
        """Ends every worker at once."""
        for worker in list(self._workers):
            self.kill(worker)

    def _expect(self, worker: int, reference: Any) -> None:
        reference.future().add_done_callback(lambda future: self._inbox.put((worker, future)))


def _describe(error: BaseException) -> str:
    if isinstance(error, ray.exceptions.RayTaskError):
        return f"the worker failed: {error.cause!r}"
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "the worker was ended because the machine ran out of memory"
    return "the worker process died"
