"""Drives the scheduler and the rate limits with a made-up clock. It knows nothing of experiments or the store.

Durations and workers can be made up too:

    trials = [[Step(f"trial {n}", "work", seconds=60)] for n in range(100_000)]
    simulate(trials, Plant({"work": LaneRule("pool", 1000)}, {"pool": PoolRule(1000)}))
"""

import heapq
import itertools
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from actors.workers.worker import SLICE
from orchestrator import scheduler
from orchestrator.experiment import Rates
from orchestrator.limits.budget import Budget
from orchestrator.limits.call_queue import CallQueue
from orchestrator.limits.gates import Quota
from orchestrator.limits.permits import CallEnded, CallRequest, Route
from orchestrator.scheduler import LaneRule, PoolRule, ReadyStep, StepEnded
from orchestrator.scheduler.machine import GROW_SECONDS


class SimulatedCalls(NamedTuple):
    """A step's model calls, which share its time equally."""

    route: Route
    number: int = 1
    tokens: int = 0
    """Of each call."""
    reserved: int = 0
    """What each counts as until it ends."""


class SimulatedStep(NamedTuple):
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
    """What the steps run on. Each worker is taken to have a core to itself."""

    lanes: Mapping[str, LaneRule]
    pools: Mapping[str, PoolRule]
    seats: Mapping[str, int] = field(default_factory=dict)
    endpoints: Mapping[str, Rates] = field(default_factory=dict)
    callers: Mapping[str, int] = field(default_factory=dict)
    """As in `Placement`."""
    start_seconds: Mapping[str, float] = field(default_factory=dict)
    """By pool, for one worker."""
    starts_at_once: int = 1_000_000
    handover_seconds: float = 0.01
    """From a batch's end until its result is stored and its slot is free."""
    seat_handover_seconds: float = 0.02
    """In its place for a step that takes seats, which also pass through the ledger."""
    driver_batch_seconds: float = 0.0005
    driver_step_seconds: float = 0.00015
    """The driver's own work, of which it does one piece at a time."""


def simulate(trials: Sequence[Sequence[SimulatedStep]], plant: Capacity) -> float:
    """The seconds until the last trial ends. Trials open in the order given."""
    return _Simulation(trials, plant).run()


class _Simulation:
    def __init__(self, trials: Sequence[Sequence[SimulatedStep]], plant: Capacity) -> None:
        self._trials = trials
        self._plant = plant
        self._scheduler = scheduler.Scheduler(range(len(trials)), self._needs, plant.lanes, plant.pools, attempts=1)
        quotas = {name: Quota(**dict(rates)) for name, rates in plant.endpoints.items()}
        self._switchboard = CallQueue(quotas, Budget(), plant.callers)
        self._now = self._driver_free = 0.0
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._events: list[scheduler.Event] = []
        self._done: set[str] = set()
        self._starters: list[float] = []
        self._held: Counter[str] = Counter()
        self._seatless: dict[tuple[bool, frozenset[str]], deque[tuple[int, SimulatedStep]]] = {}
        """The steps that wait for seats, by whether they are an agent's and by their features."""

    def run(self) -> float:
        look_again = 0.0
        while True:
            events, self._events = self._events, []
            for command in self._scheduler.step(self._now, events):
                if isinstance(command, scheduler.RunBatch):
                    self._send(command.batch, [work.need.detail for work in command.work])
                elif isinstance(command, scheduler.StartWorker):
                    self._start(command)
            if self._scheduler.finished:
                return self._now
            self._grant_seats()
            for _, permitted, _ in self._switchboard.decide(self._now, lambda _: None):
                permitted()
            alarms = [self._agenda[0][0]] if self._agenda else []
            # The engine looks again unasked, and so lets a pool grow once its steps have waited long enough.
            if events and any(map(self._scheduler.queued, self._plant.lanes)):
                look_again = self._now + GROW_SECONDS * 1.2
            alarms += [look_again] if look_again > self._now else []
            if not (alarms := [*alarms, *filter(None, [self._switchboard.wake_at])]):
                raise ValueError("a step needs more seats than there are")
            self._now = min(alarms)
            while self._agenda and self._agenda[0][0] <= self._now:
                heapq.heappop(self._agenda)[2]()

    def _at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (time, next(self._order), action))

    def _needs(self, trial: int) -> list[ReadyStep]:
        done = self._done
        ready = (step for step in self._trials[trial] if step.key not in done and done.issuperset(step.after))
        return [ReadyStep(step.key, step.lane, step) for step in ready]

    def _start(self, command: scheduler.StartWorker) -> None:
        free = heapq.heappop(self._starters) if len(self._starters) >= self._plant.starts_at_once else 0
        up = max(free, self._now) + self._plant.start_seconds.get(command.pool, 0)
        heapq.heappush(self._starters, up)
        self._at(up, lambda: self._events.append(scheduler.WorkerUp(command.worker)))

    def _send(self, batch: int, steps: list[SimulatedStep]) -> None:
        effort = self._plant.driver_batch_seconds + self._plant.driver_step_seconds * len(steps)
        self._driver_free = max(self._driver_free, self._now) + effort
        self._at(self._driver_free, lambda: self._arrive(batch, steps))

    def _arrive(self, batch: int, steps: list[SimulatedStep]) -> None:
        if steps[0].seats:
            kind = not steps[0].verifying, frozenset(steps[0].seats)
            self._seatless.setdefault(kind, deque()).append((batch, steps[0]))
        else:
            self._work(batch, steps)

    def _grant_seats(self) -> None:
        """As `Seats` does: verifiers first, then first come first served, and all or nothing."""
        caps, blocked = self._plant.seats, set[str]()
        while queues := [
            (is_agent, queue[0][0], queue)
            for (is_agent, features), queue in self._seatless.items()
            if queue and blocked.isdisjoint(features)
        ]:
            queue = min(queues)[2]
            batch, step = queue[0]
            if all(name not in caps or self._held[name] + count <= caps[name] for name, count in step.seats.items()):
                queue.popleft()
                self._held.update(step.seats)
                self._work(batch, [step])
            else:
                blocked.update(step.seats)

    def _work(self, batch: int, steps: list[SimulatedStep]) -> None:
        if steps[0].calls:
            return self._call(batch, steps[0], steps[0].calls, 0)
        ends = list(itertools.accumulate(step.seconds for step in steps))
        if len(steps) == 1 or ends[-1] <= SLICE:
            return self._report(ends[-1], batch, steps)
        slow = sum(end <= SLICE for end in ends)
        self._report(SLICE, batch, steps[:slow], len(steps) - slow - 1)
        self._report(ends[slow], batch, steps[slow : slow + 1])

    def _call(self, batch: int, step: SimulatedStep, calls: SimulatedCalls, number: int) -> None:
        def answered() -> None:
            self._switchboard.end_call(self._now, batch, CallEnded(number, calls.tokens, answered=True))
            if number + 1 < calls.number:
                self._call(batch, step, calls, number + 1)
            else:
                self._report(0, batch, [step])

        def permitted() -> None:
            self._at(self._now + step.seconds / calls.number, answered)

        self._switchboard.request(
            batch, 0, permitted, CallRequest(calls.route, calls.reserved, 0, 0, number), step.lane
        )

    def _report(self, after: float, batch: int, steps: list[SimulatedStep], unstarted: int = 0) -> None:
        def land() -> None:
            for step in steps:
                self._done.add(step.key)
                if step.seats:
                    self._held.subtract(step.seats)
                if step.calls:
                    self._switchboard.end_step(self._now, batch, 0, 0)
            ran = [StepEnded(True, step.seconds, paid=bool(step.cost_usd or step.calls)) for step in steps]
            self._events.append(scheduler.BatchProgress(batch, ran, unstarted))

        seated = steps and steps[0].seats
        self._at(
            self._now + after + (self._plant.seat_handover_seconds if seated else self._plant.handover_seconds), land
        )
