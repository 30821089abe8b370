"""The life of a sweep: check the input, ask before buying again, open a revision, run the loop, and save results."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from actors.workers.cluster import Cluster, ClusterError, joined
from actors.workers.embedded import embedded_ray
from actors.workers.slurm_cluster import on_this_job
from orchestrator.analysis.results import Results
from orchestrator.api import AGENT, BadInput
from orchestrator.engine.deadline import ends_at
from orchestrator.engine.licence_queue import LicenceQueue
from orchestrator.engine.live_status import LivePublisher
from orchestrator.engine.progress import Progress
from orchestrator.engine.run_parts import RunParts
from orchestrator.engine.signals import Interrupts, counted_interrupts
from orchestrator.experiment import Experiment, ExperimentSource, load
from orchestrator.forecast.utilisation import Timeline
from orchestrator.grid.revision_plans import describe_plan, describe_tasks
from orchestrator.grid.trials import Grid
from orchestrator.grid.upgrades import adopt_released_replies
from orchestrator.placement.lanes import Placement
from orchestrator.planning import Plan, PlannedWork
from orchestrator.store import collecting, files, task_texts
from orchestrator.store.locks import HeldLock
from orchestrator.store.revisions import Revision, Revisions
from orchestrator.store.steps import Store
from orchestrator.sweep.retrying import Retry
from orchestrator.sweep.snapshots import Snapshots, State
from orchestrator.sweep.submit import require_durable
from orchestrator.text import terminal
from orchestrator.tracking.tracker import Tracker

_MLFLOW_SECONDS_AFTER_INTERRUPT = 10


@dataclass(frozen=True, kw_only=True)
class SweepOptions:
    """How to run a sweep, whether it was asked for on the command line or from Python."""

    run_agents: bool
    """If false, no reply is bought, and only verification runs."""
    approve: Callable[[str], bool]
    """Is given a question before paid steps are bought again, and says whether the user agrees."""
    announce: Callable[[Plan], None]
    """Is given the plan before any work."""
    started: float
    """When the command began, on the monotonic clock."""
    address: str | None = None
    deadline_seconds: float | None = None
    quiet: bool = False
    retry: Retry | None = None


@dataclass(frozen=True)
class SweepResult:
    """The trial table and the summary with which one experiment's run ended."""

    table: pa.Table
    summary: dict[str, Any]
    saved: bool
    """Whether the last snapshot, with `trials.arrow` and the summary, was written without an error."""
    revision: Revision
    before: Results | None
    """For a sweep that only verifies, the results as it found them."""

    @property
    def was_interrupted(self) -> bool:
        return bool(self.summary["state"] == "interrupted")


@contextlib.contextmanager
def on_cluster(address: str | None) -> Iterator[Cluster | None]:
    """Joins the Ray cluster at that address for the length of the block. Without an address, gives None.

    The address `slurm` stands for a cluster that is started on the nodes of the current Slurm job.
    """
    if address is None:
        yield None
        return
    notice = functools.partial(terminal.say, stderr=True)
    try:
        with on_this_job(notice) if address == "slurm" else joined(address, notice) as cluster:
            yield cluster
    except ClusterError as error:
        raise BadInput(f"--address: {error}") from None


def make_plan(experiment: Experiment, cluster: Cluster | None = None) -> Plan:
    return _checked_plan(Grid(experiment, cluster), run_agents=True)


def _checked_plan(grid: Grid, *, run_agents: bool) -> Plan:
    experiment = grid.experiment
    store = Store(experiment.store, experiment.name)
    Placement(grid, run_agents=run_agents)  # Raises if an agent cannot attempt its tasks, or needs too many seats.
    return Plan(grid, store, Revisions.of(store.data, experiment.name).all())


def _require_no_problems(plan: Plan, options: SweepOptions) -> None:
    if problems := plan.problems(run_agents=options.run_agents):
        raise BadInput("\n".join(problems))


def run_sweeps(
    sources: Sequence[ExperimentSource],
    overrides: Sequence[str],
    options: SweepOptions,
    on_result: Callable[[SweepResult], None] = lambda result: None,
) -> list[SweepResult]:
    """Runs experiments one after another, until one is interrupted, and gives a result for each that ran.

    All are loaded and checked for problems before any work. Each asks about buying steps again only when its turn
    comes. `on_result` is called as each ends, and all share one deadline.
    """
    end = ends_at(options.deadline_seconds, options.started)
    experiments = [load(source, overrides) for source in sources]
    results: list[SweepResult] = []
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(on_cluster(options.address))
        # The first experiment's writer starts now, so that its imports overlap with planning.
        tracker = stack.enter_context(contextlib.closing(Tracker(experiments[0].mlflow)))
        grids = [Grid(experiment, cluster) for experiment in experiments]
        if len(grids) > 1 and _check_and_count_with_work(grids, options) > 1:
            stack.enter_context(embedded_ray())  # They share one Ray, since starting it takes seconds.
        for grid in grids:
            began = time.monotonic() if results else options.started
            with contextlib.closing(Tracker(grid.experiment.mlflow) if results else tracker) as own_tracker:
                results.append(_sweep(grid, options, own_tracker, end, began))
            on_result(results[-1])
            if results[-1].was_interrupted:
                break
    return results


def _check_and_count_with_work(grids: Sequence[Grid], options: SweepOptions) -> int:
    with_work = 0
    for grid in grids:
        plan = _checked_plan(grid, run_agents=options.run_agents)
        _require_no_problems(plan, options)
        if plan.has_work(run_agents=options.run_agents):
            with_work += 1
    return with_work


def _sweep(grid: Grid, options: SweepOptions, tracker: Tracker, end: float | None, began: float) -> SweepResult:
    """Runs the steps that one experiment's grid lacks, and saves its results.

    `end` is the deadline, if any, and `began` the start of this sweep, both on the monotonic clock.
    """
    experiment, run_agents = grid.experiment, options.run_agents
    require_durable(experiment)
    revisions = Revisions.of(experiment.store / "_data", experiment.name)
    with contextlib.ExitStack() as stack:
        # An existing experiment is locked before it is read. A new one is made only once the input has passed.
        with files.reported("write"):
            lock = stack.enter_context(revisions.locked()) if revisions.folder.exists() else None
        marker = collecting.collection_marker(experiment.store / "_data")
        store = stack.enter_context(contextlib.closing(Store(experiment.store, experiment.name)))
        earlier = revisions.all()
        with files.reported("read"):
            if options.retry:
                adopt_released_replies(grid, store)
                options.retry.withdraw(grid, store)
            plan = Plan(grid, store, earlier)
        placement = Placement(grid, run_agents=run_agents)
        description = describe_plan(grid, store.withdrawals)
        _require_no_problems(plan, options)
        options.announce(plan)
        same_revision = earlier[-1] if earlier and earlier[-1].plan["digest"] == description["digest"] else None
        newly_approved = _ask_before_buying_again(plan, same_revision, options)

        licences = None
        if plan.has_work(run_agents=run_agents):
            licences = stack.enter_context(contextlib.closing(LicenceQueue(experiment, grid.cluster)))
        before = None if run_agents else Results.last_ended(earlier)
        with files.reported("write"):
            store_id = store.create()
            lock = lock or stack.enter_context(revisions.locked())
            collecting.require_no_collection(store.data, marker)
            store.note_borrowed()
            revision = revisions.open(description, lambda: describe_tasks(grid, earlier))
            tasks = itertools.chain.from_iterable(environment.tasks.texts() for environment in grid.environments)
            task_texts.write(revision, tasks, earlier)
            grid.tool_versions.save()
            grid.task_cache.save()
            if newly_approved:
                revision.approve(agents=run_agents)
            store.save_amendments()
        tracker.open(revisions.folder, store_id)
        interrupts = stack.enter_context(counted_interrupts())
        progress = Progress(plan.rows, Timeline(placement, experiment.limits, began), quiet=options.quiet)
        snapshots = Snapshots(grid, store, revision, progress, tracker, lock)
        if licences:
            live = LivePublisher(revision, progress, licences)
            with live.publishing():
                _run_loop(plan, placement, licences, progress, snapshots, live, interrupts, end, lock)
        table, summary, saved = _conclude(plan, snapshots, progress, tracker, interrupts)
        return SweepResult(table, summary, saved, revision, before)


def _ask_before_buying_again(plan: Plan, same_revision: Revision | None, options: SweepOptions) -> bool:
    """Asks the user before paid steps are bought again, and raises `BadInput` if they do not agree.

    Gives True if they agreed just now. Gives False, unasked, if nothing is bought again or if they had already agreed
    in `same_revision`, the stored revision that has this plan.
    """
    again = plan.bought_again(run_agents=options.run_agents)
    buys_replies = any(work.step == AGENT for work in again)
    if not again or (same_revision and same_revision.approved(agents=buys_replies)):
        return False
    question = _question(again)
    if not options.approve(question):
        raise BadInput(f"{question}\nNothing was started. To buy them again, pass --regenerate.")
    return True


def _question(again: Sequence[PlannedWork]) -> str:
    lines = []
    for work in again:
        trials = terminal.count(work.paid_before, "trial")
        what = trials if work.step == AGENT else f"the verification, from {work.step} on, of {trials}"
        cost = "an unknown amount" if work.paid_before_usd is None else terminal.money(work.paid_before_usd)
        lines.append(f"  {work.agent} on {work.environment}: {what} that cost {cost}, because {work.why}")
    return "\n".join(["This run would buy trials again:", *lines])


def _run_loop(
    plan: Plan,
    placement: Placement,
    licences: LicenceQueue,
    progress: Progress,
    snapshots: Snapshots,
    live: LivePublisher,
    interrupts: Interrupts,
    end: float | None,
    lock: HeldLock,
) -> None:
    def on_tick() -> None:
        progress.refresh()
        snapshots.refresh()

    cluster, licences.notice = plan.grid.cluster, progress.notice
    snapshots.refresh()
    with progress.shown(), embedded_ray() as ray_is_alive:
        # This imports Ray, which has to wait until `embedded_ray` has set the environment.
        from orchestrator.engine.loop import RunLoop

        if cluster:
            cluster.stop_callers()
        if not interrupts.count:
            parts = RunParts(
                plan.grid, plan.store, lock, placement, plan.spending, licences, progress, live, plan.early_stop
            )
            loop = RunLoop(parts, plan.rounds(placement), end)
            loop.run(interrupts, cluster.alive if cluster else ray_is_alive, on_tick)


def _conclude(
    plan: Plan, snapshots: Snapshots, progress: Progress, tracker: Tracker, interrupts: Interrupts
) -> tuple[pa.Table, dict[str, Any], bool]:
    """Saves the last snapshot and waits for MLflow. Gives the table, the summary, and whether they could be saved."""
    state: State = "complete" if progress.rows.is_complete else "incomplete"
    table, summary, saved = snapshots.finish("interrupted" if interrupts.count else state)

    was_interrupted, give_up_at = interrupts.count > 0, time.monotonic() + _MLFLOW_SECONDS_AFTER_INTERRUPT

    def stop_waiting() -> bool:
        if was_interrupted:
            return interrupts.count > 1 or time.monotonic() > give_up_at
        return interrupts.count > 0

    why_behind = tracker.finish(
        cancelled=stop_waiting,
        trials=(plan.grid, plan.store),
        on_slow=lambda: progress.remark("Results are saved. Writing to MLflow; Ctrl-C leaves that to the next run."),
    )
    if why_behind:
        progress.notice(f"MLflow is not up to date ({why_behind}). The next run catches up.")
    about_this_run = {
        "reused_trials": sum(cell.reused for cell in plan.cells),
        "new_spend_usd": progress.spent_usd,
        "new_spend_is_known": not progress.unpriced,
        "warnings": plan.warnings,
        "budget": plan.spending.as_json(),
        "trials_path": str(plan.store.view),
        "mlflow_uri": tracker.shown_uri,
        "mlflow_up_to_date": bool(tracker.uri) and not why_behind,
    }
    return table, summary | about_this_run, saved
