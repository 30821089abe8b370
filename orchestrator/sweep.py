"""One run of an experiment, from the checks before any work to the last view."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from orchestrator import terminal
from orchestrator.analysis.results import Results
from orchestrator.api import BadInput
from orchestrator.experiment import Experiment
from orchestrator.garbage import PLANNING, WORKING, rare_collections
from orchestrator.grid import Grid
from orchestrator.history import describe_plan, describe_tasks
from orchestrator.interrupts import Interrupts, counted_interrupts
from orchestrator.placement import Placement
from orchestrator.planning import Plan
from orchestrator.progress import Progress
from orchestrator.seats import Seats
from orchestrator.store.revisions import Revision, Revisions
from orchestrator.store.steps import Store
from orchestrator.timeline import Timeline
from orchestrator.tracking import Tracker
from orchestrator.views import State, Views

_MLFLOW_SECONDS_AFTER_INTERRUPT = 10


@dataclass(frozen=True)
class Swept:
    """A run that has ended."""

    table: pa.Table
    summary: dict[str, Any]
    saved: bool
    """Whether `trials.arrow` could be written."""
    revision: Revision
    before: Results | None
    """As `rescore` found them."""


def make_plan(experiment: Experiment) -> Plan:
    return plan_of(Grid(experiment), agents=True)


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
    began: float = 0,
) -> Swept:
    """Runs what is missing. Without `agents`, only verification runs. `approve` is asked before buying again."""
    experiment, began = grid.experiment, began or time.monotonic()
    revisions = Revisions.of(experiment.store / "_data", experiment.name)
    with contextlib.ExitStack() as stack:
        # An existing store is locked before it is read; a new one is made only once the input has passed.
        known = revisions.folder.is_dir()
        with _store_errors():
            if known:
                stack.enter_context(revisions.locked())
        store = Store(experiment.store, experiment.name)
        earlier = revisions.all()
        plan = Plan(grid, store, earlier)
        placement = Placement(grid, store, agents=agents)
        description = describe_plan(grid)
        if problems := plan.problems(agents=agents):
            raise BadInput("\n".join(problems))
        announce(plan)
        agreed = earlier and earlier[-1].plan["digest"] == description["digest"] and earlier[-1].approved
        buying = agents and plan.bought_again and not agreed
        if buying and not approve(question := _question(plan)):
            raise BadInput(f"{question}\nNothing was started. To buy them again, pass --regenerate.")

        work = any(cell.to_verify or (agents and cell.to_generate) for cell in plan.cells)
        seats = stack.enter_context(contextlib.closing(Seats(experiment))) if work else None
        before = None if agents else Results.last_ended(earlier)
        with _store_errors():
            store_id = store.create()
            if not known:
                stack.enter_context(revisions.locked())
            revision = revisions.open(description, lambda: describe_tasks(grid, earlier))
            if buying:
                revision.approve()
        tracker = stack.enter_context(contextlib.closing(Tracker(experiment.mlflow, revisions.folder, store_id)))
        interrupts = stack.enter_context(counted_interrupts())
        progress = Progress(plan.rows, Timeline(placement, experiment.limits, began), quiet=quiet)
        table, summary, saved = _carry_out(plan, store, revision, placement, seats, progress, tracker, interrupts)
        return Swept(table, summary, saved, revision, before)


@contextlib.contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"store: cannot write {error.filename or 'to it'}: {error.strerror}") from None


def _question(plan: Plan) -> str:
    lines = [
        f"  {redo.agent} on {redo.environment}: {terminal.count(redo.paid_before, 'trial')} that cost "
        f"{'an unknown amount' if redo.paid_before_usd is None else terminal.money(redo.paid_before_usd)}, "
        f"because {redo.why}"
        for redo in plan.bought_again
    ]
    return "\n".join(["This run would buy trials again:", *lines])


def _carry_out(
    plan: Plan,
    store: Store,
    revision: Revision,
    placement: Placement,
    seats: Seats | None,
    progress: Progress,
    tracker: Tracker,
    interrupts: Interrupts,
) -> tuple[pa.Table, dict[str, Any], bool]:
    views = Views(plan.grid, store, revision, progress, tracker)
    if seats:
        seats.notice = progress.notice
        _run_engine(plan, store, placement, seats, progress, views, interrupts)
    state: State = "complete" if all(row.settled for row in progress.rows) else "incomplete"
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
            "budget": plan.spending.as_json(),
            "trials_path": str(store.view),
            "mlflow_uri": tracker.shown_uri,
            "mlflow_up_to_date": bool(tracker.uri) and not behind,
        },
        saved,
    )


@rare_collections(WORKING)
def _run_engine(
    plan: Plan,
    store: Store,
    placement: Placement,
    seats: Seats,
    progress: Progress,
    views: Views,
    interrupts: Interrupts,
) -> None:
    from actors.embedded import embedded_ray

    def on_tick() -> None:
        progress.refresh()
        views.refresh()

    views.refresh()
    with progress.shown(), embedded_ray() as ray_is_alive:
        from orchestrator.engine import Engine

        if not interrupts.count:
            engine = Engine(plan.grid, store, placement, plan.spending, seats, plan.rounds(placement), progress)
            engine.run(interrupts, ray_is_alive, on_tick)
