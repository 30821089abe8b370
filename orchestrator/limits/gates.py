"""Gates are the rate limits that a model call has to pass.

Each gate's `opens_at` gives the time at which a call may go. That time is infinite if another call has to end first.
"""

import math
from collections import deque
from dataclasses import dataclass

from orchestrator.limits.permits import CallEnded

# A call reaches the server a varying moment after its permit, so a minute here is a little longer than there.
MINUTE = 61.2
_CATCH_UP = 0.02
"""Seconds by which late requests may close up, so that the driver's own delays do not lower the rate."""
TRIAL_CALLS = 4
"""The calls that may be in flight at first to a server that has not answered yet.

Their number doubles every `DOUBLING_SECONDS`.
"""
DOUBLING_SECONDS = 0.04


@dataclass(eq=False)
class GatedCall:
    """One call, as its gates know it: its estimated tokens, and when it was let through."""

    tokens: int
    at: float = 0


class Quota:
    """A gate with fixed limits. Requests are evenly spaced, and tokens are counted over a sliding minute."""

    def __init__(
        self, concurrency: int | None, requests_per_minute: float | None, tokens_per_minute: int | None
    ) -> None:
        self._concurrency = concurrency or math.inf
        self._gap = MINUTE / requests_per_minute if requests_per_minute else 0
        self._most_tokens = tokens_per_minute or math.inf
        self._in_flight = 0
        self._next = -math.inf
        self._window: deque[GatedCall] = deque()
        self._counted: dict[GatedCall, int] = {}
        self._tokens = 0

    def opens_at(self, now: float, call: GatedCall) -> float:
        while self._window and self._window[0].at + MINUTE <= now:
            self._tokens -= self._counted.pop(self._window.popleft())
        if self._in_flight >= self._concurrency:
            return math.inf
        # A call that is larger than the whole limit goes alone.
        if self._tokens and self._tokens + call.tokens > self._most_tokens:
            return self._window[0].at + MINUTE
        return self._next

    def enter(self, call: GatedCall) -> None:
        self._in_flight += 1
        self._next = max(self._next, call.at - _CATCH_UP) + self._gap
        self._window.append(call)
        self._counted[call] = call.tokens
        self._tokens += call.tokens

    def leave(self, now: float, call: GatedCall, ended: CallEnded) -> None:
        self._in_flight -= 1
        if call in self._counted and ended.tokens is not None:
            self._tokens += ended.tokens - self._counted[call]
            self._counted[call] = ended.tokens


class AdaptiveLimit:
    """A gate that learns how many calls at once a server will take.

    It keeps to Retry-After, halves its cap when the server says that it is overloaded, and raises it with each answer.
    """

    def __init__(self) -> None:
        self.cap = math.inf
        self._in_flight = 0
        self._closed_until = -math.inf
        self._cut_at = -math.inf
        self._first_at: float | None = None
        self._proven = False

    def opens_at(self, now: float, call: GatedCall) -> float:
        if self._in_flight >= self.cap - 0.5:
            return math.inf
        # A bad key is refused at once, so starting with a few calls, and doubling, spares the rest from it.
        if not self._proven and self._first_at is not None and self._in_flight >= TRIAL_CALLS:
            doublings = math.log2(self._in_flight / TRIAL_CALLS) + 2
            return max(self._closed_until, self._first_at + doublings * DOUBLING_SECONDS)
        return self._closed_until

    def enter(self, call: GatedCall) -> None:
        self._in_flight += 1
        self._first_at = call.at if self._first_at is None else self._first_at

    def leave(self, now: float, call: GatedCall, ended: CallEnded) -> None:
        self._proven |= ended.answered
        self._first_at = now
        if ended.retry_after:
            self._closed_until = max(self._closed_until, now + ended.retry_after)
        if ended.answered:
            self.cap += max(1 / self.cap, 0.1)
        elif ended.slow_down and call.at > self._cut_at:
            # Calls that left before the last cut say nothing about the new cap.
            self.cap, self._cut_at = max(min(self.cap, self._in_flight) / 2, 1), now
        self._in_flight -= 1
