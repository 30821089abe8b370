"""What runs inside workers: one attempt at one step, packed for the store."""

import asyncio
import dataclasses
import functools
import importlib
import inspect
import json
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from actors.build import build
from actors.licences import Refused
from actors.process import lease
from actors.resource import Resource
from actors.worker import driver
from orchestrator import keys, luggage, plugins, printed
from orchestrator.api import AGENT, Agent, BadInput, Brief, File, Inputs, Outcome, Output, StepFunction, Usage
from orchestrator.models.faults import Fault
from orchestrator.models.line import Line, line
from orchestrator.redaction import Redactor
from orchestrator.store.records import Attempt, Result, decode_output, encode_output

LONGEST_REASON = 2000
FREE = Usage(cost_usd=0.0)
_UNKNOWN = Usage()
_EMPTY = Output()
_WORTH_RETRYING = ("throttled", "transient", "broken")
_redactor = Redactor()


class Unfit(Exception):
    """This node cannot do the pool's work, though another may."""


@dataclass(frozen=True)
class Setup:
    """Prepares a worker, and gives it its resource."""

    luggage: luggage.Luggage
    modules: Sequence[tuple[str, bytes]]
    secret_names: Sequence[str]
    resource: bytes
    """Pickled apart, because its class may come from one of the plug-ins. Likewise `requirements`."""
    versions: Mapping[str, str]
    imports: Sequence[str]
    """Imported now, so that a slow import counts against no step's time limit."""
    requirements: bytes = b""
    """On a cluster, what the node has to meet."""
    build: str = ""
    """On a cluster, the driver's. A worker can start on a new node before the driver has looked at that node."""

    def __call__(self) -> Resource | None:
        global _redactor
        _redactor = Redactor(self.secret_names)
        printed.divert()
        try:
            resource = self._prepare()
        except Exception as error:
            raise (Unfit(error) if self.requirements else error) from None
        return resource

    def _prepare(self) -> Resource | None:
        if self.build and self.build != build():
            raise RuntimeError(f"it has build {build()} of Benchgrid, and the driver has {self.build}")
        plugins.require_same_code(self.modules)
        self.luggage.unpack()
        for module in self.imports:
            importlib.import_module(module)
        for requirement in luggage.loads(self.requirements) if self.requirements else ():
            if problems := requirement.problems():
                raise BadInput(problems[0])
        resource: Resource | None = luggage.loads(self.resource)
        if resource and (found := dict(resource.versions())) != self.versions:
            raise RuntimeError(f"this worker has {found}, but the driver has {self.versions}")
        return resource


def _storable(text: str) -> str:
    """Arrow refuses the lone surrogates that JSON lets through."""
    return _redactor.text(str(text)).encode(errors="replace").decode()


def pack(step: str, value: object, seconds: float, *, last: bool = False, usage: Usage = FREE) -> Attempt:
    """What a step returned, as an attempt. `usage` applies if it reported none."""
    if isinstance(value, str) and step == AGENT:
        value = Output(value)
    if not isinstance(value, Outcome if last else Output | Outcome):
        expected = "an Outcome" if last else "an Output or an Outcome"
        return pack(step, Outcome.error(f"{step} returned {type(value).__name__}, not {expected}"), seconds)
    outcome = value if isinstance(value, Outcome) else None
    output = value if isinstance(value, Output) else value.output or _EMPTY
    usage = output.usage or (_UNKNOWN if outcome and outcome.status == "error" else usage)
    try:
        if outcome and outcome.status == "scored" and step == AGENT:
            raise ValueError("an agent cannot score itself")
        return _attempt(step, _redactor.output(output), outcome, usage, seconds)
    except Exception as error:
        reason = f"{step} returned something that cannot be stored: {plugins.describe(error)}"
        sound = isinstance(usage, Usage) and output != (paid := Output(usage=usage))
        return pack(step, Outcome.error(reason, retry=False, output=paid if sound else None), seconds)


def _attempt(step: str, output: Output, outcome: Outcome | None, usage: Usage, seconds: float) -> Attempt:
    metrics = {**output.metrics, **outcome.metrics} if outcome else output.metrics
    result = Result(
        outcome.status if outcome else "done",
        "" if outcome else keys.output_digest(output),
        json.dumps({name: file.digest for name, file in output.files.items()}) if output.files else "",
        json.dumps({_storable(name): float(number) for name, number in metrics.items()}) if metrics else "",
        outcome.score if outcome else None,
        _storable(outcome.stage or step) if outcome else step,
        _storable(outcome.reason)[:LONGEST_REASON] if outcome else "",
        int(usage.input_tokens),
        int(usage.cached_tokens),
        int(usage.cache_write_tokens),
        int(usage.output_tokens),
        None if usage.cost_usd is None else float(usage.cost_usd),
        seconds,
    )
    return Attempt(
        result,
        encode_output(output) if output.text or output.data is not None else b"",
        output.transcript.encode(errors="replace"),
        {file.digest: file.read_bytes() for file in output.files.values()},
        outcome.retry if outcome else False,
    )


def _overdue(step: str, seconds: float, built_in: bool) -> Outcome:
    """A built-in agent stops its own work in time, so if it overruns, the fault is ours."""
    return (Outcome.failed if step == AGENT and not built_in else Outcome.error)(f"out of time after {seconds:g} s")


def out_of_time(step: str, seconds: float, *, built_in: bool) -> Attempt:
    return pack(step, _overdue(step, seconds, built_in), seconds, usage=_UNKNOWN)


def _crashed(error: BaseException) -> Outcome:
    if isinstance(error, Refused) and lease.get():
        raise error
    cause = f" ({error.__cause__})" if error.__cause__ and str(error.__cause__) else ""
    trace = "".join(traceback.format_exception(error))
    return Outcome.error(plugins.describe(error) + cause, output=Output(transcript=trace))


@functools.cache
def _agent(pickled: bytes) -> Agent:
    """One instance for the worker's life, so that what it loads stays loaded."""
    return luggage.loads(pickled)  # type: ignore[no-any-return]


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


def _with(value: Any, written: Sequence[str], usage: Usage | None = None) -> Any:
    """What a step returned, with what it printed as its transcript and its calls as its usage, if it gave none."""
    value = Output(value) if isinstance(value, str) and written else value
    if not (written or usage) or not isinstance(value, Output | Outcome):
        return value
    output = value if isinstance(value, Output) else value.output or _EMPTY
    output = dataclasses.replace(output, transcript="".join(written) + output.transcript, usage=output.usage or usage)
    return output if isinstance(value, Output) else dataclasses.replace(value, output=output)


async def _awaited(
    step: str, work: Callable[[], Any], limit: float, deadline: float, attempts: int, last: bool = False
) -> Attempt:
    """An attempt that waits, and may call models. It is cancelled when it has worked until `deadline`."""
    meter, fault = Line(driver.get(), attempts), ""
    line.set(meter)
    with printed.captured() as written:
        try:
            async with meter.limited(deadline) as timeout:
                value = await work()
        except Fault as error:
            fault = error.kind
            value = Outcome.error(error.reason, retry=fault in _WORTH_RETRYING, output=error.output)
        except (Exception, SystemExit) as error:
            value = _overdue(step, limit, built_in=deadline > limit) if timeout.expired() else _crashed(error)
    usual = _UNKNOWN if step == AGENT else FREE
    attempt = pack(step, _with(value, written, meter.usage), meter.worked, last=last, usage=usual)
    result = attempt.result._replace(retries=meter.retries)
    if fault == "withheld" and not meter.usage:
        result = result._replace(status="pending")
    return attempt._replace(result=result, waited=meter.waited, fault=fault)


class Solve(NamedTuple):
    """Like `Verify`, it is plain data until it reaches the worker, since the driver makes one for every step."""

    agent: bytes
    brief: dict[str, Any]

    def __call__(self, resource: None) -> Attempt:
        start = time.perf_counter()
        with printed.captured() as written:
            try:
                value: Any = _agent(self.agent).solve(Brief(**self.brief))
                if inspect.iscoroutine(value):
                    value = asyncio.run(value)
            except (Exception, SystemExit) as error:
                value = _crashed(error)
        return pack(AGENT, _with(value, written), time.perf_counter() - start, usage=_UNKNOWN)


@dataclass(frozen=True)
class SolveAsync:
    agent: bytes
    brief: Brief
    deadline: float
    attempts: int

    async def __call__(self, resource: None) -> Attempt:
        def solve() -> Any:
            return _agent(self.agent).solve(self.brief)

        return await _awaited(AGENT, solve, self.brief.time_limit, self.deadline, self.attempts)


class Verify(NamedTuple):
    function: StepFunction
    outputs: Mapping[str, tuple[bytes, Mapping[str, File]]]
    hidden: Mapping[str, Any]
    settings: Mapping[str, Any]
    last: bool

    def inputs(self, resource: Resource | None = None, model: object = None) -> Inputs:
        outputs = {name: decode_output(*encoded) for name, encoded in self.outputs.items()}
        return Inputs(outputs=outputs, hidden=self.hidden, settings=self.settings, resource=resource, model=model)

    def __call__(self, resource: Resource | None) -> Attempt:
        inputs, start = self.inputs(resource), time.perf_counter()
        with printed.captured() as written:
            try:
                value = self.function(inputs)
            except (Exception, SystemExit) as error:
                value = _crashed(error)
        value = _with(_fairly(value, inputs), written)
        return pack(self.function.__name__, value, time.perf_counter() - start, last=self.last)


@dataclass(frozen=True)
class VerifyAsync:
    function: Any
    inputs: Inputs
    last: bool
    limit: float
    attempts: int

    async def __call__(self, resource: None) -> Attempt:
        async def verify() -> Any:
            return _fairly(await self.function(self.inputs), self.inputs)

        return await _awaited(self.function.__name__, verify, self.limit, self.limit, self.attempts, self.last)


def _fairly(value: Any, inputs: Inputs) -> Any:
    """A step that saw nothing of the agent's cannot blame the agent."""
    if not inputs.outputs and isinstance(value, Outcome) and value.status == "failed":
        return Outcome.error(value.reason, output=value.output)
    return value
