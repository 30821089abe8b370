"""The scheduler's vocabulary: the rules that it is given, the events that it hears, and the commands that it gives."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Round(NamedTuple):
    """Trials that open together or not at all: every agent's trial of one task and repeat, so samples stay paired."""

    trials: Sequence[int]
    needs_agents: bool = True
    """False if the trials have their replies, and only verification is left."""


class ReadyStep(NamedTuple):
    """A step whose inputs exist, so that it could run now."""

    key: str
    lane: str
    detail: Any = None
    """Whatever the caller needs in order to run the step. The scheduler only passes it on."""
    erred_before: bool = False
    """Whether the step ended in an error in an earlier run. Another error then says nothing new about its lane."""
    is_chunk: bool = False
    """Whether it stands for one quick step of many trials. It has a batch to itself, and always ends `ok`."""
    verified_task: str | None = None
    """For a verifier's step, the id of its task."""


@dataclass(frozen=True)
class PoolRule:
    """How many workers a pool may have, and how they are used."""

    size: int
    shared: bool = False
    """Whether each worker runs many batches at once, on an event loop."""
    eager: int = 0
    """How many workers start with the run, so that starting them slows no work in flight."""
    batches_per_worker: float = math.inf
    """The most that a shared worker runs at once."""
    idle_seconds: float = math.inf
    """A worker that has had nothing to do for this long is stopped."""


@dataclass(frozen=True)
class LaneRule:
    """Which pool runs a lane's steps, and how many at once."""

    pool: str
    slots: int
    """The number of batches that may be in flight at once."""
    batch_below: float = 0
    """Several steps share a batch only while they take less than this many seconds each, and cost no money."""
    extra_queue: int = 8
    """The lane is full once it holds two batches for each slot and this many steps more. No trial opens then."""
    most_slots: float = 0
    """If set, `slots` follows the size of the pool as the cluster changes, up to this number."""


@dataclass(slots=True)
class QueuedStep:
    """A step from when it is queued until it ends, with the trials that wait for it."""

    step: ReadyStep
    trials: list[int]
    ready_at: float
    attempts: int = 0
    losses: int = 0
    """The number of workers that died while running this step and others."""


# Events


class StepEnded(NamedTuple):
    """How one attempt ended. If it is `ok`, the caller has already stored it, so the step is no longer ready."""

    ok: bool
    seconds: float = 0
    retry: bool = True
    paid: bool = False
    """Whether the step used money or tokens. Such steps never share a batch."""
    reason: str = ""
    call_failure: str = ""
    """The kind of the failed model call that ended the step, if one did. See `orchestrator.models.faults`."""
    steps: int = 1
    """For a chunk, how many of its steps succeeded. `seconds` is then their mean."""
    is_deferred: bool = False
    """Whether the step waits, outside any worker and using no attempt, until a `Resume` names it."""
    is_unattempted: bool = False
    """Whether the step stays pending, as when the budget withheld its call, which says nothing about its lane."""


class WorkerUp(NamedTuple):
    """A worker has started, and can take batches."""

    worker: int


class WorkerDown(NamedTuple):
    """A worker has died, or never started. The steps that it was running are lost."""

    worker: int
    reason: str
    blameless: bool = False
    """Whether it failed to start for a reason that says nothing about the next worker, such as an unfit node."""
    explained: bool = False
    """Whether the driver killed it over a step that overran and is already recorded. Its other steps are innocent."""


class BatchProgress(NamedTuple):
    """A worker has reported on a batch. A step that is neither ended nor unstarted is still running."""

    batch: int
    ended: Sequence[StepEnded]
    """How each step ended that has done so since the last report. These are the first of the batch's steps left."""
    unstarted: int = 0
    """The number of steps at the batch's end that the worker hands back."""


class TakeOut(NamedTuple):
    """Some steps of the chunk in that batch are from now on steps of their own, behind it in the batch.

    Their trials are open from now on. That is how a step that fails, is slow or is lost gets the usual treatment.
    """

    batch: int
    steps: Sequence[QueuedStep]


class OpenTrials(NamedTuple):
    """These trials have left a chunk, and go on by themselves."""

    trials: Sequence[int]


class Withdraw(NamedTuple):
    """The queued steps for which this is true are no longer ready, and are not to start."""

    is_unwanted: Callable[[QueuedStep], bool]


class Resume(NamedTuple):
    """These deferred steps need wait no longer."""

    keys: Mapping[str, bool]
    """By key, whether the step is to run again. If not, it is given up."""


class Drain(NamedTuple):
    """The run is stopping: steps in flight may finish, and nothing else starts."""


class TimeLeft(NamedTuple):
    """The run's deadline is this many seconds away."""

    seconds: float


class ResizePool(NamedTuple):
    """The pool may now have up to `size` workers, because the cluster has changed."""

    pool: str
    size: int


class RetireWorker(NamedTuple):
    """The worker is to get no more work, and to stop once it has finished what it has."""

    worker: int


Event = (
    WorkerUp
    | WorkerDown
    | BatchProgress
    | TakeOut
    | OpenTrials
    | Withdraw
    | Resume
    | Drain
    | TimeLeft
    | ResizePool
    | RetireWorker
)

# Commands


class StartWorker(NamedTuple):
    worker: int
    pool: str


class StopWorker(NamedTuple):
    """Stop an idle worker, which the scheduler has already forgotten."""

    worker: int


class RunBatch(NamedTuple):
    """Send these steps to the worker, as the batch with that number."""

    batch: int
    worker: int
    steps: Sequence[QueuedStep]


class RecordFailure(NamedTuple):
    """Store an error for a step that was alone in a worker that died. The step has used one of its attempts."""

    queued: QueuedStep
    reason: str


class RecordLoss(NamedTuple):
    """Store that a step was one of several in a worker that died. The step runs again, and has used no attempt."""

    queued: QueuedStep
    reason: str


class CloseTrial(NamedTuple):
    """Nothing more will be done for this trial in this run, so its row is final."""

    trial: int


class LanePaused(NamedTuple):
    """Tell the user that no more of a lane's steps will start in this run."""

    lane: str
    reason: str
    is_broken: bool = True
    """False if the lane works, and is only out of time."""


Command = StartWorker | StopWorker | RunBatch | RecordFailure | RecordLoss | CloseTrial | LanePaused
