"""The event loop on which a worker's asynchronous jobs run, with an account of which jobs block it and for how long.

A *turn* of the loop runs all the callbacks that are ready. While it lasts, no job can notice that its wait is over, so
all of a turn's time beyond `_ORDINARY_TURN` counts as blocking.
"""

import asyncio
import contextlib
import selectors
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from actors import clock

Owner = TypeVar("Owner")
_ORDINARY_TURN = 0.02


class _LoopState(NamedTuple):
    """What the loop is doing, in one value, so that another thread always reads a consistent state."""

    blocked_before: float
    """The seconds of blocking in all earlier turns."""
    turn_began: float | None = None
    """When the current turn began, by `clock.now`. None while the loop waits for something to do."""
    owner: Any = None
    """The job whose callback is running."""
    blocked_before_callback: float = 0
    """The seconds of blocking in this turn when the running callback began."""

    def blocked_in_turn(self) -> float:
        return 0 if self.turn_began is None else max(clock.now() - self.turn_began - _ORDINARY_TURN, 0)


class _WatchedSelector(selectors.DefaultSelector):
    """A selector that says when the loop's turns end and begin, since the loop calls it once between two turns."""

    def __init__(self, turn_ends: Callable[[], None], turn_begins: Callable[[], None]) -> None:
        super().__init__()
        self._turn_ends, self._turn_begins = turn_ends, turn_begins

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._turn_ends()
        try:
            return super().select(timeout)
        finally:
            self._turn_begins()


class _WatchedLoop(asyncio.SelectorEventLoop):
    """An event loop that runs each stretch of a task between two awaits through `run_callback`."""

    def __init__(self, selector: _WatchedSelector, run_callback: Callable[..., None]) -> None:
        self._run_callback = run_callback
        super().__init__(selector)

    def call_soon(self, callback: Any, *arguments: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        return super().call_soon(self._run_callback, callback, *arguments, context=context)


class JobLoop(Generic[Owner]):
    """An event loop on a thread of its own, so that the worker still answers the driver while a job blocks the loop."""

    def __init__(self, current_owner: Callable[[], Owner | None]) -> None:
        """Starts the loop. `current_owner`, called in a callback's context, gives the job that owns the callback."""
        if sys.version_info < (3, 14):
            # Ray installs uvloop's policy if it can, and under that policy this loop could start no program.
            asyncio.set_event_loop_policy(None)
        self.loop = _WatchedLoop(_WatchedSelector(self._turn_ends, self._turn_begins), self._run_callback)
        self._current_owner = current_owner
        self._state = _LoopState(0.0)
        self._blocked_by: weakref.WeakKeyDictionary[Owner, float] = weakref.WeakKeyDictionary()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        asyncio.set_event_loop(self.loop)
        while True:
            # A task lets these out of the loop, after it has kept them as its result.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def _turn_begins(self) -> None:
        self._state = _LoopState(self._state.blocked_before, clock.now())

    def _turn_ends(self) -> None:
        self._state = _LoopState(self._state.blocked_before + self._state.blocked_in_turn())

    def _run_callback(self, callback: Callable[..., object], *arguments: Any) -> None:
        turn, owner = self._state, self._current_owner()
        if owner is None:
            callback(*arguments)
            return
        blocked_before = turn.blocked_in_turn()
        self._state = _LoopState(turn.blocked_before, turn.turn_began, owner, blocked_before)
        try:
            callback(*arguments)
        finally:
            self._state = turn
            if blocked := turn.blocked_in_turn() - blocked_before:
                self._blocked_by[owner] = self._blocked_by.get(owner, 0) + blocked

    def current_block(self) -> tuple[float, Owner | None]:
        """For how many seconds the running callback has been blocking the loop, and the job that it belongs to."""
        state = self._state
        return state.blocked_in_turn() - state.blocked_before_callback, state.owner

    def blocked_seconds(self, *, except_by: Owner | None = None) -> float:
        """The total seconds for which the loop has been blocked, leaving out any blocking by the job `except_by`."""
        excepted = 0.0 if except_by is None else self._blocked_by.get(except_by, 0)
        state = self._state
        is_running = except_by is not None and state.owner is except_by
        in_turn = state.blocked_before_callback if is_running else state.blocked_in_turn()
        return state.blocked_before + in_turn - excepted
