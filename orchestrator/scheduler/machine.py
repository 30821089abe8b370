"""The state machine."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.scheduler.messages import (
    BatchProgress,
    CloseTrial,
    Command,
    Drain,
    Event,
    LanePaused,
    LaneRule,
    PauseLane,
    PoolRule,
    QueuedStep,
    ReadyStep,
    RecordFailure,
    RecordLoss,
    ResizePool,
    RetireWorker,
    RunBatch,
    StartWorker,
    StepEnded,
    StopWorker,
    WorkerDown,
    WorkerUp,
)
from orchestrator.scheduler.pools import PoolState, WorkerState

BATCH_SECONDS = 0.1
LARGEST_BATCH = 512
GROW_SECONDS = 0.5
SHRINK_SECONDS = 1
STREAK = 5
"""Steps in a row that use up their attempts, after which their lane is paused."""
REJECTIONS = 3
FAILED_STARTS = 3
LONGEST_BACK_OFF = 60


@dataclass
class _LaneState:
    rule: LaneRule
    slots: int
    ready: deque[QueuedStep] = field(default_factory=deque)
    backing_off: int = 0
    running: int = 0
    seconds: float | None = None
    paid: bool = False
    size: int = 1
    streak: int = 0
    rejections: int = 0
    paused: bool = False

    def full(self) -> bool:
        return len(self.ready) + self.backing_off >= 2 * self.slots * self.size + self.rule.ahead

    def measure(self, ran: Sequence[StepEnded]) -> None:
        mean = sum(step.seconds for step in ran) / len(ran)
        self.seconds = mean if self.seconds is None else (self.seconds + mean) / 2
        self.paid = self.paid or any(step.paid for step in ran)
        if self.paid or self.seconds >= self.rule.batch_below:
            self.size = 1
        else:
            self.size = max(1, min(int(BATCH_SECONDS / (self.seconds + 1e-6)), 2 * self.size, LARGEST_BATCH))


@dataclass
class _RunningBatch:
    lane: _LaneState
    worker: int
    work: list[QueuedStep]


class Scheduler:
    """Opens `trials` lazily and in order, and asks `needs` what each could run now; nothing means it is settled.

    A None among the trials means that no more may open for now, and `release` hears of each that closes.
    Earlier `lanes` get free workers first. A need whose lane is not among them is never run.
    """

    def __init__(
        self,
        trials: Iterable[int | None],
        needs: Callable[[int], Sequence[ReadyStep]],
        lanes: Mapping[str, LaneRule],
        pools: Mapping[str, PoolRule],
        attempts: int,
        release: Callable[[int], None] = lambda trial: None,
    ) -> None:
        self._on_close = release
        self._trials = iter(trials)
        self._needs = needs
        self._lanes = {name: _LaneState(rule, rule.slots) for name, rule in lanes.items()}
        self._crews = {name: PoolState(rule) for name, rule in pools.items()}
        self._shrink_at = 0.0 if any(rule.idle < math.inf for rule in pools.values()) else math.inf
        self._eager = [name for name, rule in pools.items() if rule.eager]
        self._attempts = attempts
        self._workers: dict[int, WorkerState] = {}
        self._batches: dict[int, _RunningBatch] = {}
        self._work: dict[str, QueuedStep] = {}
        self._open: dict[int, set[str]] = {}
        self._given_up: set[str] = set()
        self._retries: list[tuple[float, int, QueuedStep]] = []
        self._numbers = itertools.count()
        self._draining = False
        self._now = 0.0
        self._commands: list[Command] = []

    @property
    def finished(self) -> bool:
        """Meaningful after the first `step`."""
        return not self._batches and (self._draining or not self._work)

    @property
    def wake_at(self) -> float | None:
        """When to call `step` even if nothing has happened."""
        return self._retries[0][0] if self._retries and not self._draining else None

    def queued(self, lane: str) -> int:
        """Steps that are ready and have a slot, but no worker yet."""
        found = self._lanes[lane]
        return 0 if self._draining else min(len(found.ready), found.slots - found.running)

    def step(self, now: float, events: Iterable[Event] = ()) -> list[Command]:
        self._now, self._commands = now, []
        for event in events:
            match event:
                case WorkerUp(worker):
                    crew = self._crews[self._workers[worker].pool]
                    crew.rest(worker, now)
                    crew.failed_starts = 0
                case WorkerDown():
                    self._lose(*event)
                case RetireWorker(worker) if worker in self._workers:
                    self._crews[self._workers[worker].pool].retire(worker)
                    self._shrink_at = now
                case ResizePool(pool, size):
                    self._resize(pool, size)
                case PauseLane(lane, reason):
                    self._pause(lane, reason)
                case BatchProgress(batch, ran, unstarted):
                    self._report(batch, ran, unstarted)
                case Drain():
                    self._draining = True
        if not self._draining:
            while self._retries and self._retries[0][0] <= now:
                work = heapq.heappop(self._retries)[2]
                self._lanes[work.need.lane].backing_off -= 1
                work.ready_at = now
                self._requeue([work])
            self._open_trials()
            if now >= self._shrink_at:
                self._shrink()
            while self._dispatch():
                self._open_trials()
            while self._work and self._eager:
                if not self._crews[pool := self._eager.pop()].workers:
                    self._start(pool)
        return self._commands

    def _resize(self, pool: str, size: int) -> None:
        self._crews[pool].size = size
        for lane in self._lanes.values():
            if lane.rule.pool == pool and lane.rule.most:
                lane.slots = int(min(size, lane.rule.most))

    def _shrink(self) -> None:
        self._shrink_at = self._now + SHRINK_SECONDS
        wanted = {lane.rule.pool for name, lane in self._lanes.items() if self.queued(name) > 0}
        for pool, crew in self._crews.items():
            for number in crew.spare(self._now, wanted=pool in wanted):
                crew.remove(number)
                del self._workers[number]
                self._commands.append(StopWorker(number))

    def _open_trials(self) -> None:
        blocked = any(lane.full() for lane in self._lanes.values())
        while not blocked and (trial := next(self._trials, None)) is not None:
            self._open[trial] = set()
            blocked = self._advance(trial)

    def _advance(self, trial: int) -> bool:
        """Queues what the trial can run now, or closes it. Tells whether that filled a lane."""
        waiting = self._open[trial]
        filled = False
        for need in self._needs(trial):
            if need.key in waiting or need.key in self._given_up:
                continue
            if work := self._work.get(need.key):
                work.trials.append(trial)
            elif (lane := self._lanes.get(need.lane)) and not lane.paused:
                work = self._work[need.key] = QueuedStep(need, [trial], self._now)
                lane.ready.append(work)
                filled = filled or lane.full()
            else:
                continue
            waiting.add(need.key)
        if not waiting:
            del self._open[trial]
            self._on_close(trial)
            self._commands.append(CloseTrial(trial))
        return filled

    def _release(self, work: QueuedStep, *, given_up: bool) -> None:
        key = work.need.key
        del self._work[key]
        if given_up:
            self._given_up.add(key)
        for trial in work.trials:
            self._open[trial].remove(key)
            self._advance(trial)

    def _requeue(self, returned: Sequence[QueuedStep]) -> None:
        for work in reversed(returned):
            lane = self._lanes[work.need.lane]
            if lane.paused:
                self._release(work, given_up=True)
            else:
                lane.ready.appendleft(work)

    def _report(self, number: int, ran: Sequence[StepEnded], unstarted: int) -> None:
        batch = self._batches[number]
        kept = len(batch.work) - unstarted
        ended, returned = batch.work[: len(ran)], batch.work[kept:]
        batch.work = batch.work[len(ran) : kept]
        if not batch.work:
            self._end_batch(number)
        if succeeded := [step for step in ran if step.ok]:
            batch.lane.measure(succeeded)
        self._requeue(returned)
        for work, step in zip(ended, ran, strict=True):
            if step.ok:
                batch.lane.streak = batch.lane.rejections = 0
                self._release(work, given_up=False)
            elif step.retry:
                self._retry(work, step.reason)
            else:
                self._release(work, given_up=True)
                batch.lane.rejections += step.rejected and not work.need.erred
                if batch.lane.rejections >= REJECTIONS:
                    self._pause(work.need.lane, f"{REJECTIONS} calls in a row were rejected: {step.reason}")

    def _end_batch(self, number: int) -> list[QueuedStep]:
        batch = self._batches.pop(number)
        batch.lane.running -= 1
        worker = self._workers[batch.worker]
        worker.batches.remove(number)
        if not worker.batches:
            self._crews[worker.pool].rest(batch.worker, self._now)
        return batch.work

    def _retry(self, work: QueuedStep, reason: str) -> None:
        lane = self._lanes[work.need.lane]
        work.attempts += 1
        if work.attempts < self._attempts and not lane.paused:
            lane.backing_off += 1
            delay = min(4 ** (work.attempts - 1), LONGEST_BACK_OFF)
            heapq.heappush(self._retries, (self._now + delay, next(self._numbers), work))
            return
        self._release(work, given_up=True)
        lane.streak += not work.need.erred
        if lane.streak >= STREAK:
            self._pause(work.need.lane, f"{STREAK} steps in a row ended in errors, the last with: {reason}")

    def _pause(self, name: str, reason: str) -> None:
        lane = self._lanes[name]
        if lane.paused:
            return
        lane.paused = True
        self._commands.append(LanePaused(name, reason))
        dropped = [*lane.ready, *(work for _, _, work in self._retries if work.need.lane == name)]
        self._retries = sorted(entry for entry in self._retries if entry[2].need.lane != name)
        lane.ready.clear()
        lane.backing_off = 0
        self._requeue(dropped)

    def _lose(self, number: int, reason: str, blameless: bool, explained: bool) -> None:
        worker = self._workers[number]
        batches = [self._end_batch(batch) for batch in sorted(worker.batches)]
        aboard = [work for batch in batches for work in batch]
        del self._workers[number]
        (crew := self._crews[worker.pool]).remove(number)
        if len(aboard) == 1 and not explained:
            self._commands.append(RecordFailure(aboard[0], reason))
            self._retry(aboard[0], reason)
        else:
            # Any of them may be the cause, so none is charged; those that keep being there run alone.
            for work in () if explained else aboard:
                work.losses += 1
            # Steps that travel together are quick and free, and most have not started.
            self._commands += [RecordLoss(batch[0], reason) for batch in batches if len(batch) == 1]
            self._requeue(aboard)
        if not (worker.up or blameless):
            crew.failed_starts += 1
            if crew.failed_starts >= FAILED_STARTS and not crew.up:
                for name, lane in self._lanes.items():
                    if lane.rule.pool == worker.pool:
                        self._pause(name, f"its workers do not start: {reason}")

    def _isolate(self, work: QueuedStep, pool: str) -> bool:
        # Running hour-long agents one at a time is dear, so a shared worker's first death is forgiven.
        return work.losses >= (2 if self._crews[pool].rule.shared else 1)

    def _dispatch(self) -> bool:
        """Gives every lane that can take one a batch. Tells whether any did."""
        sent = False
        for lane in self._lanes.values():
            if not lane.ready or lane.running >= lane.slots:
                continue
            pool = lane.rule.pool
            alone = self._isolate(lane.ready[0], pool)
            number = self._crews[pool].take(alone=alone)
            if number is None:
                self._grow(lane)
                continue
            work = [lane.ready.popleft()]
            while not alone and len(work) < lane.size and lane.ready and not self._isolate(lane.ready[0], pool):
                work.append(lane.ready.popleft())
            batch = next(self._numbers)
            self._batches[batch] = _RunningBatch(lane, number, work)
            self._workers[number].batches.add(batch)
            self._workers[number].isolating = alone
            lane.running += 1
            self._commands.append(RunBatch(batch, number, tuple(work)))
            sent = True
        return sent

    def _grow(self, lane: _LaneState) -> None:
        crew = self._crews[lane.rule.pool]
        if crew.up and crew.failed_starts >= FAILED_STARTS:
            return
        # Starting a process costs more than a burst of quick steps does.
        backlog = max(len(lane.ready) * (lane.seconds or 0), self._now - lane.ready[0].ready_at)
        if crew.up and backlog < GROW_SECONDS and not crew.rule.shared:
            return
        wanted = min(lane.slots - lane.running, max(len(lane.ready) // lane.size, not crew.up))
        if crew.rule.shared:
            wanted = max(math.ceil(wanted / crew.rule.load), 1)
        elif lane.seconds is None:
            # The steps may turn out to be cheaper than starting a process, so the pool only doubles.
            wanted = min(wanted, max(crew.up, 1))
        for _ in range(min(wanted - (len(crew.workers) - crew.up), crew.size - len(crew.workers))):
            self._start(lane.rule.pool)

    def _start(self, pool: str) -> None:
        number = next(self._numbers)
        self._workers[number] = self._crews[pool].workers[number] = WorkerState(pool, self._now)
        self._commands.append(StartWorker(number, pool))
