"""One attempt at a step, in the form in which it leaves a worker and is kept."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from orchestrator.api import File, Output


class Result(NamedTuple):
    """The small facts about an attempt, which the index holds in memory."""

    status: str
    """`done` for an output; otherwise the outcome's."""
    digest: str = ""
    files: str = ""
    """JSON, name to SHA-256; empty for none. Likewise `metrics`, name to number."""
    metrics: str = ""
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
    """Of its model calls."""


class Attempt(NamedTuple):
    result: Result
    output: bytes = b""
    """JSON with `text` and `data`."""
    transcript: bytes = b""
    blobs: Mapping[str, bytes] = {}
    retry: bool = False
    waited: float = 0
    """Seconds that it was held back for rate limits, the budget and the provider's faults."""
    fault: str = ""
    """The kind of the model call's fault that ended it."""


def encode_output(output: Output) -> bytes:
    return json.dumps({"text": output.text, "data": output.data}).encode()


def decode_output(encoded: bytes, files: Mapping[str, File]) -> Output:
    fields = json.loads(encoded) if encoded else {}
    return Output(fields.get("text", ""), data=fields.get("data"), files=files)
