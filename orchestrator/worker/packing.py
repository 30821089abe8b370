"""Checks what a step returned, and turns it into an attempt for the store."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import PurePosixPath

from orchestrator import keys
from orchestrator.api import AGENT, File, Outcome, Output, Usage
from orchestrator.plugins import loading
from orchestrator.store import transcripts
from orchestrator.store.blobs import to_store
from orchestrator.store.records import MOST_TOKENS, MOST_USD, TOKEN_COUNTS, Attempt, Result, encode_output, encode_text
from orchestrator.text.redaction import Redactor
from orchestrator.worker import conversations

LONGEST_REASON = 2000
LONGEST_NAME = 200
LARGEST_OUTPUT = 128 * 2**20
"""Bytes of an output's text and data, as JSON."""
LARGEST_FILES = 2**30
MOST_METRICS = 10_000
FREE = Usage(cost_usd=0.0)
UNKNOWN = Usage()
_EMPTY = Output()
redactor = Redactor()
"""A worker's set-up replaces this with a redactor that also knows the experiment's secrets."""


def evidence_of(value: object) -> Output:
    """The output that a step's return value is or carries, or an empty one if it has none."""
    output = value.output if isinstance(value, Outcome) else value
    if isinstance(output, Output):
        return output
    return Output(value) if isinstance(value, str) else _EMPTY


def _is_between(value: object, least: float, most: float) -> bool:
    try:
        return least <= float(value) <= most  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return False


def _shown(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else repr(value)[:60]


def _usage_problem(usage: Usage) -> str | None:
    if usage is FREE or usage is UNKNOWN:
        return None
    if not isinstance(usage, Usage):
        return f"usage is a {type(usage).__name__}, not a Usage"
    for name in TOKEN_COUNTS:
        if not _is_between(count := getattr(usage, name), 0, MOST_TOKENS):
            return f"{name} is {_shown(count)}, and must lie between 0 and {MOST_TOKENS:,}"
    if usage.cost_usd is not None and not _is_between(usage.cost_usd, 0, MOST_USD):
        return f"cost_usd is {_shown(usage.cost_usd)}, and must be None or lie between 0 and {MOST_USD:,}"
    return None


def _outcome_problem(step: str, outcome: Outcome) -> str | None:
    if outcome.status not in ("scored", "failed", "error"):
        return f"the status is {_shown(outcome.status)}, and must be scored, failed or error"
    if outcome.status == "scored" and step == AGENT:
        return "an agent cannot score itself"
    if outcome.status == "scored" and not _is_between(outcome.score, 0, 1):
        return f"the score is {outcome.score!r}, and must lie between 0 and 1"
    if outcome.status == "failed" and outcome.score not in (None, 0):
        return f"a failure has the score 0, not {outcome.score!r}"
    if not (outcome.output is None or isinstance(outcome.output, Output)):
        return f"the outcome's output is a {type(outcome.output).__name__}, not an Output"
    return None


def _check_output(output: Output) -> None:
    if not isinstance(output.text, str):
        raise TypeError(f"its text is a {type(output.text).__name__}, not text")
    if not isinstance(output.transcript, str):
        raise TypeError(f"its transcript is a {type(output.transcript).__name__}, not text")
    if not (output.files or output.deleted):
        return
    if isinstance(output.deleted, str):
        raise TypeError("`deleted` is a list of names")
    for name in (*output.files, *output.deleted):
        if not name or name.startswith("/") or ".." in PurePosixPath(name).parts or "\0" in name:
            raise ValueError(f'the file name {name[:LONGEST_NAME]!r} must be relative, and without ".."')
    for name, file in output.files.items():
        if not isinstance(file, File):
            raise TypeError(f"{name} is a {type(file).__name__}; make it with File.of")


def pack(step: str, value: object, seconds: float, *, last: bool = False, usage: Usage = FREE) -> Attempt:
    """Checks and redacts the `value` that the step of that name returned, and turns it into an attempt.

    With `last`, the value must be an `Outcome`. A bad value gives an attempt with the status `error`; nothing is
    raised. `usage` applies if the step reported none, except that an error's usage is then unknown.
    """
    if isinstance(value, str) and step == AGENT:
        if usage is UNKNOWN and (attempt := _plain_reply(value, seconds)):
            return attempt
        value = Output(value)
    outcome, output = value if isinstance(value, Outcome) else None, evidence_of(value)
    if not outcome and (last or not isinstance(value, Output)):
        expected = "an Outcome" if last else "an Output or an Outcome"
        reason = f"{step} returned {type(value).__name__}, not {expected}"
        return pack(step, Outcome.error(reason, output=Output(usage=output.usage)), seconds)
    if output.usage is not None:
        usage = output.usage
    elif outcome and outcome.status == "error":
        usage = UNKNOWN
    if problem := _usage_problem(usage):
        return _refused(step, problem, dataclasses.replace(output, usage=UNKNOWN), seconds)
    if outcome and (problem := _outcome_problem(step, outcome)):
        return _refused(step, problem, dataclasses.replace(output, usage=usage), seconds)
    try:
        _check_output(output)
        return _attempt(step, output, outcome, usage, seconds)
    except Exception as error:
        return _refused(step, loading.describe(error), Output(usage=usage), seconds)


def _plain_reply(text: str, seconds: float) -> Attempt | None:
    """What `pack` gives for `Output(text)` of unknown usage, but sooner. None if the reply needs a closer look."""
    encoded = encode_text(text)
    if len(encoded) > LARGEST_OUTPUT or redactor.finds_any_in_json(encoded):
        return None
    result = Result("done", keys.reply_digest(text), stage=AGENT, cost_usd=None, seconds=max(seconds, 0))
    return Attempt(result, encoded)


def _refused(step: str, problem: str, evidence: Output, seconds: float) -> Attempt:
    """The error that stands for a value which cannot be stored. It is not tried again in this run."""
    reason = f"{step} returned something that cannot be stored: {problem}"
    return pack(step, Outcome.error(reason, retry=False, output=evidence), seconds)


def _storable(text: str, longest: int) -> str:
    """Text without secrets, and without the lone surrogates that JSON lets through and Arrow refuses."""
    text = redactor.text(str(text))
    return (text if text.isascii() else text.encode(errors="replace").decode())[:longest]


def _without_secrets(output: Output) -> tuple[Output, bytes]:
    """The output as it may be stored, and what `encode_output` gives for that."""
    if not (output.files or output.transcript):
        encoded = encode_output(output)
        if not redactor.finds_any_in_json(encoded):
            return output, encoded
    output = redactor.output(output)
    return output, encode_output(output)


def _encoded_metrics(metrics: Mapping[str, float]) -> str:
    if len(metrics) > MOST_METRICS:
        raise ValueError(f"it has {len(metrics):,} metrics, and the limit is {MOST_METRICS:,}")
    return json.dumps({_storable(name, LONGEST_NAME): float(metrics[name]) for name in metrics})


def _attempt(step: str, output: Output, outcome: Outcome | None, usage: Usage, seconds: float) -> Attempt:
    output, encoded = _without_secrets(output)
    if len(encoded) > LARGEST_OUTPUT:
        raise ValueError(f"its text and data take {len(encoded) >> 20:,} MiB, and the limit is {LARGEST_OUTPUT >> 20}")
    metrics = {**output.metrics, **outcome.metrics} if outcome else output.metrics
    result = Result(
        outcome.status if outcome else "done",
        "" if outcome else keys.output_digest(output),
        "",
        _encoded_metrics(metrics) if metrics else "",
        float(outcome.score or 0) if outcome and outcome.status != "error" else None,
        _storable(outcome.stage, LONGEST_NAME) if outcome and outcome.stage else step,
        _storable(outcome.reason, LONGEST_REASON) if outcome else "",
        int(usage.input_tokens),
        int(usage.cached_tokens),
        int(usage.cache_write_tokens),
        int(usage.output_tokens),
        None if usage.cost_usd is None else float(usage.cost_usd),
        max(seconds, 0),
    )
    attempt = Attempt(result, encoded, retry=bool(outcome and outcome.retry))
    return _with_evidence(attempt, output) if output.files or output.transcript or output.conversation else attempt


def _with_evidence(attempt: Attempt, output: Output) -> Attempt:
    """The attempt with the output's files, transcript and conversation."""
    listed, blobs, has_packs = to_store(output.files)
    if (size := sum(map(len, blobs.values()))) > LARGEST_FILES:
        raise ValueError(f"its files take {size >> 20:,} MiB, and the limit is {LARGEST_FILES >> 20:,}")
    messages = conversations.storable(output.conversation, redactor) if output.conversation else ()
    blobs |= {picture.digest: picture.read_bytes() for message in messages for picture in message.pictures}
    transcript, result = transcripts.encode(output.transcript, messages), attempt.result._replace(files=listed)
    return attempt._replace(result=result, transcript=transcript, blobs=blobs, has_packs=has_packs)


def voided(attempt: Attempt, reason: str) -> Attempt:
    """The attempt turned into an error that is tried again, for when its result cannot be trusted.

    Its usage, output and transcript stay. Its score and metrics go.
    """
    result = attempt.result._replace(status="error", score=None, digest="", metrics="", reason=reason)
    return attempt._replace(result=result, retry=True, call_failure="")
