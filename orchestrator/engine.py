"""Drives the scheduler with Ray, the clock and the store. It decides nothing itself."""

import operator
import pickle
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from actors import pool as workers
from actors.worker import SLICE, Job, Report
from orchestrator import jobs, leases, scheduler
from orchestrator.admission.gates import Quota
from orchestrator.admission.permits import Ended, Request
from orchestrator.admission.switchboard import Switchboard
from orchestrator.agents.builtin import BuiltIn
from orchestrator.api import Outcome
from orchestrator.deadline import Deadline
from orchestrator.fleet import Fleet
from orchestrator.grid import Grid, Stop, Trial, walk
from orchestrator.interrupts import Interrupts
from orchestrator.placement import Placement
from orchestrator.progress import Progress
from orchestrator.scheduler import Need, Ran, Work
from orchestrator.seats import POLL_SECONDS, Seats
from orchestrator.spending import Spending
from orchestrator.store.bucket import StorageError
from orchestrator.store.locks import STALE_SECONDS
from orchestrator.store.records import Attempt
from orchestrator.store.segments import NewRecord
from orchestrator.store.steps import Store
from orchestrator.trials import make_row

_TICK = 0.2
_LONG_WAIT = 60
_BRIEF_OUTAGE = STALE_SECONDS - 5
"""After a longer one, another run may have this one's lock, so nothing more is bought."""
_LONGEST_OUTAGE = 600
"""How long finished steps wait in memory for S3."""


@dataclass
class _Flight:
    worker: int
    work: Sequence[Work]
    limits: Sequence[float]
    sent: float
    deadline: float
    asked: bool = False
    """For licence seats."""

    def heard(self, now: float) -> None:
        """A step that calls models keeps its own clock, so this deadline only has to catch a worker that hangs."""
        self.deadline = now + max(self.limits)


class Engine:
    """One pass over the trials.

    Results are committed before the scheduler hears of them, so a crash can lose only the steps that are in flight.
    """

    def __init__(
        self,
        grid: Grid,
        store: Store,
        placement: Placement,
        spending: Spending,
        seats: Seats,
        rounds: Iterable[Sequence[int]],
        progress: Progress,
        deadline: Deadline | None,
    ) -> None:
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
        self._switchboard = Switchboard(quotas, budget, placement.callers)
        self._paused: set[str] = set()
        self._answering: set[str] = set()
        self._pool = workers.Pool()
        self._open: dict[int, tuple[Trial, list[Stop]]] = {}
        self._flights: dict[int, _Flight] = {}
        self._fleet = Fleet(grid, placement, self._pool, progress.notice)
        self._events: list[scheduler.Event] = []
        self._unsaved: list[NewRecord] = []
        self._write_error: OSError | None = None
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
        for worker in {flight.worker for flight in self._flights.values()}:
            self._lose(worker, "the run ended")
        for number in list(self._open):
            self._needs(number)
            self._close(number)
        if self._unsaved:
            self._progress.notice(f"{len(self._unsaved)} finished steps could not be saved, and will run again.")

    @property
    def _stalled(self) -> bool:
        """S3 is away, perhaps only briefly. Steps in flight go on, and the scheduler hears of them later."""
        return self._outage_since is not None and self._write_error is None

    def _schedule(self) -> None:
        now, events, self._events = time.monotonic(), self._events, []
        events += [*self._fleet.review(now), *(self._deadline.halts(now) if self._deadline else ())]
        for command in self._scheduler.step(now, events):
            self._obey(command)

    def _ray_works(self, ray_is_alive: Callable[[], bool]) -> bool:
        if not (alive := ray_is_alive()):
            self._progress.notice("One of Ray's own processes has died. Run the same command to continue.")
        return alive

    def _over(self, interrupts: Interrupts) -> bool:
        now, grace = time.monotonic(), self._grid.experiment.limits.grace_seconds
        if interrupts.count and self._give_up_at is None:
            self._give_up_at = now + grace
            self._events.append(scheduler.Drain())
            self._progress.notice(f"Stopping: steps in flight have {grace:g} s to finish. Ctrl-C again stops at once.")
        if self._scheduler.finished and not self._events:
            if not self._unsaved:
                return True
            if self._outage_since is None or now > self._outage_since + _LONGEST_OUTAGE:
                self._give_up_at = self._give_up_at or now + grace
        if self._deadline and now >= self._deadline.at:
            self._progress.notice("The deadline has come. Steps in flight are given up.")
            return True
        return interrupts.count > 1 or (self._give_up_at is not None and now >= self._give_up_at)

    def _needs(self, number: int) -> list[Need]:
        trial, earlier = self._open.get(number) or (self._grid.trial(number), [])
        stops = walk(trial, self._store.done, earlier)
        self._open[number] = trial, stops
        return [
            Need(stop.key, (stop.node or trial.cell.contestant).lane, (trial, stop), stop.key in self._store.errors)
            for stop in stops
            if stop.record is None
        ]

    def _close(self, number: int) -> None:
        self._progress.closed(number, make_row(*self._open.pop(number), self._store))

    def _commit(self) -> None:
        if not self._unsaved:
            return
        began = time.monotonic()
        try:
            self._store.commit(self._unsaved)
            self._unsaved, self._outage_since = [], None
        except OSError as error:
            self._cannot_write(error, began)

    def _cannot_write(self, error: OSError, began: float) -> None:
        if isinstance(error, StorageError):
            self._outage_since = self._outage_since or began
            if time.monotonic() - self._outage_since < _BRIEF_OUTAGE:
                return
        if self._write_error is None:
            self._events.insert(0, scheduler.Drain())
            self._progress.notice(
                f"Cannot write to {self._store.data}: {error.strerror}. No new step starts. Finished steps are "
                "held in memory, and saved if that becomes possible before the run ends."
            )
        self._write_error = error

    def _halted(self, batch: int) -> str | None:
        stopping = self._give_up_at or self._write_error or self._flights[batch].work[0].need.lane in self._paused
        return "the run is stopping" if stopping else None

    def _admit_calls(self) -> None:
        now = time.monotonic()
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
        now = time.monotonic()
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

    def _hear(self, asked: workers.Asked) -> None:
        now, flight = time.monotonic(), self._flights.get(asked.batch)
        if flight is None:
            return
        flight.heard(now)
        (trial, stop), lane = flight.work[0].need.detail, flight.work[0].need.lane
        match asked.content:
            case Request() as request:
                self._switchboard.request(asked.batch, flight.work[0].trials[0], asked.ticket, request, lane)
                self._progress.timeline.called(lane, request.tokens)
            case Ended(retry_after=wait) as ended:
                self._switchboard.end_call(now, asked.batch, ended)
                if wait > _LONG_WAIT:
                    self._progress.notice(f"The server of {lane} asks for a pause of {wait:.0f} s.")
            case leases.Want() as want:
                flight.asked = True
                purpose = f"{stop.name} {trial.item.task.id} for {trial.cell.contestant.name}"
                node = self._fleet.node_of(flight.worker)
                self._seats.want(asked.batch, flight.worker, asked.ticket, want, purpose, node)
            case leases.Keep():
                self._seats.keep(now, asked.batch)
            case leases.Waiting(reason, seconds, keeps_seat):
                flight.deadline += seconds
                self._seats.refused(asked.batch, reason, keeps_seat=keeps_seat)

    def _obey(self, command: scheduler.Command) -> None:
        match command:
            case scheduler.Close(trial):
                self._close(trial)
            case scheduler.Run():
                self._send(command)
            case scheduler.StartWorker(worker, pool):
                self._fleet.start(time.monotonic(), worker, pool)
            case scheduler.StopWorker(worker):
                self._fleet.stop(worker)
                self._seats.cool(worker)
            case scheduler.Blame(work, reason):
                self._keep(work, jobs.pack(work.need.detail[1].name, Outcome.error(reason), 0), work.ready_at)
                self._commit()
            case scheduler.Paused(lane, reason):
                self._paused.add(lane)
                self._progress.notice(f"Paused {lane} until the next run: {reason}")

    def _send(self, run: scheduler.Run) -> None:
        try:
            made = [self._placement.job(*work.need.detail) for work in run.work]
            self._pool.submit(run.worker, run.batch, [job for job, _ in made])
        except (OSError, pickle.PicklingError):
            made = [self._job_or_error(work) for work in run.work]
            self._pool.submit(run.worker, run.batch, [job for job, _ in made])
        now, limits = time.monotonic(), [limit for _, limit in made]
        self._flights[run.batch] = _Flight(run.worker, run.work, limits, now, now + SLICE + max(limits))

    def _job_or_error(self, work: Work) -> tuple[Job, float]:
        """An input that can no longer be read is an error of its own step, not of the batch or the run."""
        try:
            job, limit = self._placement.job(*work.need.detail)
            pickle.dumps(job)
            return job, limit
        except (OSError, pickle.PicklingError) as error:
            outcome = Outcome.error(f"cannot send its input: {error}", retry=isinstance(error, StorageError))
            attempt = jobs.pack(work.need.detail[1].name, outcome, 0)
            shared = self._placement.pools[self._placement.lanes[work.need.lane].pool].shared
            return jobs.Known(attempt, awaited=shared), 60

    def _listen(self) -> None:
        alarms = filter(None, (self._scheduler.wake_at, self._switchboard.wake_at))
        tick = POLL_SECONDS if self._seats.waiting else _TICK
        wait = 0 if self._events else min([tick, *(alarm - time.monotonic() for alarm in alarms)])
        for news in self._pool.events(_TICK if self._stalled else wait):
            match news:
                case workers.Answered(worker, batch, report):
                    self._land(batch, report)
                    if report.unhealthy:
                        self._pool.stop([worker])
                        self._lose(worker, "its resource is no longer healthy")
                case workers.Asked():
                    self._hear(news)
                case workers.Placed(worker, node):
                    self._fleet.placed(time.monotonic(), worker, node)
                case workers.Started(worker):
                    self._fleet.started(worker)
                    self._events.append(scheduler.WorkerUp(worker))
                case workers.Died(worker, reason):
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
                self._switchboard.end_step(time.monotonic(), batch, work.trials[0], attempt.result.cost_usd or 0)
        if ran and not report.results[-1].fault and (ran[-1].ok or ran[-1].retry):
            self._fleet.note(time.monotonic(), flight.worker, None if ran[-1].ok else ran[-1].reason)
        if report.running:
            slow = slice(len(ran), len(ran) + 1)
            limits = flight.limits[slow]
            self._flights[batch] = _Flight(
                flight.worker, flight.work[slow], limits, flight.sent, time.monotonic() + limits[0]
            )
        self._events.append(scheduler.Reported(batch, ran, report.unstarted))

    def _keep(self, work: Work, attempt: Attempt, sent: float) -> Ran:
        result, (trial, stop) = attempt.result, work.need.detail
        if result.status == "pending":
            return Ran(False, retry=False)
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
        return Ran(result.status != "error", result.seconds, attempt.retry, paid, result.reason, rejected)

    def _lose(self, worker: int, reason: str) -> None:
        self._seats.cool(worker)
        for batch in [batch for batch, flight in self._flights.items() if flight.worker == worker]:
            self._seats.end_step(batch)
            self._switchboard.end_step(time.monotonic(), batch, self._flights.pop(batch).work[0].trials[0], 0)
        self._events.append(self._fleet.lost(time.monotonic(), worker, reason))

    def _enforce_deadlines(self) -> None:
        now = time.monotonic()
        overdue = self._fleet.overdue(now)
        for worker, reason in self._seats.undelivered(now).items():
            self._fleet.note(now, worker, reason)
            overdue[worker] = reason
        for batch, flight in list(self._flights.items()):
            if flight.deadline < now and batch not in self._switchboard.waiting_steps() | self._seats.waiting:
                overdue[flight.worker] = "the worker stopped answering"
                # With others aboard, this step may be a victim of the one that hangs.
                aboard = sum(len(other.work) for other in self._flights.values() if other.worker == flight.worker)
                if aboard == 1 and not self._fleet.cut_off(flight.worker):
                    trial, stop = flight.work[0].need.detail
                    limit, agent = self._placement.time_limit(trial, stop), trial.cell.contestant.entry.value
                    self._land(batch, Report([jobs.out_of_time(stop.name, limit, built_in=isinstance(agent, BuiltIn))]))
        for worker, reason in overdue.items():
            self._pool.kill(worker)
            self._lose(worker, reason)
