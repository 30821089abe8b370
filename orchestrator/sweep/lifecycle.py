"""One run of an experiment, from the checks before any work to the last view."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from actors.workers.cluster import Cluster, ClusterError, joined
from orchestrator.analysis.results import Results
from orchestrator.api import AGENT, BadInput
from orchestrator.engine.deadline import Deadline
from orchestrator.engine.licence_queue import LicenceQueue
from orchestrator.engine.progress import Progress
from orchestrator.engine.signals import Interrupts, counted_interrupts
from orchestrator.experiment import Experiment
from orchestrator.forecast.utilisation import Timeline
from orchestrator.grid.rerun_reasons import describe_plan, describe_tasks
from orchestrator.grid.table import SETTLED
from orchestrator.grid.trials import Grid
from orchestrator.grid.upgrades import adopt_released_replies
from orchestrator.placement.lanes import Placement
from orchestrator.planning import Plan, PlannedWork
from orchestrator.store import collecting, files
from orchestrator.store.locks import Hold
from orchestrator.store.revisions import Revision, Revisions
from orchestrator.store.steps import Store
from orchestrator.sweep.python_gc import PLANNING, WORKING, rare_collections
from orchestrator.sweep.retrying import Retry
from orchestrator.sweep.snapshots import Snapshots, State
from orchestrator.sweep.submit import require_durable
from orchestrator.text import terminal
from orchestrator.tracking import Tracker

_MLFLOW_SECONDS_AFTER_INTERRUPT = 10


@dataclass(frozen=True)
class SweepResult:
    """A run that has ended."""

    table: pa.Table
    summary: dict[str, Any]
    saved: bool
    """Whether `trials.arrow` could be written."""
    revision: Revision
    before: Results | None
    """As `rescore` found them."""


@contextlib.contextmanager
def on_cluster(address: str | None) -> Iterator[Cluster | None]:
    try:
        with joined(address) if address is not None else contextlib.nullcontext() as cluster:
            yield cluster
    except ClusterError as error:
        raise BadInput(f"--address: {error}") from None


def make_plan(experiment: Experiment, cluster: Cluster | None = None) -> Plan:
    return plan_of(Grid(experiment, cluster), agents=True)


def plan_of(grid: Grid, *, agents: bool) -> Plan:
    experiment = grid.experiment
    store = Store(experiment.store, experiment.name)
    Placement(grid, store, agents=agents)  # For its checks.
    return Plan(grid, store, Revisions.of(store.data, experiment.name).all())


@rare_collections(PLANNING)
def sweep(
    grid: Grid,
    *,
    agents: bool,
    approve: Callable[[str], bool],
    announce: Callable[[Plan], None],
    quiet: bool,
    ends_at: float | None = None,
    began: float = 0,
    retry: Retry | None = None,
) -> SweepResult:
    """Runs what is missing. Without `agents`, only verification runs. `approve` is asked before buying again."""
    experiment, began = grid.experiment, began or time.monotonic()
    require_durable(experiment)
    revisions = Revisions.of(experiment.store / "_data", experiment.name)
    with contextlib.ExitStack() as stack:
        # An existing store is locked before it is read; a new one is made only once the input has passed.
        with files.reported("write"):
            if known := revisions.folder.exists():
                lock = stack.enter_context(revisions.locked())
        stamp = collecting.stamp(experiment.store / "_data")
        store = stack.enter_context(contextlib.closing(Store(experiment.store, experiment.name)))
        earlier = revisions.all()
        with files.reported("read"):
            if retry:
                adopt_released_replies(grid, store)
                retry.withdraw(grid, store)
            plan = Plan(grid, store, earlier)
        placement = Placement(grid, store, agents=agents)
        description = describe_plan(grid, store.withdrawals)
        if problems := plan.problems(agents=agents):
            raise BadInput("\n".join(problems))
        announce(plan)
        same_plan = earlier and earlier[-1].plan["digest"] == description["digest"]
        again = plan.bought_again(agents=agents)
        buys_replies = any(redo.step == AGENT for redo in again)
        buying = again and not (same_plan and earlier[-1].approved(agents=buys_replies))
        if buying and not approve(question := _question(again)):
            raise BadInput(f"{question}\nNothing was started. To buy them again, pass --regenerate.")

        work = plan.has_work(agents=agents)
        seats = stack.enter_context(contextlib.closing(LicenceQueue(experiment, grid.cluster))) if work else None
        before = None if agents else Results.last_ended(earlier)
        with files.reported("write"):
            store_id = store.create()
            if not known:
                lock = stack.enter_context(revisions.locked())
            collecting.require_no_collection(store.data, stamp)
            store.note_borrowed()
            revision = revisions.open(description, lambda: describe_tasks(grid, earlier))
            grid.tools.save()
            if buying:
                revision.approve(agents=agents)
            store.save_amendments()
        tracker = stack.enter_context(contextlib.closing(Tracker(experiment.mlflow, revisions.folder, store_id)))
        interrupts = stack.enter_context(counted_interrupts())
        progress = Progress(plan.rows, Timeline(placement, experiment.limits, began), quiet=quiet)
        views = Snapshots(grid, store, revision, progress, tracker, lock)
        if seats:
            deadline = None if ends_at is None else Deadline(ends_at, grid, placement.lanes, plan.rows)
            _run_engine(plan, placement, seats, progress, views, interrupts, deadline, lock)
        table, summary, saved = _conclude(plan, views, progress, tracker, interrupts)
        return SweepResult(table, summary, saved, revision, before)


def _question(again: Sequence[PlannedWork]) -> str:
    lines = []
    for redo in again:
        trials = terminal.count(redo.paid_before, "trial")
        what = trials if redo.step == AGENT else f"the verification, from {redo.step} on, of {trials}"
        cost = "an unknown amount" if redo.paid_before_usd is None else terminal.money(redo.paid_before_usd)
        lines.append(f"  {redo.agent} on {redo.environment}: {what} that cost {cost}, because {redo.why}")
    return "\n".join(["This run would buy trials again:", *lines])


def _conclude(
    plan: Plan, views: Snapshots, progress: Progress, tracker: Tracker, interrupts: Interrupts
) -> tuple[pa.Table, dict[str, Any], bool]:
    state: State = "complete" if progress.rows.states.count(SETTLED) == len(progress.rows) else "incomplete"
    table, summary, saved = views.finish("interrupted" if interrupts.count else state)

    deadline = time.monotonic() + _MLFLOW_SECONDS_AFTER_INTERRUPT
    stopped = min(interrupts.count, 1)
    behind = tracker.finish(
        cancelled=lambda: interrupts.count > stopped or (stopped > 0 and time.monotonic() > deadline),
        on_slow=lambda: progress.remark("Results are saved. Writing to MLflow; Ctrl-C leaves that to the next run."),
    )
    if behind:
        progress.notice(f"MLflow is not up to date ({behind}). The next run catches up.")
    return (
        table,
        summary
        | {
            "reused_trials": sum(cell.reused for cell in plan.cells),
            "new_spend_usd": progress.spent_usd,
            "new_spend_is_known": not progress.unpriced,
            "warnings": plan.warnings,
            "budget": plan.spending.as_json(),
            "trials_path": str(plan.store.view),
            "mlflow_uri": tracker.shown_uri,
            "mlflow_up_to_date": bool(tracker.uri) and not behind,
        },
        saved,
    )


@rare_collections(WORKING)
def _run_engine(
    plan: Plan,
    placement: Placement,
    seats: LicenceQueue,
    progress: Progress,
    views: Snapshots,
    interrupts: Interrupts,
    deadline: Deadline | None,
    lock: Hold,
) -> None:
    from actors.workers.embedded import embedded_ray

    def on_tick() -> None:
        progress.refresh()
        views.refresh()

    grid, seats.notice = plan.grid, progress.notice
    views.refresh()
    with progress.shown(), embedded_ray() as ray_is_alive:
        from orchestrator.engine.loop import RunLoop

        if grid.cluster:
            grid.cluster.dismiss_scouts()
        if not interrupts.count:
            rounds = deadline.admitted(plan.rounds(placement)) if deadline else plan.rounds(placement)
            engine = RunLoop(grid, plan.store, placement, plan.spending, seats, rounds, progress, deadline, lock)
            engine.run(interrupts, grid.cluster.alive if grid.cluster else ray_is_alive, on_tick)
