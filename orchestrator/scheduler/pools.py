"""The scheduler's picture of one pool: which workers are starting, busy or idle, and which gets the next batch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.scheduler.lanes import BATCH_SECONDS, LaneState
from orchestrator.scheduler.messages import PoolRule

GROW_SECONDS = 0.5
"""The seconds of backlog at which an unshared pool that has a running worker gets another.

Starting a process costs more than a shorter backlog.
"""
MOST_FAILED_STARTS = 3
_DRIVER_STEP_SECONDS = 60e-6
"""About how long a busy driver takes for a trial in a chunk. Workers that together are quicker only wait for it."""
_STUCK_SECONDS = 2
"""The backlog at which even such a pool grows, since one slow step may be holding it up."""
_LAST_WORKER_IDLES = 12
"""A pool's last worker may be idle this many times as long as the others before it is stopped."""


@dataclass
class WorkerState:
    """One worker, from when the scheduler asks for it until it stops or dies."""

    pool: str
    idle_since: float
    """When the worker was asked for, or last had work."""
    up: bool = False
    batches: set[int] = field(default_factory=set)
    isolating: bool = False
    """Whether it runs a step that is suspected of killing workers, and so takes no other."""
    retiring: bool = False


class PoolState:
    """One pool's workers during a run."""

    def __init__(self, rule: PoolRule) -> None:
        self.rule = rule
        self.size = rule.size
        self.workers: dict[int, WorkerState] = {}
        self.up = 0
        """The number of workers that have started."""
        self.failed_starts = 0
        """The number of workers in a row that did not start."""
        self._idle: set[int] = set()
        self._up_since = 0.0

    def mark_idle(self, number: int, now: float) -> None:
        """Notes that a worker has just started, or has ended its last batch."""
        worker = self.workers[number]
        if not worker.up:
            self._up_since = self._up_since if self.up else now
            self.up += 1
        worker.up, worker.idle_since = True, now
        if not worker.retiring:
            self._idle.add(number)

    def retire(self, number: int) -> None:
        self.workers[number].retiring = True
        self._idle.discard(number)

    def remove(self, number: int) -> None:
        if self.workers.pop(number).up:
            self.up -= 1
        self._idle.discard(number)

    def take(self, *, alone: bool) -> int | None:
        """Chooses the worker for a batch, and marks it as not idle. Gives None if all are busy.

        In a shared pool, a busy worker with room comes first, unless the batch must run `alone`. Otherwise the oldest
        idle one is chosen, so that spare workers stay idle and are stopped. On a cluster, the oldest also reserves no
        CPU.
        """
        if self.rule.shared and not alone:
            for number, worker in self.workers.items():
                has_room = 0 < len(worker.batches) < self.rule.batches_per_worker
                if has_room and not (worker.isolating or worker.retiring):
                    return number
        oldest = min(self._idle, default=None)
        self._idle.discard(oldest)
        return oldest

    def workers_to_add(self, lane: LaneState, now: float) -> int:
        """How many workers to start for a lane whose steps found none free. It is 0 or less if none is worth it."""
        if self.up and (self.failed_starts >= MOST_FAILED_STARTS or self._will_catch_up(lane, now)):
            return 0
        batches = max(len(lane.ready) // lane.batch_size + len(lane.ready_chunks), 0 if self.up else 1)
        wanted = min(lane.slots - lane.running, batches)
        if self.rule.shared:
            wanted = max(math.ceil(wanted / self.rule.batches_per_worker), 1)
        elif lane.step_seconds is None:
            # The steps may turn out to be cheaper than starting a process, so the pool only doubles.
            wanted = min(wanted, max(self.up, 1))
        starting = len(self.workers) - self.up
        return min(wanted - starting, self.size - len(self.workers))

    def _will_catch_up(self, lane: LaneState, now: float) -> bool:
        """Whether the lane's backlog is too short to be worth another worker. Waiting for the first is no backlog."""
        if self.rule.shared:
            return False
        work = len(lane.ready) * (lane.step_seconds or 0) + len(lane.ready_chunks) * BATCH_SECONDS
        waited = now - max((lane.ready or lane.ready_chunks)[0].ready_at, self._up_since)
        outruns_driver = bool(lane.chunk_size()) and (lane.step_seconds or 0) < self.up * _DRIVER_STEP_SECONDS
        return max(work, waited) < (_STUCK_SECONDS if outruns_driver else GROW_SECONDS)

    def spare(self, now: float, *, steps_wait: bool) -> Iterator[int]:
        """The workers to stop, among those with no batch: retired ones and, unless `steps_wait`, long idle ones."""
        for number, worker in list(self.workers.items()):
            is_last = self.up <= 1 and (worker.up or not self.up)
            longest_idle = self.rule.idle_seconds * (_LAST_WORKER_IDLES if is_last else 1)
            is_unused = not steps_wait and now - worker.idle_since > longest_idle
            if not worker.batches and (worker.retiring or is_unused):
                yield number
