"""The event loop on which a worker's asynchronous jobs run, with an account of which jobs block it and for how long."""

import asyncio
import contextlib
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from actors import clock

Owner = TypeVar("Owner")
_ORDINARY_TURN = 0.01
"""Seconds that a callback may run before the rest of its time counts as blocking."""


class _State(NamedTuple):
    """One value, so that another thread always reads a consistent state."""

    blocked_before: float
    """The blocking by callbacks that have ended."""
    running_since: float | None = None
    running_owner: Any = None


class _TimedLoop(asyncio.SelectorEventLoop):
    """An event loop that runs each callback, and so each stretch of a task between two awaits, through `run_timed`."""

    def __init__(self, run_timed: Callable[..., None]) -> None:
        self._run_timed = run_timed
        super().__init__()

    def call_soon(self, callback: Any, *arguments: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        return super().call_soon(self._run_timed, callback, *arguments, context=context)

    def call_at(self, when: float, callback: Any, *arguments: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        return super().call_at(when, self._run_timed, callback, *arguments, context=context)


class JobLoop(Generic[Owner]):
    """An event loop on a thread of its own, so that the worker still answers the driver while a job blocks the loop."""

    def __init__(self, current_owner: Callable[[], Owner | None]) -> None:
        """`current_owner` is called in each callback's context, and says which job the callback belongs to."""
        self.loop = _TimedLoop(self._run_timed)
        self._current_owner = current_owner
        self._state = _State(0.0)
        self._blocked_by: weakref.WeakKeyDictionary[Owner, float] = weakref.WeakKeyDictionary()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        asyncio.set_event_loop(self.loop)
        while True:
            # A task lets these out of the loop, after it has kept them as its result.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def _run_timed(self, callback: Callable[..., object], *arguments: Any) -> None:
        before, owner = self._state.blocked_before, self._current_owner()
        state = self._state = _State(before, clock.now(), owner)
        try:
            callback(*arguments)
        finally:
            blocked = _blocking_now(state)
            self._state = _State(before + blocked)
            if blocked and owner is not None:
                self._blocked_by[owner] = self._blocked_by.get(owner, 0) + blocked

    def current_block(self) -> tuple[float, Owner | None]:
        """For how many seconds the running callback has been blocking the loop, and the job that it belongs to."""
        state = self._state
        return _blocking_now(state), state.running_owner

    def blocked_seconds(self, *, except_by: Owner | None = None) -> float:
        """For how long the loop has been blocked since it started, apart from any blocking by one job."""
        excepted = 0.0 if except_by is None else self._blocked_by.get(except_by, 0)
        state = self._state
        is_excepted = except_by is not None and state.running_owner is except_by
        return state.blocked_before - excepted + (0 if is_excepted else _blocking_now(state))


def _blocking_now(state: _State) -> float:
    if state.running_since is None:
        return 0
    return max(clock.now() - state.running_since - _ORDINARY_TURN, 0)
