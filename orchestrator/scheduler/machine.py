"""The scheduler's state machine."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from orchestrator.scheduler.admission import DeadlineRule, Funds, admitted
from orchestrator.scheduler.lanes import MOST_GIVEN_UP, MOST_REJECTIONS, LaneState
from orchestrator.scheduler.messages import (
    BatchProgress,
    CloseTrial,
    Command,
    Drain,
    Event,
    LanePaused,
    LaneRule,
    OpenTrials,
    PoolRule,
    QueuedStep,
    ReadyStep,
    RecordFailure,
    RecordLoss,
    ResizePool,
    Resume,
    RetireWorker,
    Round,
    RunBatch,
    StartWorker,
    StepEnded,
    StopWorker,
    TakeOut,
    TimeLeft,
    Withdraw,
    WorkerDown,
    WorkerUp,
)
from orchestrator.scheduler.pools import MOST_FAILED_STARTS, PoolState, WorkerState
from orchestrator.text.terminal import duration

_SHRINK_SECONDS = 1
_LONGEST_BACK_OFF = 60


@dataclass
class _RunningBatch:
    lane: LaneState
    worker: int
    steps: list[QueuedStep]


class Scheduler:
    """Opens trials a few at a time, queues their ready steps in lanes, and sends those to workers.

    `ready_steps` gives the steps that a trial could run now; a trial with none is closed. Earlier `lanes` get free
    workers first, and a step whose lane is not among them never runs. Each step gets up to `attempts` tries.
    """

    def __init__(
        self,
        rounds: Iterable[Round | None],
        ready_steps: Callable[[int], Sequence[ReadyStep]],
        lanes: Mapping[str, LaneRule],
        pools: Mapping[str, PoolRule],
        attempts: int,
        funds: Funds | None = None,
        deadline: DeadlineRule | None = None,
    ) -> None:
        self._funds = funds
        self._deadline = deadline
        self._trials = admitted(rounds, funds, deadline.is_too_late_for_agents if deadline else lambda: False)
        self._ready_steps = ready_steps
        self._lanes = {name: LaneState(rule, rule.slots) for name, rule in lanes.items()}
        self._pools = {name: PoolState(rule) for name, rule in pools.items()}
        self._shrink_at = 0.0 if any(rule.idle_seconds < math.inf for rule in pools.values()) else math.inf
        self._eager_pools = [name for name, rule in pools.items() if rule.eager]
        self._attempts = attempts
        self._workers: dict[int, WorkerState] = {}
        self._batches: dict[int, _RunningBatch] = {}
        self._unfinished: dict[str, QueuedStep] = {}
        """By key, the steps that are queued, running or waiting to be tried again."""
        self._open: dict[int, set[str]] = {}
        """By open trial, the keys of the steps that it waits for."""
        self._given_up: set[str] = set()
        self._retries: list[tuple[float, int, QueuedStep]] = []
        """A heap, by the time at which each step may be tried again."""
        self._ended_chunks: list[QueuedStep] = []
        """The steps of chunks that have ended, and whose trials have yet to move on."""
        self._numbers = itertools.count()
        self._draining = False
        self._now = 0.0
        self._commands: list[Command] = []

    @property
    def finished(self) -> bool:
        """Whether nothing is in flight and nothing more will start. Meaningful only after the first `advance`."""
        return not self._batches and (self._draining or not self._unfinished)

    @property
    def wake_at(self) -> float | None:
        """When to call `advance` even if nothing has happened."""
        if self._ended_chunks:
            return self._now
        return self._retries[0][0] if self._retries and not self._draining else None

    def is_paused(self, lane: str) -> bool:
        return self._lanes[lane].paused

    def chunk_size(self, lane: str) -> int | None:
        """See `LaneState.chunk_size`."""
        return self._lanes[lane].chunk_size() if lane in self._lanes else 0

    def is_unfinished(self, key: str) -> bool:
        """Whether the step is queued, running or waiting to be tried again."""
        return key in self._unfinished

    def is_deferred(self, key: str) -> bool:
        return key in self._unfinished and key in self._lanes[self._unfinished[key].step.lane].deferred

    def known_among(self, keys: Set[str]) -> set[str]:
        """Those of the steps that are unfinished, or were given up."""
        return set(self._unfinished.keys() & keys) | (self._given_up & keys)

    def waiting_for_workers(self, lane: str) -> int:
        """The number of a lane's steps that are ready and have a slot, but no worker yet."""
        state = self._lanes[lane]
        return 0 if self._draining else min(len(state.ready) + len(state.ready_chunks), state.slots - state.running)

    def advance(self, now: float, events: Iterable[Event] = ()) -> list[Command]:
        """Takes what has happened since the last call, and gives what is to be done about it."""
        self._now, self._commands = now, []
        for event in events:
            self._hear(event)
        if self._ended_chunks and not self._draining and self._dispatch():
            return self._commands  # Moving thousands of trials on takes a while, and no worker should wait for that.
        while self._ended_chunks:
            self._finish(self._ended_chunks.pop(0), given_up=False)
        if self._draining:
            return self._commands
        while self._retries and self._retries[0][0] <= now:
            queued = heapq.heappop(self._retries)[2]
            self._lanes[queued.step.lane].backing_off -= 1
            queued.ready_at = now
            self._requeue([queued])
        self._open_trials()
        if now >= self._shrink_at:
            self._stop_spare_workers()
        while self._dispatch():
            self._open_trials()
        while self._unfinished and self._eager_pools:
            pool = self._eager_pools.pop()
            for _ in range(self._pools[pool].rule.eager - len(self._pools[pool].workers)):
                self._start_worker(pool)
        return self._commands

    def _hear(self, event: Event) -> None:
        match event:
            case BatchProgress(batch, ended, unstarted):
                self._on_progress(batch, ended, unstarted)
            case TakeOut(batch, steps):
                self._batches[batch].steps += steps
                for queued in steps:
                    self._unfinished[queued.step.key] = queued
                    self._open[queued.trials[0]] = {queued.step.key}
            case OpenTrials(trials):
                for trial in trials:
                    self._open[trial] = set()
                    self._queue_or_close(trial)
            case Resume(keys):
                for key in filter(self.is_deferred, keys):
                    self._resume(self._unfinished[key], runs=keys[key])
            case Withdraw(is_unwanted):
                self._withdraw(is_unwanted)
            case WorkerUp(worker):
                pool = self._pools[self._workers[worker].pool]
                pool.mark_idle(worker, self._now)
                pool.failed_starts = 0
            case WorkerDown():
                self._on_worker_down(event)
            case RetireWorker(worker) if worker in self._workers:
                self._pools[self._workers[worker].pool].retire(worker)
                self._shrink_at = self._now
            case ResizePool(name, size):
                self._resize(name, size)
            case TimeLeft(seconds) if self._deadline:
                for lane in self._deadline.too_late(self._lanes, seconds):
                    needed, left = duration(self._deadline.seconds_needed(lane)), duration(max(seconds, 0))
                    self._pause(lane, f"a step may take {needed}, and the deadline is in {left}", is_broken=False)
            case Drain():
                self._draining = True

    # Trials and their steps

    def _open_trials(self) -> None:
        is_full = any(lane.is_full() for lane in self._lanes.values())
        while not is_full and (trial := next(self._trials, None)) is not None:
            self._open[trial] = set()
            is_full = self._queue_or_close(trial)

    def _queue_or_close(self, trial: int) -> bool:
        """Queues the steps that a trial can run now, or closes it if it waits for none. Says if that filled a lane."""
        awaited = self._open[trial]
        filled = False
        for step in self._ready_steps(trial):
            if step.key in awaited or step.key in self._given_up:
                continue
            if queued := self._unfinished.get(step.key):
                queued.trials.append(trial)
            elif (lane := self._lanes.get(step.lane)) and not lane.paused:
                queued = self._unfinished[step.key] = QueuedStep(step, [trial], self._now)
                (lane.ready_chunks if step.is_chunk else lane.ready).append(queued)
                filled = filled or lane.is_full()
            else:
                continue
            awaited.add(step.key)
        if not awaited:
            del self._open[trial]
            if self._funds:
                self._funds.release(trial)
            self._commands.append(CloseTrial(trial))
        return filled

    def _finish(self, queued: QueuedStep, *, given_up: bool) -> None:
        """Ends a step for this run, and moves on the trials that waited for it."""
        key = queued.step.key
        del self._unfinished[key]
        if given_up:
            self._given_up.add(key)
        for trial in queued.trials:
            self._open[trial].remove(key)
            self._queue_or_close(trial)

    def _resume(self, queued: QueuedStep, *, runs: bool) -> None:
        lane = self._lanes[queued.step.lane]
        del lane.deferred[queued.step.key]
        if runs:
            queued.ready_at = self._now
            lane.ready.append(queued)
        else:
            self._finish(queued, given_up=True)

    def _withdraw(self, is_unwanted: Callable[[QueuedStep], bool]) -> None:
        for lane in self._lanes.values():
            dropped = {queued.step.key: queued for queued in lane.ready if is_unwanted(queued)}
            lane.ready = deque(queued for queued in lane.ready if queued.step.key not in dropped)
            for queued in dropped.values():
                self._finish(queued, given_up=False)

    def _requeue(self, returned: Sequence[QueuedStep]) -> None:
        """Puts steps back at the front of their lanes, in their order. A step whose lane is paused is given up."""
        for queued in reversed(returned):
            lane = self._lanes[queued.step.lane]
            if lane.paused:
                self._finish(queued, given_up=True)
            else:
                lane.ready.appendleft(queued)

    def _on_progress(self, number: int, ended: Sequence[StepEnded], unstarted: int) -> None:
        batch = self._batches[number]
        lane, started = batch.lane, len(batch.steps) - unstarted
        reported, returned = batch.steps[: len(ended)], batch.steps[started:]
        batch.steps = batch.steps[len(ended) : started]
        if not batch.steps:
            self._end_batch(number)
        if succeeded := [end for end in ended if end.ok and end.steps]:
            lane.measure(succeeded)
            if self._deadline:
                longest, count = max(end.seconds for end in succeeded), sum(end.steps for end in succeeded)
                self._deadline.measure(reported[0].step.lane, longest, count)
        self._requeue(returned)
        for queued, end in zip(reported, ended, strict=True):
            if end.ok:
                if end.steps:
                    lane.note_success(end.steps)
                if queued.step.is_chunk:
                    self._ended_chunks.append(queued)
                else:
                    self._finish(queued, given_up=False)
            elif end.is_deferred and lane.paused:
                self._finish(queued, given_up=True)
            elif end.is_deferred:
                lane.deferred[queued.step.key] = queued
            elif end.retry:
                self._retry(queued, end.reason)
            else:
                self._give_up(queued, end)

    def _end_batch(self, number: int) -> list[QueuedStep]:
        """Frees the batch's slot and its place in its worker. Gives the steps that it still held."""
        batch = self._batches.pop(number)
        batch.lane.running -= 1
        worker = self._workers[batch.worker]
        worker.batches.remove(number)
        if not worker.batches:
            self._pools[worker.pool].mark_idle(batch.worker, self._now)
        return batch.steps

    # Failures

    def _retry(self, queued: QueuedStep, reason: str) -> None:
        """Counts a failed attempt, and has the step run again after a growing wait.

        The step is given up instead if that was its last attempt or its lane is paused. `MOST_GIVEN_UP` such steps in a
        row pause the lane.
        """
        lane = self._lanes[queued.step.lane]
        queued.attempts += 1
        if queued.attempts < self._attempts and not lane.paused:
            lane.backing_off += 1
            delay = min(4 ** (queued.attempts - 1), _LONGEST_BACK_OFF)
            heapq.heappush(self._retries, (self._now + delay, next(self._numbers), queued))
            return
        self._finish(queued, given_up=True)
        if not queued.step.erred_before:
            lane.given_up_in_a_row += 1
        if lane.given_up_in_a_row >= MOST_GIVEN_UP:
            self._pause(queued.step.lane, f"{MOST_GIVEN_UP} steps in a row ended in errors, the last with: {reason}")

    def _give_up(self, queued: QueuedStep, end: StepEnded) -> None:
        """Ends a step that is not worth another attempt, and pauses its lane if all steps seem to end like that."""
        step, lane = queued.step, self._lanes[queued.step.lane]
        self._finish(queued, given_up=True)
        if step.erred_before or end.is_unattempted:
            return
        if lane.is_refusal_for_whole_lane(end):
            lane.rejections_in_a_row += 1
        if lane.rejections_in_a_row >= MOST_REJECTIONS:
            self._pause(step.lane, f"{MOST_REJECTIONS} calls in a row were rejected: {end.reason}")
        elif step.verified_task is not None and (tasks := lane.note_unverified(step.verified_task)):
            self._pause(step.lane, f"{tasks} tasks in a row ended in errors, the last with: {end.reason}")

    def _pause(self, name: str, reason: str, *, is_broken: bool = True) -> None:
        """Starts no more of a lane's steps in this run. Those in flight may finish."""
        lane = self._lanes[name]
        if lane.paused:
            return
        lane.paused = True
        self._commands.append(LanePaused(name, reason, is_broken))
        dropped = [*lane.ready, *(queued for _, _, queued in self._retries if queued.step.lane == name)]
        self._retries = sorted(entry for entry in self._retries if entry[2].step.lane != name)
        dropped += [*lane.ready_chunks, *lane.deferred.values()]
        lane.deferred.clear()
        lane.ready.clear()
        lane.ready_chunks.clear()
        lane.backing_off = 0
        self._requeue(dropped)

    def _on_worker_down(self, down: WorkerDown) -> None:
        worker = self._workers[down.worker]
        batches = [self._end_batch(batch) for batch in sorted(worker.batches)]
        lost = [queued for batch in batches for queued in batch]
        del self._workers[down.worker]
        pool = self._pools[worker.pool]
        pool.remove(down.worker)
        if len(lost) == 1 and not down.explained:
            self._commands.append(RecordFailure(lost[0], down.reason))
            self._retry(lost[0], down.reason)
        else:
            # Any of the steps may be the cause, so none uses an attempt. A step that keeps being lost runs alone.
            if not down.explained:
                for queued in lost:
                    queued.losses += 1
            # Steps that share a batch are quick and free, and most have not started, so their loss needs no record.
            self._commands += [RecordLoss(batch[0], down.reason) for batch in batches if len(batch) == 1]
            self._requeue(lost)
        if not (worker.up or down.blameless):
            pool.failed_starts += 1
            if pool.failed_starts >= MOST_FAILED_STARTS and not pool.up:
                for name, lane in self._lanes.items():
                    if lane.rule.pool == worker.pool:
                        self._pause(name, f"its workers do not start: {down.reason}")

    def _must_run_alone(self, queued: QueuedStep, pool: str) -> bool:
        # Running hour-long agents one at a time is slow, so a shared worker's first death is forgiven.
        return queued.losses >= (2 if self._pools[pool].rule.shared else 1)

    # Workers

    def _dispatch(self) -> bool:
        """Sends one batch from every lane that has steps, a free slot and a free worker. Says whether any was sent."""
        sent = False
        for lane in self._lanes.values():
            if not (lane.ready or lane.ready_chunks) or lane.running >= lane.slots:
                continue
            pool = lane.rule.pool
            queue = lane.ready or lane.ready_chunks
            alone = self._must_run_alone(queue[0], pool)
            worker = self._pools[pool].take(alone=alone)
            if worker is None:
                for _ in range(self._pools[pool].workers_to_add(lane, self._now)):
                    self._start_worker(pool)
                continue
            steps = [queue.popleft()]
            size = 1 if alone else lane.batch_size
            while len(steps) < size and lane.ready and not self._must_run_alone(lane.ready[0], pool):
                steps.append(lane.ready.popleft())
            batch = next(self._numbers)
            self._batches[batch] = _RunningBatch(lane, worker, steps)
            self._workers[worker].batches.add(batch)
            self._workers[worker].isolating = alone
            lane.running += 1
            self._commands.append(RunBatch(batch, worker, tuple(steps)))
            sent = True
        return sent

    def _start_worker(self, pool: str) -> None:
        number = next(self._numbers)
        self._workers[number] = self._pools[pool].workers[number] = WorkerState(pool, self._now)
        self._commands.append(StartWorker(number, pool))

    def _resize(self, pool: str, size: int) -> None:
        self._pools[pool].size = size
        for lane in self._lanes.values():
            if lane.rule.pool == pool and lane.rule.most_slots:
                lane.slots = int(min(size, lane.rule.most_slots))

    def _stop_spare_workers(self) -> None:
        self._shrink_at = self._now + _SHRINK_SECONDS
        wanted = {lane.rule.pool for name, lane in self._lanes.items() if self.waiting_for_workers(name) > 0}
        for name, pool in self._pools.items():
            for number in pool.spare(self._now, steps_wait=name in wanted):
                pool.remove(number)
                del self._workers[number]
                self._commands.append(StopWorker(number))
