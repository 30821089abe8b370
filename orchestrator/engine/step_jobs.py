"""Turns a ready step into the job that a worker runs, with the step's inputs read from the store."""

import functools
import pickle
from collections.abc import Callable, Mapping
from typing import NamedTuple

from actors.workers.messages import Job
from orchestrator.api import AGENT, File, Outcome
from orchestrator.containers.messages import CHECKS, CONTAINER, LIVE, live_key
from orchestrator.containers.trial import ContainerTask, SolveInContainer, seconds_around
from orchestrator.grid.column_walk import ColumnWalk, StepColumns
from orchestrator.grid.steps import ResolvedStep
from orchestrator.grid.trials import Grid, StepState, Trial
from orchestrator.limits.seat_order import SeatRequest
from orchestrator.models.batched_call import BatchedCall
from orchestrator.placement import licence_needs
from orchestrator.store.bucket import StorageError
from orchestrator.store.index import Numbers
from orchestrator.store.segments import Record
from orchestrator.store.steps import Store
from orchestrator.worker import chunks, jobs
from orchestrator.worker.attempts import WIND_DOWN_SECONDS, StepTerms
from orchestrator.worker.chunks import StepChunk
from orchestrator.worker.licensed_jobs import WithSeats
from orchestrator.worker.packing import pack

DEFAULT_TIME_LIMIT = 3600.0
_HUNG_SECONDS = 10
"""A worker that should have kept an agent's time limit counts as hung once it is silent for this much longer."""
_UNSENDABLE_SECONDS = 60


class TimedJob(NamedTuple):
    """A job, with the time after which its worker counts as hung."""

    job: Job
    silence_limit: float
    """The seconds for which the job's worker may say nothing before the driver ends it."""


def _silence_limit(terms: StepTerms, step: ResolvedStep | None) -> float:
    """`TimedJob.silence_limit` for a verifier's step, or with None for an agent's outside a container."""
    if step:
        return terms.time_limit + (WIND_DOWN_SECONDS if step.definition.model else 0)
    return terms.time_limit + _HUNG_SECONDS + (WIND_DOWN_SECONDS if terms.is_built_in_agent else 0)


class JobMaker:
    """Makes the job for each ready step of a grid."""

    def __init__(
        self,
        grid: Grid,
        store: Store,
        pickled_agents: Mapping[str, bytes],
        batched_call: Callable[[Trial, StepState], BatchedCall | None] = lambda trial, state: None,
    ) -> None:
        self._batched_call = batched_call
        self._store = store
        self._limits = grid.experiment.limits
        self._pickled_agents = pickled_agents
        self._step_terms: dict[int, StepTerms] = {}
        """By the identity of a `ResolvedStep`. A batch whose jobs share one object pickles it only once."""

    def terms(self, trial: Trial, state: StepState) -> StepTerms:
        if step := state.step:
            if id(step) not in self._step_terms:
                self._step_terms[id(step)] = StepTerms(
                    step.name,
                    step.definition.time_limit,
                    self._limits.attempts,
                    is_last=step.is_last,
                    sees_no_output=not step.after,
                )
            return self._step_terms[id(step)]
        agent = trial.agent
        limit = agent.definition.time_limit or trial.task.definition.time_limit or DEFAULT_TIME_LIMIT
        return StepTerms(AGENT, limit, self._limits.attempts, agent.profile.is_built_in)

    def job(self, trial: Trial, state: StepState) -> TimedJob:
        """The job that runs a ready step, with a request for any seats that it needs.

        Raises `OSError` if one of the step's inputs cannot be read.
        """
        step = state.step
        timed = self._verifier_job(trial, state, step) if step else self._agent_job(trial, state)
        if call := self._batched_call(trial, state):
            timed = timed._replace(job=jobs.ThroughBatch(timed.job, call))
        if seats := licence_needs.of_trial(trial, step, self._limits):
            worker_takes_seat = bool(step.definition.licences) if step else not trial.agent.profile.is_built_in
            request = SeatRequest(seats, verifying=bool(step))
            return timed._replace(job=WithSeats(state.name, timed.job, request, worker_takes_seat))
        return timed

    def chunk(self, walked: ColumnWalk, column: StepColumns, rows: Numbers, trial: Trial) -> tuple[StepChunk, float]:
        """The jobs for one step of those rows of a walk, and the silence limit of each. `trial` is any one of them.

        The tasks must be packed, and the step must take no seat and have plain inputs.
        """
        tasks, repeats, step = walked.tasks.take(rows), walked.repeats[rows].tolist(), column.step
        terms = self.terms(trial, StepState(column.name, "", None, step))
        if step:
            inputs = [walked.inputs(name, rows) for name in step.after]
            verify = functools.partial(
                chunks.verify, terms, step.function, step.settings, step.definition.reads, step.after
            )
            return StepChunk(verify, [tasks["private"].to_pylist(), *inputs]), _silence_limit(terms, step)
        if replies := walked.cell.replies:
            definitions = (
                task.definition for task in map(walked.cell.environment.tasks.__getitem__, walked.positions[rows])
            )
            return StepChunk(jobs.Deliver, [list(map(replies, definitions, repeats))]), DEFAULT_TIME_LIMIT
        solve = functools.partial(chunks.solve, terms, self._pickled_agents[trial.agent.name])
        columns = [tasks["id"].to_pylist(), tasks["prompt"].to_pylist(), repeats]
        return StepChunk(solve, columns), _silence_limit(terms, None)

    def job_or_error(self, trial: Trial, state: StepState) -> TimedJob:
        """Like `job`, but an input that cannot be read or pickled becomes an error of its own step, not of the run."""
        try:
            timed = self.job(trial, state)
            pickle.dumps(timed.job)
            return timed
        except (OSError, pickle.PicklingError) as error:
            outcome = Outcome.error(f"cannot send its input: {error}", retry=isinstance(error, StorageError))
            return TimedJob(jobs.Unsendable(pack(state.name, outcome, 0)), _UNSENDABLE_SECONDS)

    def _verifier_job(self, trial: Trial, state: StepState, step: ResolvedStep) -> TimedJob:
        task, definition, terms = trial.task.definition, step.definition, self.terms(trial, state)
        outputs = dict(zip(step.after, map(self._store.encoded, state.inputs), strict=True))
        hidden = {name: task.hidden[name] for name in definition.reads}
        if task.container and CHECKS in hidden and AGENT in step.after:
            hidden |= {CHECKS: task.checks, CONTAINER: task.container}
            outputs |= self._live_checks(state.inputs[step.after.index(AGENT)])
        fenced = task.answer_files if trial.answers_in_fences(step, state.inputs) else ()
        job = jobs.Verify(terms, step.function, outputs, hidden, step.settings, definition.model, fenced)
        return TimedJob(job, _silence_limit(terms, step))

    def _live_checks(self, reply: Record) -> dict[str, tuple[bytes, dict[str, File]]]:
        """What the checks found in the container that gave the reply, as one more output. A crash may have lost it."""
        record = self._store.done.get(live_key(reply.result.digest))
        if not record or not self._store.check_readable(record):
            return {}
        if record.experiment != self._store.experiment:
            self._store.borrowed.add(record.key)
        return {LIVE: self._store.encoded(record)}

    def _container_job(self, trial: Trial, state: StepState) -> TimedJob:
        task, agent = trial.task.definition, trial.agent
        worker = trial.cell.replies(task, trial.repeat) if trial.cell.replies else self._pickled_agents[agent.name]
        if isinstance(worker, Outcome):
            return TimedJob(jobs.Deliver(worker), DEFAULT_TIME_LIMIT)
        sent = ContainerTask.of(task, agent.definition.time_limit, DEFAULT_TIME_LIMIT)
        # Each stage keeps its own time, and may need a moment more to stop.
        limit = sent.time_limit + WIND_DOWN_SECONDS * len(sent.stages)
        terms = self.terms(trial, state)._replace(time_limit=limit)
        job = SolveInContainer(terms, state.key, sent, trial.repeat, worker)
        return TimedJob(job, limit + WIND_DOWN_SECONDS + seconds_around(sent.container, sent.checks))

    def _agent_job(self, trial: Trial, state: StepState) -> TimedJob:
        task, agent = trial.task.definition, trial.agent
        if task.container:
            return self._container_job(trial, state)
        if trial.cell.replies:
            return TimedJob(jobs.Deliver(trial.cell.replies(task, trial.repeat)), DEFAULT_TIME_LIMIT)
        terms, pickled = self.terms(trial, state), self._pickled_agents[agent.name]
        job = jobs.Solve(terms, pickled, task.id, task.prompt, task.files, task.tools, trial.repeat)
        return TimedJob(job, _silence_limit(terms, None))
