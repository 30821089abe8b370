"""What runs inside workers: one attempt at one step."""

import asyncio
import copy
import dataclasses
import functools
import importlib
import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from actors import clock
from actors.licences import Refused
from actors.programs.run import end_descendants_with_this_process, lease
from actors.resource import Resource
from actors.workers.build_id import build_id
from actors.workers.worker import TimeLimit, driver
from orchestrator.api import AGENT, Agent, BadInput, Brief, File, Inputs, Outcome, Output, StepFunction, Usage
from orchestrator.models.faults import CallFailure
from orchestrator.models.metered_calls import CallMeter, line
from orchestrator.plugins import loading
from orchestrator.store.records import Attempt, decode_output
from orchestrator.text.redaction import Redactor
from orchestrator.worker import file_transfer, packing, stdout
from orchestrator.worker.packing import FREE, UNKNOWN, evidence_of, pack

_TRANSCRIPT_AT_EACH_END = 16 * 2**20
_WORTH_RETRYING = ("throttled", "transient", "broken")
_BLOCKED = "it blocked the event loop past its time limit. Await what is slow, or write a plain `def`."


class Unfit(Exception):
    """This node cannot do the pool's work, though another may."""


@dataclass(frozen=True)
class Setup:
    """Prepares a worker, and gives it its resource."""

    luggage: file_transfer.FileBundle
    modules: Sequence[tuple[str, bytes]]
    secret_names: Sequence[str]
    resource: bytes
    """Pickled apart, because its class may come from one of the plug-ins. Likewise `requirements`."""
    versions: Mapping[str, str]
    imports: Sequence[str]
    """Imported now, so that a slow import counts against no step's time limit."""
    runs_plugins: bool
    requirements: bytes = b""
    """On a cluster, what the node has to meet."""
    build: str = ""
    """On a cluster, the driver's. A worker can start on a new node before the driver has looked at that node."""

    def __call__(self) -> Resource | None:
        packing.redactor = Redactor(self.secret_names)
        stdout.divert()
        if self.runs_plugins:
            end_descendants_with_this_process()
        try:
            resource = self._prepare()
        except Exception as error:
            raise (Unfit(error) if self.requirements else error) from None
        return resource

    def _prepare(self) -> Resource | None:
        if self.build and self.build != build_id():
            raise RuntimeError(f"it has build {build_id()} of Benchgrid, and the driver has {self.build}")
        loading.require_same_code(self.modules)
        self.luggage.unpack()
        for module in self.imports:
            importlib.import_module(module)
        for requirement in file_transfer.loads(self.requirements) if self.requirements else ():
            if problems := requirement.problems():
                raise BadInput(problems[0])
        resource: Resource | None = file_transfer.loads(self.resource)
        if resource and (found := dict(resource.versions())) != self.versions:
            raise RuntimeError(f"this worker has {found}, but the driver has {self.versions}")
        return resource


def _overdue(step: str, seconds: float, built_in: bool) -> Outcome:
    """A built-in agent stops its own work in time, so if it overruns, the fault is ours."""
    return (Outcome.failed if step == AGENT and not built_in else Outcome.error)(f"out of time after {seconds:g} s")


def out_of_time(step: str, seconds: float, *, built_in: bool) -> Attempt:
    return pack(step, _overdue(step, seconds, built_in), seconds, usage=UNKNOWN)


def _unless_suspended(step: str, attempt: Attempt, suspended_before: float) -> Attempt:
    """Voids a result that a suspension of the worker may have caused, by a timer or a connection of the step's own.

    An agent's reply and a paid verdict stand, unless they are failures or ran out of time.
    """
    gap, result = clock.suspended() - suspended_before, attempt.result
    if gap < clock.SHORTEST_SUSPENSION or result.status in ("error", "pending") or result.score == 1:
        return attempt
    is_free_check = step != AGENT and result.cost_usd == 0
    if is_free_check or result.status == "failed" or '"timed_out"' in result.metrics:
        return packing.voided(attempt, f"its machine or process was suspended for {gap:.0f} s while it ran")
    return attempt


def _crashed(error: BaseException) -> Outcome:
    if isinstance(error, Refused) and lease.get():
        raise error
    cause = f" ({error.__cause__})" if error.__cause__ and str(error.__cause__) else ""
    trace = "".join(traceback.format_exception(error))
    return Outcome.error(loading.describe(error) + cause, output=Output(transcript=trace))


class _LoadedAgent:
    """An agent for the worker's life, so that what it loads stays loaded. No trial sees another's changed settings."""

    def __init__(self, pickled: bytes) -> None:
        self._latest: Agent = file_transfer.loads(pickled)
        own_fields = type(self._latest).model_fields.keys() - Agent.model_fields.keys()
        values = {name: getattr(self._latest, name) for name in own_fields}
        self._mutable = {name: value for name, value in values.items() if copy.deepcopy(value) is not value}

    def for_one_trial(self) -> Agent:
        if self._mutable:
            private = self._latest.__pydantic_private__
            self._latest = self._latest.model_copy()
            vars(self._latest).update(copy.deepcopy(self._mutable))
            object.__setattr__(self._latest, "__pydantic_private__", private)
        return self._latest


_loaded = functools.cache(_LoadedAgent)


def _brief(fields: Mapping[str, Any]) -> Brief:
    """The jobs of a batch are unpickled together and share equal objects, so each step gets copies of its inputs."""
    return Brief(**{**fields, "files": dict(fields["files"]), "tools": dict(fields["tools"])})


@dataclass(frozen=True)
class Deliver:
    """Packs a reply that already exists."""

    reply: Output | Outcome

    async def __call__(self, resource: None) -> Attempt:
        return pack(AGENT, self.reply, 0.0)


@dataclass(frozen=True)
class Known:
    """Takes the place in a batch of a job that could not be sent."""

    attempt: Attempt
    awaited: bool

    def __call__(self, resource: Resource | None) -> Any:
        return asyncio.sleep(0, self.attempt) if self.awaited else self.attempt


def _with(value: Any, written: stdout.Printed, usage: Usage | None = None, *, built_in: bool = False) -> Any:
    """What a step returned, with what it printed as its transcript and its calls as its usage, if it gave none."""
    output, text = evidence_of(value), written.text()
    if not (text or usage or output.transcript) or not isinstance(output.transcript, str):
        return value
    own = output.transcript if built_in else stdout.shortened(output.transcript, _TRANSCRIPT_AT_EACH_END)
    output = dataclasses.replace(output, transcript=text + own, usage=output.usage or usage)
    if isinstance(value, Outcome):
        return dataclasses.replace(value, output=output)
    return output if isinstance(value, Output | str) else value


async def _awaited(
    step: str, work: Callable[[], Any], limit: float, deadline: float, attempts: int, last: bool = False
) -> Attempt:
    """An attempt that waits, and may call models. It is cancelled when it has worked until `deadline`."""
    link, built_in, suspended = driver.get(), deadline > limit, clock.suspended()
    # When a built-in agent blocks, as in its first imports, that is our doing and none of its time.
    meter, fault = CallMeter(link, attempts, counts_blocking=not built_in), ""
    line.set(meter)

    def packed(value: Any) -> Attempt:
        if link.blocked_past_limit:
            value = Outcome.error(_BLOCKED, retry=False, output=evidence_of(value))
        value = _with(value, written, meter.usage, built_in=built_in)
        attempt = pack(step, value, meter.worked, last=last, usage=UNKNOWN if step == AGENT else FREE)
        return _unless_suspended(step, attempt, suspended)

    link.blocked_past_limit = False
    with stdout.captured() as written:
        if not built_in:
            link.time_limit = TimeLimit(lambda: deadline - meter.worked, lambda: packed(_overdue(step, limit, False)))
        try:
            async with meter.limited(deadline) as timeout:
                # In a task of its own, a step that cancels itself cancels nothing else.
                value = await asyncio.create_task(work())
        except CallFailure as error:
            fault = error.kind
            value = Outcome.error(error.reason, retry=fault in _WORTH_RETRYING, output=error.output)
        except BaseException as error:
            value = _overdue(step, limit, built_in) if timeout.expired() else _crashed(error)
        finally:
            link.time_limit = None
    attempt = packed(value)
    result = attempt.result._replace(retries=meter.retries)
    if fault == "withheld" and not meter.usage:
        result = result._replace(status="pending")
    return attempt._replace(result=result, waited=meter.waited, fault=fault)


class Solve(NamedTuple):
    """Like `Verify`, it is plain data until it reaches the worker, since the driver makes one for every step."""

    agent: bytes
    brief: dict[str, Any]

    def __call__(self, resource: None) -> Attempt:
        link, loaded, brief = driver.get(), _loaded(self.agent), _brief(self.brief)
        start, suspended = clock.now(), clock.suspended()

        def packed(value: Any) -> Attempt:
            if (seconds := clock.now() - start) >= brief.time_limit:
                reason = f"out of time after {brief.time_limit:g} s"
                value = Outcome.failed(reason, output=evidence_of(value))
            return _unless_suspended(AGENT, pack(AGENT, _with(value, written), seconds, usage=UNKNOWN), suspended)

        with stdout.captured() as written:
            link.time_limit = TimeLimit(lambda: start + brief.time_limit - clock.now(), lambda: packed(None))
            try:
                value: Any = loaded.for_one_trial().solve(brief)
                if inspect.iscoroutine(value):
                    value = asyncio.run(value)
            except BaseException as error:
                value = _crashed(error)
            finally:
                link.time_limit = None
        return packed(value)


@dataclass(frozen=True)
class SolveAsync:
    agent: bytes
    brief: dict[str, Any]
    deadline: float
    attempts: int

    async def __call__(self, resource: None) -> Attempt:
        loaded, brief = _loaded(self.agent), _brief(self.brief)

        async def solve() -> Any:
            return await loaded.for_one_trial().solve(brief)  # type: ignore[misc]

        return await _awaited(AGENT, solve, brief.time_limit, self.deadline, self.attempts)


class Verify(NamedTuple):
    function: StepFunction
    outputs: Mapping[str, tuple[bytes, Mapping[str, File]]]
    hidden: Mapping[str, Any]
    settings: Mapping[str, Any]
    last: bool
    fenced_files: Sequence[str]
    """The files to look for in the reply's code fences, if the agent had no workspace."""

    def inputs(self, resource: Resource | None = None, model: object = None) -> Inputs:
        outputs = {name: decode_output(*encoded) for name, encoded in self.outputs.items()}
        if self.fenced_files:
            from orchestrator.worker import fences

            found = fences.files_in(outputs[AGENT].text, self.fenced_files)
            files = {name: File.of(code.encode(errors="replace")) for name, code in found.items()}
            outputs[AGENT] = dataclasses.replace(outputs[AGENT], files=files)
        hidden, settings, model = copy.deepcopy((self.hidden, self.settings, model))
        return Inputs(outputs=outputs, hidden=hidden, settings=settings, resource=resource, model=model)

    def __call__(self, resource: Resource | None) -> Attempt:
        inputs, start, suspended = self.inputs(resource), clock.now(), clock.suspended()
        with stdout.captured() as written:
            try:
                value = self.function(inputs)
            except BaseException as error:
                value = _crashed(error)
        step, value = self.function.__name__, _with(_fairly(value, inputs), written)
        return _unless_suspended(step, pack(step, value, clock.now() - start, last=self.last), suspended)


@dataclass(frozen=True)
class VerifyAsync:
    job: Verify
    model: object
    limit: float
    attempts: int

    async def __call__(self, resource: None) -> Attempt:
        function, inputs = self.job.function, self.job.inputs(model=self.model)

        async def verify() -> Any:
            return _fairly(await function(inputs), inputs)  # type: ignore[misc]

        return await _awaited(function.__name__, verify, self.limit, self.limit, self.attempts, self.job.last)


def _fairly(value: Any, inputs: Inputs) -> Any:
    """A step that saw nothing of the agent's cannot blame the agent."""
    if not inputs.outputs and isinstance(value, Outcome) and value.status == "failed":
        return Outcome.error(value.reason, output=value.output)
    return value
