"""The workers of a run: starting them in time, and on a cluster, on nodes that can do their work."""

import contextlib
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

from actors.programs.run import is_computing
from actors.workers.pool import Pool, Reservation
from orchestrator import scheduler
from orchestrator.grid.trials import Grid
from orchestrator.placement.lanes import Placement
from orchestrator.worker.jobs import Unfit

NODE_STREAK = 3
REST_SECONDS = 300
_PLACING_SECONDS = 120
_REVIEW_SECONDS = 1


@dataclass
class _WorkerRecord:
    pool: str
    reserves: bool
    deadline: float
    node: str | None = None
    pid: int = 0
    """Known once it is up."""

    @property
    def up(self) -> bool:
        return bool(self.pid)


class Workers:
    """A pool's first worker reserves no CPU, so that no pool can starve another. The rest do, and while they find no
    room, Ray's autoscaler sees them as demand.
    """

    def __init__(self, grid: Grid, placement: Placement, pool: Pool, notice: Callable[[str], None]) -> None:
        self._grid = grid
        self._placement = placement
        self._pool = pool
        self._notice = notice
        self._workers: dict[int, _WorkerRecord] = {}
        self._barred: dict[str, dict[str, float]] = {name: {} for name in placement.pools}
        """By pool and node, until when."""
        self._streaks: Counter[tuple[str, str]] = Counter()
        self._sizes = {name: rule.size for name, rule in placement.pools.items()}
        self._stranded: set[str] = set()
        self._known = set(grid.cluster.nodes if grid.cluster else ())
        self._told: set[str] = set()
        self._review_at = 0.0
        for lane, rule in placement.lanes.items():
            self._barred[rule.pool] |= dict.fromkeys(grid.unfit.get(lane, ()), math.inf)

    @property
    def up(self) -> set[int]:
        return {number for number, worker in self._workers.items() if worker.up}

    def node_of(self, number: int) -> str:
        return self._workers[number].node or ""

    def examine(self, number: int) -> Future[bool]:
        """Whether a silent worker is computing. If its node is frozen or cut off, no answer ever comes."""
        cluster, node, pid = self._grid.cluster, self.node_of(number), self._workers[number].pid
        answer: Future[bool] = Future()

        def look() -> None:
            with contextlib.suppress(OSError):
                answer.set_result(cluster.call(node, is_computing, pid) if cluster else is_computing(pid))

        threading.Thread(target=look, daemon=True).start()
        return answer

    def _avoided(self, pool: str, now: float) -> set[str]:
        assert self._grid.cluster
        return {node for node, until in self._barred[pool].items() if until > now} | self._grid.cluster.refused.keys()

    def _served(self, pool: str) -> bool:
        return any(each.pool == pool and (each.node or not each.reserves) for each in self._workers.values())

    def start(self, now: float, number: int, pool: str) -> None:
        recipe, seat = self._placement.recipes[pool], None
        if self._grid.cluster:
            reserves = bool(recipe.cpus) and self._served(pool)
            seat = Reservation(recipe.cpus * reserves, recipe.memory * reserves, self._avoided(pool, now))
            self._workers[number] = _WorkerRecord(pool, reserves, math.inf if reserves else now + _PLACING_SECONDS)
        else:
            self._workers[number] = _WorkerRecord(pool, False, now + recipe.start_limit)
        self._pool.start(number, recipe.setup, blocking=not self._placement.pools[pool].shared, seat=seat)

    def placed(self, now: float, number: int, node: str) -> None:
        worker = self._workers[number]
        worker.node, worker.deadline = node, now + self._placement.recipes[worker.pool].start_limit

    def started(self, number: int, pid: int) -> None:
        self._workers[number].pid, self._workers[number].deadline = pid, math.inf

    def stop(self, number: int) -> None:
        if self._workers.pop(number, None):
            self._pool.retire(number)

    def lost(self, now: float, number: int, reason: str) -> scheduler.WorkerDown:
        worker = self._workers[number]
        unfit = bool(worker.node) and reason.startswith(Unfit.__name__)
        if unfit:
            self._barred[worker.pool][self.node_of(number)] = math.inf
        elif not worker.up:
            self.note(now, number, reason)
        del self._workers[number]
        return scheduler.WorkerDown(number, reason, blameless=unfit or (worker.reserves and not worker.node))

    def note(self, now: float, number: int, error: str | None) -> None:
        """How a step ended there. A node on which they keep ending in errors rests, if another can take over."""
        cluster, worker = self._grid.cluster, self._workers[number]
        if not (cluster and (node := worker.node)):
            return
        self._streaks[worker.pool, node] = self._streaks[worker.pool, node] + 1 if error else 0
        if self._streaks[worker.pool, node] >= NODE_STREAK:
            avoided = self._avoided(worker.pool, now)
            if node not in avoided and cluster.nodes.keys() - avoided - {node}:
                self._barred[worker.pool][node], self._streaks[worker.pool, node] = now + REST_SECONDS, 0
                self._review_at = now
                self._notice(f"{self._work_of(worker.pool)} avoids {cluster.addresses[node]} for a while: {error}")

    def _work_of(self, pool: str) -> str:
        return next(lane for lane, rule in self._placement.lanes.items() if rule.pool == pool)

    def overdue(self, now: float) -> dict[int, str]:
        return {
            number: "the worker did not start in time" if worker.node or not self._grid.cluster else "no node has room"
            for number, worker in self._workers.items()
            if worker.deadline < now or (worker.reserves and not worker.node and not self._served(worker.pool))
        }

    def review(self, now: float) -> Iterator[scheduler.Event]:
        """Follows the nodes as they come and go."""
        if not (cluster := self._grid.cluster) or now < self._review_at:
            return
        self._review_at, nodes = now + _REVIEW_SECONDS, cluster.nodes
        for node in self._known ^ nodes.keys():
            self._notice(f"The node {cluster.addresses[node]} has {'joined' if node in nodes else 'gone'}.")
        for node in cluster.refused.keys() - self._told:
            if cluster.refused[node]:
                self._notice(f"The node {cluster.addresses[node]} is not used: {cluster.refused[node]}.")
            self._told.add(node)
        self._known = set(nodes)
        avoided = {pool: self._avoided(pool, now) for pool in self._sizes}
        yield from (scheduler.RetireWorker(number) for number, w in self._workers.items() if w.node in avoided[w.pool])
        for pool, recipe in self._placement.recipes.items():
            fit = [node for name, node in nodes.items() if name not in avoided[pool]]
            if not fit and pool not in self._stranded and self._served(pool):
                self._notice(f"No node is left that can run {self._work_of(pool)}. It waits a few minutes for one.")
                self._stranded.add(pool)
            elif fit:
                self._stranded.discard(pool)
            if recipe.elastic and (size := recipe.size_on(fit)) != self._sizes[pool]:
                self._sizes[pool] = size
                yield scheduler.ResizePool(pool, size)
