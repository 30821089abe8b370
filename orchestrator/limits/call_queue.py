"""Every worker's model calls wait here, first come first served, for their gates and the budget."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestrator.limits.budget import Budget
from orchestrator.limits.gates import AdaptiveLimit, GatedCall, Quota
from orchestrator.limits.permits import CallEnded, CallRequest, Route

SMOOTH_PER_MINUTE = 45_000
"""Calls that leave together come back together, and then each waits while the worker handles all the others."""
OUT_OF_MONEY = "the budget does not cover another call"


class Decision(NamedTuple):
    step: int
    ticket: Any
    refusal: str | None


@dataclass
class _Call:
    request: CallRequest
    ticket: Any
    passage: GatedCall
    gates: list[Quota | AdaptiveLimit]


@dataclass
class _Step:
    trial: int
    lane: str
    begun: bool = False
    metered_usd: float = 0
    calls: dict[int, _Call] = field(default_factory=dict)


class CallQueue:
    def __init__(self, quotas: Mapping[str, Quota], budget: Budget, lanes: Mapping[str, int] = {}) -> None:
        """Of the steps in one of those `lanes`, only so many may have begun to call. The rest stand ready."""
        self._room = dict(lanes)
        self.wake_at: float | None = None
        self._quotas = quotas
        self._budget = budget
        self._gates: dict[Route, list[Quota | AdaptiveLimit]] = {}
        self._steps: dict[int, _Step] = {}
        self._waiting: dict[tuple[int, int], _Call] = {}

    @property
    def unrecorded_usd(self) -> float:
        """What the store would not show if the run were killed now."""
        return self._budget.assumed + sum(
            step.metered_usd + sum(call.request.most_usd for call in step.calls.values())
            for step in self._steps.values()
        )

    def metered_usd(self, step: int) -> float:
        """What the step's calls that have ended are known to have cost."""
        return self._steps[step].metered_usd if step in self._steps else 0

    def waiting_steps(self) -> set[int]:
        return {step for step, _ in self._waiting}

    def request(self, step: int, trial: int, ticket: Any, request: CallRequest, lane: str = "") -> None:
        route = request.route
        if route not in self._gates:
            self._gates[route] = [
                AdaptiveLimit(),
                Quota(None, SMOOTH_PER_MINUTE, None),
                *(self._quotas[name] for name in route.names if name in self._quotas),
            ]
        self._steps.setdefault(step, _Step(trial, lane))
        self._waiting[step, request.number] = _Call(request, ticket, GatedCall(request.tokens), self._gates[route])

    def end_call(self, now: float, number: int, ended: CallEnded) -> None:
        self._waiting.pop((number, ended.number), None)
        step = self._steps[number]
        if call := step.calls.pop(ended.number, None):
            for gate in call.gates:
                gate.leave(now, call.passage, ended)
            step.metered_usd += ended.usd or 0
            self._budget.charge(step.trial, spent=ended.usd or 0, assumed=call.request.most_usd * (ended.usd is None))

    def end_step(self, now: float, number: int, trial: int, recorded_usd: float) -> None:
        """The step has reported or been lost, and the store gets `recorded_usd` for it."""
        step = self._steps.get(number)
        if step:
            for call in [*step.calls, *(call for waiter, call in self._waiting if waiter == number)]:
                self.end_call(now, number, CallEnded(call, None, None))
            del self._steps[number]
            if step.begun and step.lane in self._room:
                self._room[step.lane] += 1
        if more := recorded_usd - (step.metered_usd if step else 0):
            self._budget.charge(trial, spent=more, assumed=max(-more, 0))

    def decide(self, now: float, halted: Callable[[int], str | None]) -> list[Decision]:
        """`halted` gives the reason, if any, why a step that has made no call yet should make none."""
        decisions = list(self._let_through(now, halted))
        if self._budget.claimed and not self.wake_at and not any(step.calls for step in self._steps.values()):
            # Nothing is left that could give money back. The last to come gives way, and frees its reserve.
            (step, _), call = self._waiting.popitem()
            decisions.append(Decision(step, call.ticket, OUT_OF_MONEY))
            self._budget.refused = max(self._budget.refused, call.request.reserve_usd)
            self._budget.claimed = bool(self._waiting)
        return decisions

    def _let_through(self, now: float, halted: Callable[[int], str | None]) -> Iterator[Decision]:
        shut: set[Quota | AdaptiveLimit] = set()
        wake_at, self._budget.claimed = math.inf, False
        for place, call in list(self._waiting.items()):
            step = self._steps[place[0]]
            refusal = None if step.begun else halted(place[0])
            if not refusal:
                if not (step.begun or self._room.get(step.lane, 1)) or not shut.isdisjoint(call.gates):
                    continue
                if not self._budget.reserve(step.trial, call.request.reserve_usd):
                    self._budget.claimed = True
                    continue
                if closed := {gate: at for gate in call.gates if (at := gate.opens_at(now, call.passage)) > now}:
                    # Later calls stay behind it, or small ones would starve a large one.
                    shut.update(closed)
                    wake_at = min(wake_at, *closed.values())
                    continue
                if not step.begun and step.lane in self._room:
                    self._room[step.lane] -= 1
                call.passage.at, step.begun, step.calls[place[1]] = now, True, call
                for gate in call.gates:
                    gate.enter(call.passage)
            del self._waiting[place]
            yield Decision(place[0], call.ticket, refusal)
        self.wake_at = wake_at if wake_at < math.inf else None
