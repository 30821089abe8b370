"""The record of one attempt at a step, in the form in which it leaves a worker and is stored."""

import dataclasses
import json
from collections.abc import Mapping
from json.encoder import encode_basestring_ascii as quoted
from typing import Any, NamedTuple

from orchestrator.api import File, Output

TOKEN_COUNTS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
MOST_TOKENS = 10**12
MOST_USD = 10**9
TIMED_OUT = "timed_out"
"""The metric of a reply that its time limit cut short, and that is graded as it stood."""
UNMETERED = "unmetered_calls"
"""The metric of an attempt whose tokens are those of only some of its calls, so that no price can give its cost."""
LOST = "lost_attempts"
"""The metric of an attempt that ended with its worker, and so could not say what it had used."""
BATCH_DISCOUNT = "batch_discount"
"""The metric of an attempt that used a provider's batch: the share of the usual price that it did not pay."""
CACHE_SAVED = "cache_saved_usd"
OF_VERIFIER = "verifier_"
"""Starts the names of those two metrics in a verifier's attempt, so that a trial's row can hold the agent's too."""
_from_json = json.JSONDecoder().raw_decode


def share_paid(metrics: str) -> float:
    """The share of its tokens' usual price that an attempt paid, from its `Result.metrics`."""
    if BATCH_DISCOUNT not in metrics:
        return 1
    found = json.loads(metrics)
    discount = found.get(BATCH_DISCOUNT) or found.get(OF_VERIFIER + BATCH_DISCOUNT) or 0
    return 1 - discount if 0 < discount < 1 else 1


class Result(NamedTuple):
    """The small facts about an attempt, which the index holds in memory."""

    status: str
    """`done` if the step gave an output; otherwise its outcome's status: `scored`, `failed` or `error`.

    A step that did not run is `pending`, and is never stored.
    """
    digest: str = ""
    """The digest of the output, which the keys of later steps hash."""
    files: str = ""
    """A JSON object that says where each file is stored (see `blobs`), or empty if there are no files."""
    metrics: str = ""
    """A JSON object from each metric's name to its value, or empty if there are no metrics."""
    score: float | None = None
    stage: str = ""
    reason: str = ""
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    seconds: float = 0.0
    retries: int = 0
    """How many times the step's model calls were tried again."""

    def has_metric(self, name: str) -> bool:
        return bool(self.metrics) and name in json.loads(self.metrics)

    def repaired(self) -> "Result":
        """This result without the impossible values that an earlier release let plug-ins store.

        An impossible cost becomes unknown, and impossible token counts become 0. A failure scores 0, and any other
        score that does not fit its status makes the result an error. A valid result is returned as the same object.
        """
        result, counts = self, (self.input_tokens, self.cached_tokens, self.cache_write_tokens, self.output_tokens)
        if not 0 <= (self.cost_usd or 0) <= MOST_USD:
            result = result._replace(cost_usd=None)
        if any(counts) and not 0 <= min(counts) <= max(counts) <= MOST_TOKENS:
            result = result._replace(input_tokens=0, cached_tokens=0, cache_write_tokens=0, output_tokens=0)
        if self.status == "failed":
            return result if self.score == 0 else result._replace(score=0.0)
        if self.score is None:
            is_valid = self.status in ("done", "error")
        else:
            is_valid = self.status == "scored" and 0 <= self.score <= 1
        if is_valid:
            return result
        return result._replace(status="error", score=None, reason=f"it was {self.status} with the score {self.score}")


class Attempt(NamedTuple):
    """All that one attempt at a step produced, as a worker sends it to the driver."""

    result: Result
    output: bytes = b""
    """JSON with `text` and `data`; and with `executable` and `deleted`, which list files' names, if there are any."""
    transcript: bytes = b""
    """See `transcripts`."""
    blobs: Mapping[str, bytes] = {}
    """The content of the output's files and of the conversation's pictures, by SHA-256."""
    retry: bool = False
    """Whether an attempt that ended in an error is worth repeating in this run."""
    waited: float = 0
    """The seconds for which the step waited for seats, rate limits and the budget, or lost to the provider's faults."""
    call_failure: str = ""
    """The kind of the `CallFailure` that ended the attempt, if one did."""
    has_packs: bool = False
    """Whether some of its `blobs` are packs."""
    unsent: Any = None
    """The `BatchCall` of a `pending` step that waits for a provider's batch."""


def encode_text(text: str) -> bytes:
    """What `encode_output` gives for an output that has nothing but text."""
    return f'{{"text": {quoted(text)}, "data": null}}'.encode() if text else b""


def encode_output(output: Output) -> bytes:
    """The bytes for `Attempt.output`. They are empty if the output holds nothing but its files' content."""
    fields = {"text": output.text, "data": output.data}
    if not (output.deleted or output.files):
        return encode_text(output.text) if output.data is None else json.dumps(fields).encode()
    if output.deleted:
        fields["deleted"] = sorted(output.deleted)
    if executable := [name for name, file in output.files.items() if file.executable]:
        fields["executable"] = executable
    if output.text or output.data is not None or output.deleted or executable:
        return json.dumps(fields).encode()
    return b""


def decode_output(encoded: bytes, files: Mapping[str, File]) -> Output:
    fields = _from_json(encoded.decode())[0] if encoded else {}
    if not files and "deleted" not in fields:
        return Output(fields.get("text", ""), data=fields.get("data"))
    executable = {name: dataclasses.replace(files[name], executable=True) for name in fields.get("executable", ())}
    deleted = tuple(fields.get("deleted", ()))
    return Output(fields.get("text", ""), data=fields.get("data"), files={**files, **executable}, deleted=deleted)
