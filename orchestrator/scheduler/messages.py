"""What the scheduler is given, what it hears, and what it says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Need(NamedTuple):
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
    """Its workers run any number of batches at once."""
    eager: bool = False
    """Its first worker starts with the run, so that starting it slows no work in flight."""


@dataclass(frozen=True)
class LaneRule:
    pool: str
    slots: int
    """Batches in flight at once."""
    batch_below: float = 0
    """Steps travel together only while they take less than this many seconds and cost no money."""
    ahead: int = 8
    """Steps that may queue beyond two rounds of its slots. While a lane is full, no new trial opens."""


@dataclass(slots=True)
class Work:
    need: Need
    trials: list[int]
    ready_at: float
    attempts: int = 0
    losses: int = 0
    """Workers that died with it and others aboard."""


# Events


class Ran(NamedTuple):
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


class Reported(NamedTuple):
    """`ran` is the head of what the batch still holds, and `unstarted` counts the tail that it hands back."""

    batch: int
    ran: Sequence[Ran]
    unstarted: int = 0


class Drain(NamedTuple):
    """Admit nothing more."""


Event = WorkerUp | WorkerDown | Reported | Drain

# Commands


class StartWorker(NamedTuple):
    worker: int
    pool: str


class Run(NamedTuple):
    batch: int
    worker: int
    work: Sequence[Work]


class Blame(NamedTuple):
    """Record an errored attempt for a step that could not report one."""

    work: Work
    reason: str


class Close(NamedTuple):
    """Nothing more will be done for this trial."""

    trial: int


class Paused(NamedTuple):
    lane: str
    reason: str


Command = StartWorker | Run | Blame | Close | Paused
