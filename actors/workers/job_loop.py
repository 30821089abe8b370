"""The event loop on which a worker's asynchronous jobs run, with a record of who keeps it from turning."""

import asyncio
import contextlib
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from actors import clock

Owner = TypeVar("Owner")
_BEAT_SECONDS = 0.05
_ORDINARY_DELAY = 0.2


class JobLoop(Generic[Owner]):
    """It has a thread to itself, so that the worker still answers the driver while a job blocks it."""

    def __init__(self, current_owner: Callable[[], Owner | None]) -> None:
        """`current_owner` is asked whenever a task is made, and says whose task that is."""
        self.loop = asyncio.new_event_loop()
        self.loop.set_task_factory(self._make_task)
        self._current_owner = current_owner
        self._owners: weakref.WeakKeyDictionary[asyncio.Task[Any], Owner | None] = weakref.WeakKeyDictionary()
        self._last_beat = clock.now(), 0.0
        """When the loop last turned, and for how long it had been blocked until then."""
        self.loop.call_soon(self._beat)
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        asyncio.set_event_loop(self.loop)
        while True:
            # A task lets these out of the loop, after it has kept them as its result.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def _make_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        self._owners[task] = self._current_owner()
        return task

    def _beat(self) -> None:
        self._last_beat = clock.now(), self.blocked_in_all()
        self.loop.call_later(_BEAT_SECONDS, self._beat)

    def blocked_for(self) -> float:
        """For how many seconds the loop has now been blocked without a break."""
        return max(clock.now() - self._last_beat[0] - _ORDINARY_DELAY, 0)

    def blocked_in_all(self) -> float:
        at, before = self._last_beat
        return before + max(clock.now() - at - _ORDINARY_DELAY, 0)

    def running_owner(self) -> Owner | None:
        """The owner of the task that is running at this moment. Any thread may ask."""
        task = asyncio.current_task(self.loop)
        return self._owners.get(task) if task else None
