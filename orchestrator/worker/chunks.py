"""One quick step of many trials, which goes to a worker as columns, and whose results come back as an Arrow batch."""

import marshal
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from actors import clock
from actors.workers.messages import Job
from orchestrator.api import StepFunction
from orchestrator.store.records import Attempt
from orchestrator.store.segments import attempts_as_batch
from orchestrator.worker.attempts import StepTerms
from orchestrator.worker.jobs import Solve, Verify


class ChunkResults(NamedTuple):
    """The attempts of a chunk's first jobs, of which that many have `ended`."""

    ended: int
    usual: pa.RecordBatch | None
    """In order, those that only have to be stored. None if there are none."""
    seconds: float
    """The time that the chunk took, with the worker's own work between its steps, less that of the `others`."""
    others: Mapping[int, Attempt]
    """By position, those that the driver has to look at: errors, and attempts with files or a cost."""


def _is_usual(attempt: Attempt) -> bool:
    result = attempt.result
    is_paid = result.cost_usd or result.input_tokens or result.output_tokens
    return not (is_paid or attempt.blobs or attempt.waited or result.status in ("error", "pending"))


@dataclass
class StepChunk:
    """A `Chunk` whose jobs are made by calling `make_job` with one value from each of the `columns`."""

    make_job: Callable[..., Job]
    columns: Sequence[Sequence[Any]]

    def jobs(self) -> Iterable[Job]:
        self._began = clock.now()
        return map(self.make_job, *self.columns)

    def packed(self, results: list[Attempt]) -> ChunkResults:
        others = {position: attempt for position, attempt in enumerate(results) if not _is_usual(attempt)}
        usual = [attempt for position, attempt in enumerate(results) if position not in others] if others else results
        seconds = max(clock.now() - self._began - sum(each.result.seconds for each in others.values()), 0)
        return ChunkResults(len(results), attempts_as_batch(usual) if usual else None, seconds, others)


def solve(terms: StepTerms, pickled_agent: bytes, task_id: str, prompt: str, repeat: int) -> Job:
    return Solve(terms, pickled_agent, task_id, prompt, {}, {}, repeat)


def verify(
    terms: StepTerms,
    function: StepFunction,
    settings: Mapping[str, Any],
    reads: Sequence[str],
    after: Sequence[str],
    private: bytes,
    *outputs: bytes,
) -> Job:
    """`private` is that column of a packed task, and `outputs` are the encoded ones of the steps in `after`."""
    hidden = marshal.loads(private)[0]
    inputs: dict[str, Any] = {name: (output, {}) for name, output in zip(after, outputs, strict=True)}
    return Verify(terms, function, inputs, {name: hidden[name] for name in reads}, settings, None, ())
