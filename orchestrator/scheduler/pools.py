"""The workers of one pool, as the scheduler knows them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.scheduler.messages import PoolRule

LAST_STAYS = 12
"""How many times longer than the others a pool's last worker may idle."""


@dataclass
class WorkerState:
    pool: str
    since: float
    """When it was asked for, or last had work."""
    up: bool = False
    batches: set[int] = field(default_factory=set)
    isolating: bool = False
    retiring: bool = False


class PoolState:
    def __init__(self, rule: PoolRule) -> None:
        self.rule = rule
        self.size = rule.size
        self.workers: dict[int, WorkerState] = {}
        self.up = 0
        self.failed_starts = 0
        self._idle: set[int] = set()

    def rest(self, number: int, now: float) -> None:
        """It has come up, or has ended its last batch."""
        worker = self.workers[number]
        self.up += not worker.up
        worker.up, worker.since = True, now
        if not worker.retiring:
            self._idle.add(number)

    def retire(self, number: int) -> None:
        self.workers[number].retiring = True
        self._idle.discard(number)

    def remove(self, number: int) -> None:
        self.up -= self.workers.pop(number).up
        self._idle.discard(number)

    def take(self, *, alone: bool) -> int | None:
        """The oldest, so that spare workers idle until they go. On a cluster, it also reserves no CPU."""
        if self.rule.shared and not alone:
            for number, worker in self.workers.items():
                if (
                    worker.batches
                    and len(worker.batches) < self.rule.load
                    and not (worker.isolating or worker.retiring)
                ):
                    return number
        self._idle.discard(oldest := min(self._idle, default=None))
        return oldest

    def spare(self, now: float, *, wanted: bool) -> Iterator[int]:
        """Those to stop. `wanted` tells whether steps wait for a worker."""
        for number, worker in list(self.workers.items()):
            patience = self.rule.idle * (LAST_STAYS if self.up <= 1 and (worker.up or not self.up) else 1)
            if not worker.batches and (worker.retiring or (not wanted and now - worker.since > patience)):
                yield number
