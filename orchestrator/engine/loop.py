"""Drives the scheduler with Ray, the clock and the store. It decides nothing itself."""

import operator
import pickle
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from actors import clock
from actors.workers import pool as workers
from actors.workers.worker import SLICE, Job, Overran, Report
from orchestrator import scheduler
from orchestrator.agents.builtin import BuiltIn
from orchestrator.api import Outcome, Output, Usage
from orchestrator.engine.deadline import Deadline
from orchestrator.engine.licence_queue import POLL_SECONDS, LicenceQueue
from orchestrator.engine.progress import Progress
from orchestrator.engine.signals import Interrupts
from orchestrator.engine.workers import Workers
from orchestrator.grid.rows import charges_of, make_row
from orchestrator.grid.trials import Grid, StepState, Trial, walk
from orchestrator.limits.call_queue import CallQueue
from orchestrator.limits.gates import Quota
from orchestrator.limits.permits import CallEnded, CallRequest
from orchestrator.placement.costs import Spending
from orchestrator.placement.lanes import Placement
from orchestrator.scheduler import QueuedStep, ReadyStep, StepEnded
from orchestrator.store.bucket import StorageError
from orchestrator.store.locks import STALE_SECONDS, Hold
from orchestrator.store.records import LOST, Attempt
from orchestrator.store.segments import NewRecord
from orchestrator.store.steps import Store
from orchestrator.worker import jobs, licensed_jobs
from orchestrator.worker.packing import pack

_TICK = 0.2
_LONG_WAIT = 60
_EXAMINATION_SECONDS = 15
_BRIEF_OUTAGE = STALE_SECONDS - 5
"""After a longer one, another run may have this one's lock, so nothing more is bought."""
_LONGEST_OUTAGE = 600
"""How long finished steps wait in memory for S3."""


@dataclass
class _Flight:
    worker: int
    work: Sequence[QueuedStep]
    limits: Sequence[float]
    sent: float
    deadline: float
    asked: bool = False
    """For licence seats."""
    examination: Future[bool] | None = None
    """Whether its worker, which has been silent past the deadline, is computing."""

    def heard(self, now: float) -> None:
        """An agent's worker keeps the step's clock, so this deadline only has to catch a worker that hangs."""
        self.deadline, self.examination = now + max(self.limits), None


class RunLoop:
    """One pass over the trials.

    Results are committed before the scheduler hears of them, so a crash can lose only the steps that are in flight.
    """

    def __init__(
        self,
        grid: Grid,
        store: Store,
        placement: Placement,
        spending: Spending,
        seats: LicenceQueue,
        rounds: Iterable[Sequence[int]],
        progress: Progress,
        deadline: Deadline | None,
        lock: Hold,
    ) -> None:
        self._lock = lock
        self._deadline = deadline
        self._grid = grid
        self._store = store
        self._placement = placement
        self._progress = progress
        self._spending = spending
        self._seats = seats
        budget, limits = spending.budget, grid.experiment.limits
        trials = budget.admitted(rounds, spending.most_usd)
        self._scheduler = scheduler.Scheduler(
            trials, self._needs, placement.lanes, placement.pools, limits.attempts, budget.release
        )
        quotas = {name.rstrip("/"): Quota(**dict(rates)) for name, rates in limits.endpoints.items()}
        self._switchboard = CallQueue(quotas, budget, placement.callers)
        self._paused: set[str] = set()
        self._answering: set[str] = set()
        self._pool = workers.Pool()
        self._open: dict[int, tuple[Trial, list[StepState]]] = {}
        self._flights: dict[int, _Flight] = {}
        self._fleet = Workers(grid, placement, self._pool, progress.notice)
        self._events: list[scheduler.Event] = []
        self._lost_usd: dict[str, float] = {}
        """By key, what the calls of a step that was lost with its worker are known to have cost."""
        self._unsaved: list[NewRecord] = []
        self._write_error: OSError | None = None
        self._lock_is_lost = False
        self._outage_since: float | None = None
        self._give_up_at: float | None = None

    def run(self, interrupts: Interrupts, ray_is_alive: Callable[[], bool], on_tick: Callable[[], None]) -> None:
        try:
            while True:
                self._commit()
                if not self._stalled:
                    self._schedule()
                self._admit_calls()
                self._assign_seats()
                on_tick()
                if self._over(interrupts) or not self._ray_works(ray_is_alive):
                    break
                self._listen()
            self._commit()
            self._pool.stop(sorted(self._fleet.up - {flight.worker for flight in self._flights.values()}))
        finally:
            self._pool.close()
        for batch in list(self._flights):
            self._abandon(batch, recorded_usd=0)
        for number in list(self._open):
            self._needs(number)
            self._close(number)
        if self._unsaved:
            self._progress.notice(f"{len(self._unsaved)} finished steps could not be saved, and will run again.")

    @property
    def _stalled(self) -> bool:
        """S3 is away, or the lock there has yet to be confirmed. Steps go on, and the scheduler hears later."""
        return self._lock.in_doubt or (self._outage_since is not None and self._write_error is None)

    def _schedule(self) -> None:
        now, events, self._events = clock.now(), self._events, []
        events += [*self._fleet.review(now), *(self._deadline.halts(time.monotonic()) if self._deadline else ())]
        if self._lock.lost and not self._lock_is_lost:
            self._lock_is_lost = True
            events.insert(0, scheduler.Drain())
            self._progress.notice(
                "This run was suspended or cut off for so long that another took its lock on the store. No new step "
                "starts, and those in flight are saved. Run the same command again when the other has ended."
            )
        for command in self._scheduler.step(now, events):
            self._obey(command)

    def _ray_works(self, ray_is_alive: Callable[[], bool]) -> bool:
        if not (alive := ray_is_alive()):
            self._progress.notice("One of Ray's own processes has died. Run the same command to continue.")
        return alive

    def _over(self, interrupts: Interrupts) -> bool:
        now, grace = clock.now(), self._grid.experiment.limits.grace_seconds
        if interrupts.count and self._give_up_at is None:
            self._give_up_at = now + grace
            self._events.append(scheduler.Drain())
            self._progress.notice(f"Stopping: steps in flight have {grace:g} s to finish. Ctrl-C again stops at once.")
        if self._scheduler.finished and not self._events:
            if not self._unsaved:
                return True
            if self._outage_since is None or now > self._outage_since + _LONGEST_OUTAGE:
                self._give_up_at = self._give_up_at or now + grace
        if self._deadline and time.monotonic() >= self._deadline.at:
            self._progress.notice("The deadline has come. Steps in flight are given up.")
            return True
        return interrupts.count > 1 or (self._give_up_at is not None and now >= self._give_up_at)

    def _needs(self, number: int) -> list[ReadyStep]:
        trial, earlier = self._open.get(number) or (self._grid.trial(number), [])
        stops = walk(trial, self._store.done, earlier)
        self._open[number] = trial, stops
        return [
            ReadyStep(
                stop.key, (stop.node or trial.cell.contestant).lane, (trial, stop), stop.key in self._store.errors
            )
            for stop in stops
            if stop.record is None
        ]

    def _close(self, number: int) -> None:
        trial, stops = self._open.pop(number)
        row = make_row(trial, stops, self._store)
        self._progress.closed(number, row, charges_of(row, trial, stops, self._store))

    def _commit(self) -> None:
        if not self._unsaved:
            return
        began = clock.now()
        try:
            self._store.commit(self._unsaved)
            self._unsaved, self._outage_since = [], None
        except OSError as error:
            self._cannot_write(error, began)

    def _cannot_write(self, error: OSError, began: float) -> None:
        if isinstance(error, StorageError):
            self._outage_since = self._outage_since or began
            if clock.now() - self._outage_since < _BRIEF_OUTAGE:
                return
        if self._write_error is None:
            self._events.insert(0, scheduler.Drain())
            self._progress.notice(
                f"Cannot write to {self._store.data}: {error.strerror}. No new step starts. Finished steps are "
                "held in memory, and saved if that becomes possible before the run ends."
            )
        self._write_error = error

    def _halted(self, batch: int) -> str | None:
        lane = self._flights[batch].work[0].need.lane
        stopping = self._give_up_at or self._write_error or self._lock_is_lost or lane in self._paused
        return "the run is stopping" if stopping else None

    def _admit_calls(self) -> None:
        now = clock.now()
        for batch, ticket, refusal in self._switchboard.decide(now, self._halted):
            self._flights[batch].heard(now)
            self._pool.answer(self._flights[batch].worker, ticket, refusal)
        try:
            if self._spending.limited and not self._unsaved:
                self._spending.save(self._switchboard.unrecorded_usd)
                self._outage_since = None
        except OSError as error:
            self._cannot_write(error, now)

    def _assign_seats(self) -> None:
        now = clock.now()
        self._seats.beat(now, self._progress.line)
        # A step that takes no seat, such as a check of the delivery, may stand between an agent and its verifier.
        before = self._placement.before_seats
        unasked = {flight.work[0].need.lane for flight in self._flights.values() if before and not flight.asked}
        soon = {name for lane in before if lane in unasked or self._scheduler.queued(lane) for name in before[lane]}
        for batch, ticket, answer in self._seats.decide(now, self._halted, soon):
            self._flights[batch].heard(now)
            self._pool.answer(self._flights[batch].worker, ticket, answer)
        for worker in self._seats.resting(now, {flight.worker for flight in self._flights.values()}):
            self._pool.chore(worker, operator.methodcaller("give_way"))

    def _hear(self, asked: workers.JobAsked) -> None:
        now, flight = clock.now(), self._flights.get(asked.batch)
        if flight is None:
            return
        flight.heard(now)
        (trial, stop), lane = flight.work[0].need.detail, flight.work[0].need.lane
        match asked.content:
            case Overran(attempt) if len(flight.work) == 1:
                self._land(asked.batch, Report([attempt]))
                self._pool.kill(flight.worker)
                self._lose(flight.worker, "its worker had to be ended, for a step that did not stop", explained=True)
            case CallRequest() as request:
                self._switchboard.request(asked.batch, flight.work[0].trials[0], asked.ticket, request, lane)
                self._progress.timeline.called(lane, request.tokens)
            case CallEnded(retry_after=wait) as ended:
                self._switchboard.end_call(now, asked.batch, ended)
                if wait > _LONG_WAIT:
                    self._progress.notice(f"The server of {lane} asks for a pause of {wait:.0f} s.")
            case licensed_jobs.SeatRequest() as want:
                flight.asked = True
                purpose = f"{stop.name} {trial.item.task.id} for {trial.cell.contestant.name}"
                node = self._fleet.node_of(flight.worker)
                self._seats.want(asked.batch, flight.worker, asked.ticket, want, purpose, node)
            case licensed_jobs.SeatsKept():
                self._seats.keep(now, asked.batch)
            case licensed_jobs.SeatRefused(reason, seconds, keeps_seat):
                flight.deadline += seconds
                self._seats.refused(asked.batch, reason, keeps_seat=keeps_seat)

    def _obey(self, command: scheduler.Command) -> None:
        match command:
            case scheduler.CloseTrial(trial):
                self._close(trial)
            case scheduler.RunBatch():
                self._send(command)
            case scheduler.StartWorker(worker, pool):
                self._fleet.start(clock.now(), worker, pool)
            case scheduler.StopWorker(worker):
                self._fleet.stop(worker)
                self._seats.cool(worker)
            case scheduler.RecordFailure(work, reason) | scheduler.RecordLoss(work, reason):
                known = Usage(cost_usd=self._lost_usd.pop(work.need.key, 0) or None)
                outcome = Outcome.error(reason, output=Output(metrics={LOST: 1}, usage=known))
                self._keep(work, pack(work.need.detail[1].name, outcome, 0), work.ready_at)
                self._commit()
            case scheduler.LanePaused(lane, reason):
                self._paused.add(lane)
                self._progress.notice(f"Paused {lane} until the next run: {reason}")

    def _send(self, run: scheduler.RunBatch) -> None:
        try:
            made = [self._placement.job(*work.need.detail) for work in run.work]
            self._pool.submit(run.worker, run.batch, [job for job, _ in made])
        except (OSError, pickle.PicklingError):
            made = [self._job_or_error(work) for work in run.work]
            self._pool.submit(run.worker, run.batch, [job for job, _ in made])
        now, limits = clock.now(), [limit for _, limit in made]
        self._flights[run.batch] = _Flight(run.worker, run.work, limits, now, now + SLICE + max(limits))

    def _job_or_error(self, work: QueuedStep) -> tuple[Job, float]:
        """An input that can no longer be read is an error of its own step, not of the batch or the run."""
        try:
            job, limit = self._placement.job(*work.need.detail)
            pickle.dumps(job)
            return job, limit
        except (OSError, pickle.PicklingError) as error:
            outcome = Outcome.error(f"cannot send its input: {error}", retry=isinstance(error, StorageError))
            attempt = pack(work.need.detail[1].name, outcome, 0)
            shared = self._placement.pools[self._placement.lanes[work.need.lane].pool].shared
            return jobs.Known(attempt, awaited=shared), 60

    def _listen(self) -> None:
        alarms = filter(None, (self._scheduler.wake_at, self._switchboard.wake_at))
        tick = POLL_SECONDS if self._seats.waiting else _TICK
        wait = 0 if self._events else min([tick, *(alarm - clock.now() for alarm in alarms)])
        for news in self._pool.events(_TICK if self._stalled else wait):
            match news:
                case workers.BatchReported(worker, batch, report):
                    self._land(batch, report)
                    if report.unhealthy:
                        self._pool.retire(worker)
                        self._lose(worker, "its resource is no longer healthy")
                case workers.JobAsked():
                    self._hear(news)
                case workers.WorkerPlaced(worker, node):
                    self._fleet.placed(clock.now(), worker, node)
                case workers.WorkerStarted(worker, pid):
                    self._fleet.started(worker, pid)
                    self._events.append(scheduler.WorkerUp(worker))
                case workers.WorkerDied(worker, reason):
                    self._lose(worker, reason)
        self._enforce_deadlines()

    def _land(self, batch: int, report: Report) -> None:
        flight = self._flights.pop(batch)
        self._seats.end_step(batch)
        ran = [
            self._keep(work, attempt, flight.sent) for work, attempt in zip(flight.work, report.results, strict=False)
        ]
        self._progress.timeline.ended(flight.work, flight.sent, report.results)
        for index, (work, attempt) in enumerate(zip(flight.work, report.results, strict=False)):
            if not index or attempt.result.cost_usd:
                self._switchboard.end_step(clock.now(), batch, work.trials[0], attempt.result.cost_usd or 0)
        if ran and not report.results[-1].fault and (ran[-1].ok or ran[-1].retry):
            self._fleet.note(clock.now(), flight.worker, None if ran[-1].ok else ran[-1].reason)
        if report.running:
            slow = slice(len(ran), len(ran) + 1)
            limits = flight.limits[slow]
            self._flights[batch] = _Flight(
                flight.worker, flight.work[slow], limits, flight.sent, clock.now() + limits[0]
            )
        self._events.append(scheduler.BatchProgress(batch, ran, report.unstarted))

    def _keep(self, work: QueuedStep, attempt: Attempt, sent: float) -> StepEnded:
        result, (trial, stop) = attempt.result, work.need.detail
        if result.status == "pending":
            return StepEnded(False, retry=False)
        self._unsaved.append(NewRecord(work.need.key, max(sent - work.ready_at, 0) + attempt.waited, attempt))
        self._progress.spent(result)
        if self._spending.limited and not stop.node:
            self._spending.note(trial, result.cost_usd or 0, len(attempt.output))
        if result.status != "error":
            self._answering.add(work.need.lane)
            if self._deadline:
                self._deadline.measure(work.need.lane, result.seconds)
        # An invalid request points at the settings only until one with the same settings has been answered.
        rejected = attempt.fault == "rejected" or (attempt.fault == "invalid" and work.need.lane not in self._answering)
        paid = bool(result.cost_usd or result.input_tokens or result.output_tokens)
        return StepEnded(result.status != "error", result.seconds, attempt.retry, paid, result.reason, rejected)

    def _abandon(self, batch: int, recorded_usd: float) -> None:
        self._seats.end_step(batch)
        self._switchboard.end_step(clock.now(), batch, self._flights.pop(batch).work[0].trials[0], recorded_usd)

    def _lose(self, worker: int, reason: str, *, explained: bool = False) -> None:
        self._seats.cool(worker)
        for batch, flight in list(self._flights.items()):
            if flight.worker == worker:
                if usd := self._switchboard.metered_usd(batch):
                    self._lost_usd[flight.work[0].need.key] = usd
                self._abandon(batch, recorded_usd=usd)
        self._events.append(self._fleet.lost(clock.now(), worker, reason)._replace(explained=explained))

    def _enforce_deadlines(self) -> None:
        now = clock.now()
        overdue = self._fleet.overdue(now)
        for worker, reason in self._seats.undelivered(now).items():
            self._fleet.note(now, worker, reason)
            overdue[worker] = reason
        for batch, flight in list(self._flights.items()):
            if flight.deadline < now and batch not in self._switchboard.waiting_steps() | self._seats.waiting:
                overdue |= self._settle_silence(now, batch, flight)
        for worker, reason in overdue.items():
            self._pool.kill(worker)
            self._lose(worker, reason)

    def _settle_silence(self, now: float, batch: int, flight: _Flight) -> dict[int, str]:
        """Gives the flight's worker with the reason to end it, unless its examination is still under way.

        Silence alone is no evidence against an agent. But one that is alone, in a worker that computes and yet cannot
        answer, is in a call that never lets go of the interpreter.
        """
        trial, stop = flight.work[0].need.detail
        is_ours = bool(stop.node) or isinstance(trial.cell.contestant.entry.value, BuiltIn)
        # With others aboard, this step may be a victim of the one that hangs.
        is_alone = sum(len(other.work) for other in self._flights.values() if other.worker == flight.worker) == 1
        if is_alone and not is_ours:
            flight.examination = flight.examination or self._fleet.examine(flight.worker)
            if not flight.examination.done() and now < flight.deadline + _EXAMINATION_SECONDS:
                return {}
        is_computing = bool(flight.examination and flight.examination.done() and flight.examination.result())
        if is_alone and (is_ours or is_computing):
            limit = self._placement.time_limit(trial, stop)
            self._land(batch, Report([jobs.out_of_time(stop.name, limit, built_in=is_ours)]))
        return {flight.worker: "the worker stopped answering"}
