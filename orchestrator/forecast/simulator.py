"""Runs the real scheduler and limits against a simulated clock. It knows nothing of experiments or the store.

Durations and workers can be made up too:

    trials = [[SimulatedStep(f"trial {n}", "work", seconds=60)] for n in range(100_000)]
    simulate(trials, Capacity({"work": LaneRule("pool", 1000)}, {"pool": PoolRule(1000)}))
"""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from actors.workers.messages import REPORT_SECONDS
from orchestrator import scheduler
from orchestrator.experiment import Rates
from orchestrator.limits.budget import Budget
from orchestrator.limits.call_queue import CallQueue, StepCalls
from orchestrator.limits.gates import Quota
from orchestrator.limits.permits import CallEnded, CallRequest, Route
from orchestrator.limits.seat_order import SeatOrder, SeatRequest
from orchestrator.scheduler import LaneRule, PoolRule, ReadyStep, StepEnded
from orchestrator.scheduler.pools import GROW_SECONDS


class SimulatedCalls(NamedTuple):
    """A step's model calls, which share its time equally."""

    route: Route
    number: int = 1
    tokens: int = 0
    """The tokens that each call uses."""
    reserved: int = 0
    """The tokens that each call counts as until it ends."""


class SimulatedStep(NamedTuple):
    """A step, reduced to how long it takes and what it waits for."""

    key: str
    """Steps with one key run once."""
    lane: str
    seconds: float
    after: Sequence[str] = ()
    seats: Mapping[str, int] = {}
    verifying: bool = False
    calls: SimulatedCalls | None = None
    cost_usd: float | None = 0.0


@dataclass(frozen=True)
class Capacity:
    """The limits that a simulated sweep runs under, and its overheads in seconds.

    The limits are lanes, pools, seats and endpoints' rates. Workers are taken never to compete for a core.
    """

    lanes: Mapping[str, LaneRule]
    pools: Mapping[str, PoolRule]
    seats: Mapping[str, int] = field(default_factory=dict)
    endpoints: Mapping[str, Rates] = field(default_factory=dict)
    most_calling_steps: Mapping[str, int] = field(default_factory=dict)
    """By lane, how many steps may call their model at once."""
    start_seconds: Mapping[str, float] = field(default_factory=dict)
    """By pool, how long one worker takes to start."""
    starts_at_once: int = 1_000_000
    handover_seconds: float = 0.01
    """The time from a batch's end until its result is stored and its slot is free."""
    seat_handover_seconds: float = 0.02
    """`handover_seconds` for a step that takes seats, which also have to pass through the ledger."""
    driver_batch_seconds: float = 0.0005
    driver_step_seconds: float = 0.00015
    """The driver's own work for each step, on top of `driver_batch_seconds`. It sends one batch at a time."""


def simulate(trials: Sequence[Sequence[SimulatedStep]], capacity: Capacity) -> float:
    """The seconds until the last trial ends. Trials open in the order given.

    Raises `ValueError` if a step needs more seats than there are.
    """
    return _Simulation(trials, capacity).run()


class _Simulation:
    """A discrete-event simulation. `_agenda` is a heap of the things that will happen, by their time."""

    def __init__(self, trials: Sequence[Sequence[SimulatedStep]], capacity: Capacity) -> None:
        self._trials = trials
        self._capacity = capacity
        rounds = [scheduler.Round(range(len(trials)))]
        self._scheduler = scheduler.Scheduler(rounds, self._ready_steps, capacity.lanes, capacity.pools, attempts=1)
        quotas = {name: Quota(**dict(rates)) for name, rates in capacity.endpoints.items()}
        self._call_queue = CallQueue(quotas, Budget(), capacity.most_calling_steps)
        self._seat_queue: SeatOrder[int] = SeatOrder()
        self._waiting_for_seats: dict[int, SimulatedStep] = {}
        self._seats_held: Counter[str] = Counter()
        self._now = self._driver_free_at = 0.0
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._events: list[scheduler.Event] = []
        self._done: set[str] = set()
        self._worker_start_times: list[float] = []

    def run(self) -> float:
        look_again = 0.0
        while True:
            events, self._events = self._events, []
            for command in self._scheduler.advance(self._now, events):
                if isinstance(command, scheduler.RunBatch):
                    self._send(command.batch, [queued.step.detail for queued in command.steps])
                elif isinstance(command, scheduler.StartWorker):
                    self._start(command)
            if self._scheduler.finished:
                return self._now
            if self._waiting_for_seats:
                self._seat_queue.serve(self._take_seats)
            for permitted, _ in self._call_queue.decide(self._now, lambda _: None):
                permitted()
            # The run loop looks again unasked, and so lets a pool grow once its steps have waited long enough.
            if events and any(map(self._scheduler.waiting_for_workers, self._capacity.lanes)):
                look_again = self._now + GROW_SECONDS * 1.2
            alarms = [self._agenda[0][0]] if self._agenda else []
            if look_again > self._now:
                alarms.append(look_again)
            if self._call_queue.wake_at:
                alarms.append(self._call_queue.wake_at)
            if not alarms:
                raise ValueError("a step needs more seats than there are")
            self._now = min(alarms)
            while self._agenda and self._agenda[0][0] <= self._now:
                heapq.heappop(self._agenda)[2]()

    def _at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (time, next(self._order), action))

    def _ready_steps(self, trial: int) -> list[ReadyStep]:
        done = self._done
        ready = (step for step in self._trials[trial] if step.key not in done and done.issuperset(step.after))
        return [ReadyStep(step.key, step.lane, step) for step in ready]

    def _start(self, command: scheduler.StartWorker) -> None:
        free = (
            heapq.heappop(self._worker_start_times)
            if len(self._worker_start_times) >= self._capacity.starts_at_once
            else 0
        )
        up = max(free, self._now) + self._capacity.start_seconds.get(command.pool, 0)
        heapq.heappush(self._worker_start_times, up)
        self._at(up, lambda: self._events.append(scheduler.WorkerUp(command.worker)))

    def _send(self, batch: int, steps: list[SimulatedStep]) -> None:
        effort = self._capacity.driver_batch_seconds + self._capacity.driver_step_seconds * len(steps)
        self._driver_free_at = max(self._driver_free_at, self._now) + effort
        self._at(self._driver_free_at, lambda: self._arrive(batch, steps))

    def _arrive(self, batch: int, steps: list[SimulatedStep]) -> None:
        if steps[0].seats:
            self._waiting_for_seats[batch] = steps[0]
            self._seat_queue.add(batch, SeatRequest(steps[0].seats, steps[0].verifying))
        else:
            self._work(batch, steps)

    def _take_seats(self, batch: int) -> bool:
        step, caps = self._waiting_for_seats[batch], self._capacity.seats
        if any(name in caps and self._seats_held[name] + count > caps[name] for name, count in step.seats.items()):
            return False
        self._seats_held.update(step.seats)
        self._work(batch, [self._waiting_for_seats.pop(batch)])
        return True

    def _work(self, batch: int, steps: list[SimulatedStep]) -> None:
        """Runs a batch as a worker does: one that takes too long reports early, and hands back its unstarted steps."""
        if steps[0].calls:
            return self._call(batch, steps[0], StepCalls(0, steps[0].lane), 0)
        ends = list(itertools.accumulate(step.seconds for step in steps))
        if len(steps) == 1 or ends[-1] <= REPORT_SECONDS:
            return self._report(ends[-1], batch, steps)
        slow = sum(end <= REPORT_SECONDS for end in ends)
        self._report(REPORT_SECONDS, batch, steps[:slow], len(steps) - slow - 1)
        self._report(ends[slow], batch, steps[slow : slow + 1])

    def _call(self, batch: int, step: SimulatedStep, record: StepCalls, number: int) -> None:
        """Makes one of a step's calls, and then the next or the step's report."""
        calls = step.calls
        assert calls

        def answered() -> None:
            self._call_queue.end_call(self._now, record, CallEnded(number, calls.tokens, answered=True))
            if number + 1 < calls.number:
                self._call(batch, step, record, number + 1)
            else:
                self._report(0, batch, [step], calls=record)

        def permitted() -> None:
            self._at(self._now + step.seconds / calls.number, answered)

        self._call_queue.request(record, permitted, CallRequest(calls.route, calls.reserved, 0, 0, number))

    def _report(
        self, delay: float, batch: int, steps: list[SimulatedStep], unstarted: int = 0, calls: StepCalls | None = None
    ) -> None:
        def reach_driver() -> None:
            for step in steps:
                self._done.add(step.key)
                if step.seats:
                    self._seats_held.subtract(step.seats)
            if calls:
                self._call_queue.end_step(self._now, calls, 0)
            ended = [StepEnded(True, step.seconds, paid=bool(step.cost_usd or step.calls)) for step in steps]
            self._events.append(scheduler.BatchProgress(batch, ended, unstarted))

        has_seats = steps and steps[0].seats
        handover = self._capacity.seat_handover_seconds if has_seats else self._capacity.handover_seconds
        self._at(self._now + delay + handover, reach_driver)
