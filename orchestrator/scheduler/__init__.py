"""The only queue, and the only place that admits or retries work.

A state machine: events in, commands out. It has no clock and does no I/O, so Ray can drive it in a run and
Hypothesis in tests. A *lane* is one agent or one verifier step; it runs *batches* on the *workers* of a *pool*.
"""

from orchestrator.scheduler.machine import STREAK, Scheduler
from orchestrator.scheduler.messages import (
    BatchProgress,
    CloseTrial,
    Command,
    Drain,
    Event,
    LanePaused,
    LaneRule,
    PauseLane,
    PoolRule,
    QueuedStep,
    ReadyStep,
    RecordFailure,
    RecordLoss,
    ResizePool,
    RetireWorker,
    RunBatch,
    StartWorker,
    StepEnded,
    StopWorker,
    WorkerDown,
    WorkerUp,
)

__all__ = [
    "STREAK",
    "BatchProgress",
    "CloseTrial",
    "Command",
    "Drain",
    "Event",
    "LanePaused",
    "LaneRule",
    "PauseLane",
    "PoolRule",
    "QueuedStep",
    "ReadyStep",
    "RecordFailure",
    "RecordLoss",
    "ResizePool",
    "RetireWorker",
    "RunBatch",
    "Scheduler",
    "StartWorker",
    "StepEnded",
    "StopWorker",
    "WorkerDown",
    "WorkerUp",
]
