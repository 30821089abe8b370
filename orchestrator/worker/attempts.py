"""Runs the user's function for one attempt at a step: keeps its time, catches its errors, and keeps what it prints."""

import asyncio
import contextlib
import dataclasses
import inspect
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from actors import clock
from actors.licences import Refused
from actors.programs.run import lease
from actors.workers.worker import DriverLink, TimeLimit, driver
from orchestrator.api import AGENT, Outcome, Output, Usage
from orchestrator.limits.batching import BATCH_PRICE
from orchestrator.models.batched_call import batched_call
from orchestrator.models.faults import CallFailure
from orchestrator.models.metered_calls import CallMeter, current_meter
from orchestrator.models.usage import total
from orchestrator.plugins import loading
from orchestrator.store.records import BATCH_DISCOUNT, CACHE_SAVED, OF_VERIFIER, TIMED_OUT, UNMETERED, Attempt, Result
from orchestrator.worker import live_messages, stdout
from orchestrator.worker.packing import FREE, UNKNOWN, evidence_of, pack, voided

WIND_DOWN_SECONDS = 60
"""A built-in agent stops its own work at its time limit, and then gets this long to collect its files and usage."""
_TRANSCRIPT_AT_EACH_END = 16 * 2**20
_WORTH_RETRYING = ("throttled", "transient", "broken")
_BLOCKED = "it blocked the event loop past its time limit. Await what is slow, or write a plain `def`."


class StepTerms(NamedTuple):
    """What a worker needs to know to run a step and judge its result: its name, its limits and its role."""

    name: str
    time_limit: float
    call_attempts: int
    """The experiment's `limits.attempts`, which also sets how often a model call is tried."""
    is_built_in_agent: bool = False
    is_last: bool = False
    sees_no_output: bool = False
    """Whether it is a verifier step that gets nothing of the agent's, and so cannot blame the agent."""


async def run_step(terms: StepTerms, function: Callable[[], Any]) -> Attempt:
    """Makes one attempt. `function` is the user's; it is awaited if the worker has an event loop."""
    link = driver.get()
    with stdout.Printed() as printed:
        try:
            if link.has_event_loop:
                return await _run_on_event_loop(terms, function, link, printed)
            return _run_blocking(terms, function, link, printed)
        finally:
            link.time_limit = None


def _run_blocking(terms: StepTerms, function: Callable[[], Any], link: DriverLink, printed: stdout.Printed) -> Attempt:
    """Makes an attempt by calling `function` directly, so that nothing can interrupt it.

    The worker reports an agent that overruns, and the driver ends a verifier that does.
    """
    (began, suspended_before), is_agent = clock.read(), terms.name == AGENT

    def as_attempt(value: Any) -> Attempt:
        ended, suspended_by_now = clock.read()
        suspended = suspended_by_now - suspended_before
        seconds = ended - began - suspended
        if is_agent and seconds >= terms.time_limit:
            value = dataclasses.replace(_out_of_time(terms), output=evidence_of(value))
        return _packed(terms, value, printed, seconds, suspended)

    if is_agent:
        ends_at = began - suspended_before + terms.time_limit
        link.time_limit = TimeLimit(lambda: ends_at - clock.now(), lambda: as_attempt(None))
    try:
        value = function()
        if is_agent and inspect.iscoroutine(value):
            value = asyncio.run(value)
    except BaseException as error:
        value = _crashed(error)
    link.time_limit = None
    return as_attempt(value)


async def _run_on_event_loop(
    terms: StepTerms, function: Callable[[], Any], link: DriverLink, printed: stdout.Printed
) -> Attempt:
    """Makes an attempt by awaiting `function`, which may call models, and is cancelled at its time limit.

    A built-in agent gets `WIND_DOWN_SECONDS` more.
    """
    suspended_before = clock.suspended()
    cancel_after = terms.time_limit + (WIND_DOWN_SECONDS if terms.is_built_in_agent else 0)
    # When a built-in agent blocks, as in its first imports, that is our doing and none of its time.
    meter = CallMeter(link, terms.call_attempts, counts_blocking=not terms.is_built_in_agent)
    current_meter.set(meter)
    failure_kind = ""

    def as_attempt(value: Any) -> Attempt:
        if link.blocked_past_limit:
            value = Outcome.error(_BLOCKED, retry=False, output=evidence_of(value))
        return _packed(terms, value, printed, meter.worked, clock.suspended() - suspended_before, meter)

    async def work() -> Any:
        return await function()

    link.blocked_past_limit = False
    if not terms.is_built_in_agent:
        link.time_limit = TimeLimit(lambda: cancel_after - meter.worked, lambda: as_attempt(_out_of_time(terms)))
    try:
        async with meter.limited(cancel_after) as timeout:
            with live_messages.relayed(meter, link.tell):
                # In a task of its own, a step that cancels itself cancels nothing else.
                value = await asyncio.create_task(work())
    except CallFailure as failure:
        failure_kind = failure.kind
        retry = failure.kind in _WORTH_RETRYING and not failure.is_final
        value = Outcome.error(failure.reason, retry=retry, output=failure.output)
    except BaseException as error:
        value = _out_of_time(terms) if timeout.expired() else _crashed(error)
    link.time_limit = None
    if (batched := batched_call.get()) and batched.unsent:
        return Attempt(Result("pending"), unsent=batched.unsent)
    attempt = as_attempt(value)
    result = attempt.result._replace(retries=meter.retries)
    if failure_kind == "withheld" and not meter.usage:
        result = result._replace(status="pending")
    return attempt._replace(result=result, waited=meter.waited, call_failure=failure_kind)


def _out_of_time(terms: StepTerms) -> Outcome:
    """The outcome of a step that overran: a failure for a plug-in agent, and an error for any other step."""
    reason = f"out of time after {terms.time_limit:g} s"
    return Outcome.failed(reason) if terms.name == AGENT and not terms.is_built_in_agent else Outcome.error(reason)


def overran(terms: StepTerms) -> Attempt:
    """What the driver records for a step whose worker it had to end, and which could say nothing itself."""
    return pack(terms.name, _out_of_time(terms), terms.time_limit, usage=UNKNOWN)


def _crashed(error: BaseException) -> Outcome:
    """The error outcome for an exception. Under a lease, `Refused` is raised again, for `WithSeats` to retry."""
    if isinstance(error, Refused) and lease.get():
        raise error
    cause = f" ({error.__cause__})" if error.__cause__ and str(error.__cause__) else ""
    trace = "".join(traceback.format_exception(error))
    return Outcome.error(loading.describe(error) + cause, output=Output(transcript=trace))


def _packed(
    terms: StepTerms,
    value: Any,
    printed: stdout.Printed,
    seconds: float,
    suspended_seconds: float,
    meter: CallMeter | None = None,
) -> Attempt:
    if terms.sees_no_output and isinstance(value, Outcome) and value.status == "failed":
        value = Outcome.error(value.reason, output=value.output)
    if (text := printed.text()) or meter or not isinstance(value, str):
        value = _with_transcript_and_usage(value, text, meter, terms)
    attempt = pack(terms.name, value, seconds, last=terms.is_last, usage=UNKNOWN if terms.name == AGENT else FREE)
    return _unless_suspended(terms.name, attempt, suspended_seconds)


def _savings(meter: CallMeter, usage: Usage | None) -> dict[str, float]:
    """The metrics that say what the cache and a batch saved. `usage` is the whole step's."""
    found = {CACHE_SAVED: saved} if (saved := round(meter.cache_saved_usd, 12)) else {}
    if meter.batch_saved_usd is not None:
        paid = usage.cost_usd if isinstance(usage, Usage) and isinstance(usage.cost_usd, float) else None
        found[BATCH_DISCOUNT] = meter.batch_saved_usd / (meter.batch_saved_usd + paid) if paid else 1 - BATCH_PRICE
    return found


def _with_calls(output: Output, meter: CallMeter, metric_prefix: str) -> Output:
    """Adds a step's model calls to its output: their messages, and their usage on top of any that it reports itself."""
    own = output.conversation
    if isinstance(own, list | tuple):
        # A step that hands back the messages of its own `Conversation` has not said them twice.
        returned = set(map(id, own))
        own = [*(message for message in meter.conversation if id(message) not in returned), *own]
    usage = output.usage or meter.usage
    if meter.usage and isinstance(output.usage, Usage):
        with contextlib.suppress(TypeError):
            usage = total(meter.usage, output.usage)
    metrics = output.metrics
    if meter.unmetered and meter.usage and meter.usage.input_tokens and isinstance(metrics, Mapping):
        metrics = {**metrics, UNMETERED: meter.unmetered}
    if (savings := _savings(meter, usage)) and isinstance(metrics, Mapping):
        metrics = {**metrics, **{metric_prefix + name: value for name, value in savings.items()}}
    return dataclasses.replace(output, conversation=own, usage=usage, metrics=metrics)


def _with_transcript_and_usage(value: Any, printed: str, meter: CallMeter | None, terms: StepTerms) -> Any:
    """Adds to what a step returned the text that it printed, and its model calls."""
    output, made_calls = evidence_of(value), bool(meter and meter.conversation)
    if not (printed or made_calls or output.transcript) or not isinstance(output.transcript, str):
        return value
    own = output.transcript if terms.is_built_in_agent else stdout.shortened(output.transcript, _TRANSCRIPT_AT_EACH_END)
    output = dataclasses.replace(output, transcript=printed + own)
    if meter and made_calls:
        output = _with_calls(output, meter, "" if terms.name == AGENT else OF_VERIFIER)
    if isinstance(value, Outcome):
        return dataclasses.replace(value, output=output)
    return output if isinstance(value, Output | str) else value


def _unless_suspended(step: str, attempt: Attempt, suspended_seconds: float) -> Attempt:
    """The attempt, or an error in its place if a suspension of the worker may have caused its result.

    A suspension can trip a timer or a connection of the step's own. A full score always stands. An agent's reply and a
    paid verdict stand too, unless they are failures or ran out of time.
    """
    result = attempt.result
    if suspended_seconds < clock.SHORTEST_SUSPENSION or result.status in ("error", "pending") or result.score == 1:
        return attempt
    is_free_check = step != AGENT and result.cost_usd == 0
    if is_free_check or result.status == "failed" or result.has_metric(TIMED_OUT):
        return voided(attempt, f"its machine or process was suspended for {suspended_seconds:.0f} s while it ran")
    return attempt
