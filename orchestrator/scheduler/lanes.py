"""The scheduler's picture of one lane: its queue, the size of its batches, and the failures that pause it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.scheduler.messages import LaneRule, QueuedStep, StepEnded

BATCH_SECONDS = 0.1
"""Quick steps are put together until a batch takes about this long."""
LARGEST_BATCH = 512
SMALLEST_CHUNK = 64
"""Trials open as chunks once a chunk should have this many steps in each of their lanes."""
LARGEST_CHUNK = 4096
_CHUNK_GROWTH = 4
"""A chunk has at most this many times the steps that have been timed so far."""
CHUNK_SECONDS = 0.17
"""A chunk should take about this long, which is safely less than the time after which a worker hands it back."""
MOST_DEFERRED = 100_000
"""A lane is full once this many of its steps wait for providers' batches, since each holds an open trial."""
MOST_GIVEN_UP = 5
"""A lane is paused once this many steps in a row have used up their attempts."""
MOST_REJECTIONS = 3
"""A lane is paused once its model's server has rejected this many steps in a row."""
MOST_UNVERIFIED_TASKS = 10
"""A verifier's lane is paused once it has ended this many tasks, and no others, in errors that are not retried."""
_UNVERIFIED_TASKS_PER_SUCCESS = 25
"""The same, for a lane that has worked, counted from its latest success."""


@dataclass
class LaneState:
    """One lane's queue and counters during a run."""

    rule: LaneRule
    slots: int
    ready: deque[QueuedStep] = field(default_factory=deque)
    ready_chunks: deque[QueuedStep] = field(default_factory=deque)
    backing_off: int = 0
    """The number of steps that wait to be tried again."""
    deferred: dict[str, QueuedStep] = field(default_factory=dict)
    running: int = 0
    """The number of batches in flight."""
    step_seconds: float | None = None
    """A moving average of a step's time. None until a step has succeeded."""
    steps_measured: int = 0
    paid: bool = False
    batch_size: int = 1
    given_up_in_a_row: int = 0
    rejections_in_a_row: int = 0
    paused: bool = False
    _unverified_tasks: set[str] = field(default_factory=set)
    _most_unverified_tasks: int = MOST_UNVERIFIED_TASKS
    _weight: float = 0
    """How many steps `step_seconds` counts as."""

    def is_full(self) -> bool:
        if self.step_seconds is None and self.backing_off >= MOST_GIVEN_UP:
            return True  # Nothing has succeeded yet, so the lane may be about to be paused.
        if len(self.deferred) >= MOST_DEFERRED:
            return True
        most_steps = 2 * self.slots * self.batch_size + self.rule.extra_queue
        return len(self.ready) + self.backing_off >= most_steps or len(self.ready_chunks) >= self.slots

    def chunk_size(self) -> int | None:
        """How many steps a chunk should have: 0 if they must run alone, and None if that is not known yet."""
        if self.paused or self.paid or not self.rule.batch_below:
            return 0
        if self.step_seconds is None:
            return None
        if self.step_seconds >= self.rule.batch_below:
            return 0
        return min(int(CHUNK_SECONDS / (self.step_seconds + 1e-6)), LARGEST_CHUNK, _CHUNK_GROWTH * self.steps_measured)

    def measure(self, succeeded: Sequence[StepEnded]) -> None:
        """Sizes the next batches by these steps' times. The size at most doubles each time."""
        steps, seconds = sum(each.steps for each in succeeded), sum(each.steps * each.seconds for each in succeeded)
        # A few steps that were held up say little against thousands that were not.
        weight = max(self._weight, steps) if self.step_seconds is not None else 0
        self.step_seconds = (weight * (self.step_seconds or 0) + seconds) / (weight + steps)
        self._weight = (weight + steps) / 2
        self.steps_measured += steps
        self.paid = self.paid or any(step.paid for step in succeeded)
        if self.paid or self.step_seconds >= self.rule.batch_below:
            self.batch_size = 1
        else:
            fitting = int(BATCH_SECONDS / (self.step_seconds + 1e-6))
            self.batch_size = max(1, min(fitting, 2 * self.batch_size, LARGEST_BATCH))

    def note_success(self, steps: int) -> None:
        """Starts the counts of failures again. A chunk's errors all come after its `steps`, so it is allowed more."""
        self.given_up_in_a_row = self.rejections_in_a_row = 0
        self._unverified_tasks.clear()
        self._most_unverified_tasks = steps * _UNVERIFIED_TASKS_PER_SUCCESS

    def note_unverified(self, task: str) -> int:
        """Notes a verifier's error that is not retried. Gives the tasks in a row with one if that is too many, or 0.

        Tasks are counted and not steps, since one faulty task errs for every agent and repeat.
        """
        self._unverified_tasks.add(task)
        in_a_row = len(self._unverified_tasks)
        return in_a_row if in_a_row >= self._most_unverified_tasks else 0

    def is_refusal_for_whole_lane(self, ended: StepEnded) -> bool:
        """Whether the failed model call that ended a step is likely to fail for every step, as with a bad key.

        That holds for a `rejected` call, and for an `invalid` one until some step of the lane has succeeded.
        """
        return ended.call_failure == "rejected" or (ended.call_failure == "invalid" and self.step_seconds is None)
