"""Decides when a run stops starting steps, and when it ends: on Ctrl-C, a lost lock, a store outage or its deadline."""

from typing import Literal, NamedTuple

StopCause = Literal["interrupted", "lock lost", "cannot write"]
LONGEST_OUTAGE = 600
"""Once all work is done, unsaved results wait this many seconds, and then the grace period, for a remote store."""


class RunStatus(NamedTuple):
    """The facts that decide whether a run is over."""

    now: float
    work_is_done: bool
    """Whether the scheduler has finished, and has heard all that happened."""
    has_unsaved_results: bool
    deadline_has_passed: bool = False


class StopPolicy:
    """Decides whether a run is stalled, stopping or over.

    A run *stalls* while the store is briefly out of reach: steps go on, but the scheduler hears of them later. A run
    *stops* for good once it has a `StopCause`: steps in flight may finish, and no new step starts.
    """

    def __init__(self, grace_seconds: float, brief_outage_seconds: float) -> None:
        """`grace_seconds` is how long steps in flight get after Ctrl-C.

        An outage of `brief_outage_seconds` stops the run, since another run may by then have taken its lock.
        """
        self._grace_seconds = grace_seconds
        self._brief_outage_seconds = brief_outage_seconds
        self._causes: list[StopCause] = []
        self._causes_told = 0
        self._interrupts = 0
        self._outage_since: float | None = None
        self._give_up_at: float | None = None

    @property
    def is_stopping(self) -> bool:
        return bool(self._causes) or self._give_up_at is not None

    @property
    def is_stalled(self) -> bool:
        return self._outage_since is not None and "cannot write" not in self._causes

    def _stop(self, cause: StopCause) -> None:
        if cause not in self._causes:
            self._causes.append(cause)

    def new_causes(self) -> list[StopCause]:
        """The causes to stop that have come up since the last call."""
        new, self._causes_told = self._causes[self._causes_told :], len(self._causes)
        return new

    def interrupted(self, now: float, times: int) -> None:
        """The user has pressed Ctrl-C that many times in all. The first starts the grace period; a second ends it."""
        self._interrupts = times
        if times and self._give_up_at is None:
            self._give_up_at = now + self._grace_seconds
            self._stop("interrupted")

    def lock_lost(self) -> None:
        self._stop("lock lost")

    def write_succeeded(self) -> None:
        self._outage_since = None

    def write_failed(self, began: float, now: float, *, may_be_temporary: bool) -> None:
        """Notes that a write which started at the time `began` has failed, and stalls or stops the run.

        With `may_be_temporary`, as for a remote store, the run stops only once the outage has lasted
        `brief_outage_seconds`. Without it, as for a full disk, the run stops at once.
        """
        if may_be_temporary:
            if self._outage_since is None:
                self._outage_since = began
            if now - self._outage_since < self._brief_outage_seconds:
                return
        self._stop("cannot write")

    def is_over(self, status: RunStatus) -> bool:
        if status.work_is_done:
            if not status.has_unsaved_results:
                return True
            store_may_return = self._outage_since is not None and status.now <= self._outage_since + LONGEST_OUTAGE
            if not store_may_return and self._give_up_at is None:
                self._give_up_at = status.now + self._grace_seconds
        grace_is_over = self._give_up_at is not None and status.now >= self._give_up_at
        return status.deadline_has_passed or self._interrupts > 1 or grace_is_over
