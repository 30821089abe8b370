"""What the scheduler is given, what it hears, and what it says."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class ReadyStep(NamedTuple):
    """A step that a trial could run now. `detail` is the caller's own."""

    key: str
    lane: str
    detail: Any = None
    erred: bool = False
    """It ended in an error in an earlier run, so another says nothing new about its lane."""


@dataclass(frozen=True)
class PoolRule:
    size: int
    shared: bool = False
    """Its workers run many batches at once: up to `load`."""
    eager: bool = False
    """Its first worker starts with the run, so that starting it slows no work in flight."""
    load: float = math.inf
    idle: float = math.inf
    """Seconds after which a worker with nothing to do is stopped."""


@dataclass(frozen=True)
class LaneRule:
    pool: str
    slots: int
    """Batches in flight at once."""
    batch_below: float = 0
    """Steps travel together only while they take less than this many seconds and cost no money."""
    ahead: int = 8
    """Steps that may queue beyond two rounds of its slots. While a lane is full, no new trial opens."""
    most: float = 0
    """If set, its slots follow its pool's size, up to this."""


@dataclass(slots=True)
class QueuedStep:
    need: ReadyStep
    trials: list[int]
    ready_at: float
    attempts: int = 0
    losses: int = 0
    """Workers that died with it and others aboard."""


# Events


class StepEnded(NamedTuple):
    """One step's end. The caller has already made a step that is `ok` known to `needs`."""

    ok: bool
    seconds: float = 0
    retry: bool = True
    paid: bool = False
    reason: str = ""
    rejected: bool = False
    """Every step of its lane is likely to end the same way, as with a bad key."""


class WorkerUp(NamedTuple):
    worker: int


class WorkerDown(NamedTuple):
    worker: int
    reason: str
    blameless: bool = False
    """It never came up, and that says nothing of whether the next will."""
    explained: bool = False
    """It was ended for a step that has been reported, so none of those still aboard is the cause."""


class BatchProgress(NamedTuple):
    """`ran` is the head of what the batch still holds, and `unstarted` counts the tail that it hands back."""

    batch: int
    ran: Sequence[StepEnded]
    unstarted: int = 0


class Drain(NamedTuple):
    """Admit nothing more."""


class PauseLane(NamedTuple):
    """Admit nothing more in this lane."""

    lane: str
    reason: str


class ResizePool(NamedTuple):
    pool: str
    size: int


class RetireWorker(NamedTuple):
    """Give it no more work."""

    worker: int


Event = WorkerUp | WorkerDown | BatchProgress | Drain | PauseLane | ResizePool | RetireWorker

# Commands


class StartWorker(NamedTuple):
    worker: int
    pool: str


class StopWorker(NamedTuple):
    """It has no work, and the scheduler has forgotten it."""

    worker: int


class RunBatch(NamedTuple):
    batch: int
    worker: int
    work: Sequence[QueuedStep]


class RecordFailure(NamedTuple):
    """Record an errored attempt for a step that could not report one."""

    work: QueuedStep
    reason: str


class RecordLoss(NamedTuple):
    """Record that a step was under way when its worker ended. It runs again, and has used no attempt."""

    work: QueuedStep
    reason: str


class CloseTrial(NamedTuple):
    """Nothing more will be done for this trial."""

    trial: int


class LanePaused(NamedTuple):
    lane: str
    reason: str


Command = StartWorker | StopWorker | RunBatch | RecordFailure | RecordLoss | CloseTrial | LanePaused
