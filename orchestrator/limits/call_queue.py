"""The queue in which all workers' model calls wait, first come first served, for their rate limits and the budget."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestrator.limits.budget import Budget
from orchestrator.limits.gates import AdaptiveLimit, GatedCall, Quota
from orchestrator.limits.permits import CallEnded, CallRequest, Route

SMOOTH_PER_MINUTE = 45_000
"""The most calls a minute to one model, evenly spaced, whatever limits the user has set.

Calls that leave together would come back together, and each would then wait while its worker handled all the others.
"""
OUT_OF_MONEY = "the budget does not cover another call"
_Gate = Quota | AdaptiveLimit


class CallDecision(NamedTuple):
    """The answer to one queued model call."""

    ticket: Any
    """The ticket that the call was requested with."""
    refusal: str | None
    """Why the call will not go in this run, or None if it may go now."""


@dataclass(eq=False)
class StepCalls:
    """The model calls of one step in flight. The step's owner keeps this record, and the queue updates it."""

    trial: int
    lane: str = ""
    has_begun: bool = False
    """Whether one of its calls has been let through."""
    metered_usd: float = 0
    """What its calls that have ended are known to have cost."""
    waiting: dict[int, "_Call"] = field(default_factory=dict)
    under_way: dict[int, "_Call"] = field(default_factory=dict)


@dataclass(eq=False)
class _Call:
    """One model call that is waiting or under way, with the gates that it has to pass."""

    step: StepCalls
    request: CallRequest
    ticket: Any
    gated: GatedCall
    gates: list[_Gate]


class CallQueue:
    """Holds model calls until their rate limits and the budget let them go, and charges them when they end."""

    def __init__(self, quotas: Mapping[str, Quota], budget: Budget, most_calling_steps: Mapping[str, int] = {}) -> None:
        """`most_calling_steps` limits, for some lanes, how many steps may have begun to call.

        The others wait in their workers.
        """
        self._room = dict(most_calling_steps)
        self.wake_at: float | None = None
        """When a waiting call may go, if nothing else happens first."""
        self._quotas = quotas
        self._budget = budget
        self._gates: dict[Route, list[_Gate]] = {}
        self._queue: dict[_Call, None] = {}
        self._begun: set[StepCalls] = set()

    @property
    def unrecorded_usd(self) -> float:
        """The spending that the store would not show if the run were killed now."""
        return self._budget.assumed + sum(
            step.metered_usd + sum(call.request.most_usd for call in step.under_way.values()) for step in self._begun
        )

    def request(self, step: StepCalls, ticket: Any, request: CallRequest) -> None:
        """Queues a call. `decide` gives the ticket back with the answer."""
        route = request.route
        if route not in self._gates:
            self._gates[route] = [
                AdaptiveLimit(),
                Quota(None, SMOOTH_PER_MINUTE, None),
                *(self._quotas[name] for name in route.names if name in self._quotas),
            ]
        call = step.waiting[request.number] = _Call(
            step, request, ticket, GatedCall(request.tokens), self._gates[route]
        )
        self._queue[call] = None

    def _unqueue(self, call: _Call) -> None:
        del self._queue[call], call.step.waiting[call.request.number]

    def end_call(self, now: float, step: StepCalls, ended: CallEnded) -> None:
        """Frees a call's place under the limits, and charges it. A call of unknown cost is charged its most."""
        if call := step.waiting.get(ended.number):
            self._unqueue(call)
        if call := step.under_way.pop(ended.number, None):
            for gate in call.gates:
                gate.leave(now, call.gated, ended)
            if ended.usd is None:
                self._budget.charge(step.trial, assumed=call.request.most_usd)
            else:
                step.metered_usd += ended.usd
                self._budget.charge(step.trial, spent=ended.usd)

    def end_step(self, now: float, step: StepCalls, recorded_usd: float) -> None:
        """Ends the calls of a step that has reported or been lost, and squares the budget with `recorded_usd`.

        That is the cost that the store gets for the step. Whatever was metered beyond it counts as `assumed`.
        """
        for number in [*step.under_way, *step.waiting]:
            self.end_call(now, step, CallEnded(number, None, None))
        if step.has_begun:
            self._begun.remove(step)
            if step.lane in self._room:
                self._room[step.lane] += 1
        if more := recorded_usd - step.metered_usd:
            self._budget.charge(step.trial, spent=more, assumed=max(-more, 0))

    def decide(self, now: float, why_halted: Callable[[str], str | None]) -> list[CallDecision]:
        """Gives a decision for each waiting call that may go now or is refused. The others stay queued.

        `why_halted` gives, for a lane, the reason to refuse the steps that have made no call yet, or None. A call is
        also refused, with `OUT_OF_MONEY`, when the budget is short and no call in flight could give money back.
        """
        decisions = list(self._let_through(now, why_halted))
        budget = self._budget
        if budget.step_is_waiting and not self.wake_at and not any(step.under_way for step in self._begun):
            # Nothing is left that could give money back. The last call to come is refused, which frees its reserve.
            call = next(reversed(self._queue))
            self._unqueue(call)
            decisions.append(CallDecision(call.ticket, OUT_OF_MONEY))
            budget.largest_refused = max(budget.largest_refused, call.request.reserve_usd)
            budget.step_is_waiting = bool(self._queue)
        return decisions

    def _let_through(self, now: float, why_halted: Callable[[str], str | None]) -> Iterator[CallDecision]:
        shut: set[_Gate] = set()
        wake_at, self._budget.step_is_waiting = math.inf, False
        for call in list(self._queue):
            step = call.step
            refusal = None if step.has_begun else why_halted(step.lane)
            if not refusal:
                lane_has_room = step.has_begun or self._room.get(step.lane, 1)
                if not lane_has_room or not shut.isdisjoint(call.gates):
                    continue
                if not self._budget.raise_reserve(step.trial, call.request.reserve_usd):
                    self._budget.step_is_waiting = True
                    continue
                opening_times = {gate: gate.opens_at(now, call.gated) for gate in call.gates}
                if closed := {gate: time for gate, time in opening_times.items() if time > now}:
                    # Later calls stay behind this one, or small ones would starve a large one.
                    shut.update(closed)
                    wake_at = min(wake_at, *closed.values())
                    continue
                self._begin(now, call)
            self._unqueue(call)
            yield CallDecision(call.ticket, refusal)
        self.wake_at = wake_at if wake_at < math.inf else None

    def _begin(self, now: float, call: _Call) -> None:
        step = call.step
        if not step.has_begun and step.lane in self._room:
            self._room[step.lane] -= 1
        self._begun.add(step)
        step.has_begun, step.under_way[call.request.number], call.gated.at = True, call, now
        for gate in call.gates:
            gate.enter(call.gated)
