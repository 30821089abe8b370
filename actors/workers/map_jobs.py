"""Runs independent functions on a pool of workers, for callers that need no store, retries or limits."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from actors.resource import Resource
from actors.workers import pool
from actors.workers.embedded import embedded_ray

Function = Callable[[Any], Any]
"""Gets a worker's copy of the resource, and returns a result that can be pickled."""
_QUEUED = 4
"""Jobs that each worker holds, so that it never waits for the driver."""


class WorkerLost(Exception):
    """A worker died or can run no more jobs, so the results that have not been given yet will not come."""


async def _as_job(function: Function, resource: Resource) -> Any:
    return function(resource)


def _given(resource: Resource) -> Resource:
    return resource


@contextlib.contextmanager
def job_mapper(resource: Resource, size: int) -> Iterator[Callable[[Iterable[Function]], Iterator[Any]]]:
    """Starts `size` workers, each with a copy of `resource`, and gives a function that runs functions on them.

    Each is called with its worker's resource. They run in parallel, and their results come in the order given. Raises
    `WorkerLost` if a worker dies or a function raises.
    """
    with embedded_ray(), contextlib.closing(pool.Pool()) as workers:
        for worker in range(size):
            workers.start(worker, functools.partial(_given, resource), blocking=True)
        started = 0
        while started < size:
            started += len(_news(workers))
        yield functools.partial(_results, workers, size)
        workers.stop(range(size))


def _news(workers: pool.Pool) -> list[Any]:
    news = list(workers.events(1))
    for event in news:
        if isinstance(event, pool.WorkerDied):
            raise WorkerLost(event.reason)
    return news


def _results(workers: pool.Pool, size: int, functions: Iterable[Function]) -> Iterator[Any]:
    numbered = enumerate(functools.partial(_as_job, function) for function in functions)
    free, due = [*range(size)] * _QUEUED, 0
    early: dict[int, Any] = {}
    while True:
        while free and (job := next(numbered, None)):
            workers.submit(free.pop(), job[0], [job[1]])
        while due in early:
            yield early.pop(due)
            due += 1
        if len(free) == size * _QUEUED:
            return
        for worker, number, report in _news(workers):
            if not report.results:
                raise WorkerLost("its resource is no longer healthy")
            early[number] = report.results[0]
            free.append(worker)
