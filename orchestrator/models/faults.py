"""The ways in which a model call fails, told apart by what should happen next."""

import email.utils
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from orchestrator.api import Output

Kind = Literal["throttled", "transient", "broken", "rejected", "invalid", "overlong", "refused", "withheld"]
"""The kinds of `CallFailure`.

throttled  wait, and try again; uses no attempt
transient  try again
broken     an answer broke off when part of it had been passed on, so only its reader can try again
rejected   the key, the credit or the model's name is bad, for every call
invalid    the server will not take this request
overlong   the prompt does not fit the model
refused    the provider's policy forbids the prompt
withheld   the driver refused the call a permit
"""

_LONGEST_WAIT = 3600
_OVERLONG = re.compile(
    r"context[ _](length|window|size)|prompt is too long|input is too long|maximum number of tokens|request_too_large",
    re.IGNORECASE,
)
_OUTPUT_TOO_LARGE = re.compile(r"max_(completion_)?tokens\W* (is too large|exceed)", re.IGNORECASE)
_PROMPT_SIZE = re.compile(r"(\d+) (?:in (?:the|your) (?:messages|prompt)|input tokens)")
_CONTEXT_SIZE = re.compile(r"context length (?:is|of) (\d+)")
_NO_ACCESS = re.compile(
    r"insufficient_quota|credit balance|api[ _]key.{0,12}(invalid|not valid)|invalid.{0,4}api[ _]key"
    r"|model_not_found|(invalid|unknown) model",
    re.IGNORECASE,
)
_POLICY = re.compile(r"content_filter|content_policy|invalid_prompt|content filtering policy", re.IGNORECASE)


@dataclass
class CallFailure(Exception):
    """A model call that failed."""

    kind: Kind
    reason: str
    retry_after: float = 0
    overloaded: bool = False
    """Whether the server said that it has too much to do, so that calls should slow down."""
    maybe_billed: bool = False
    """Whether the provider may have charged for the call."""
    status: int | None = None
    body: str = ""
    output: Output | None = None
    """What the step had made by the time of the failure."""

    def __str__(self) -> str:
        return self.reason


def _retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the server asks us to wait, from `retry-after-ms` or from `retry-after`, which may be a date."""
    written = headers.get("retry-after-ms") or headers.get("retry-after") or "0"
    try:
        if re.fullmatch(r"[\d.]+", written):
            return float(written) / (1000 if headers.get("retry-after-ms") else 1)
        return email.utils.parsedate_to_datetime(written).timestamp() - time.time()
    except ValueError:
        return 0


def max_tokens_is_too_large(body: str) -> bool:
    """Whether a provider's error says that the prompt would fit, but for the room that `max_tokens` asks for."""
    prompt, room = _PROMPT_SIZE.search(body), _CONTEXT_SIZE.search(body)
    return int(prompt[1]) < int(room[1]) if prompt and room else bool(_OUTPUT_TOO_LARGE.search(body))


def _kind(status: int, body: str) -> Kind:
    if status >= 500 or status in (408, 409):
        return "transient"
    if status in (401, 402, 403, 404) or _NO_ACCESS.search(body):
        return "rejected"
    if status == 429:
        return "throttled"
    if _OVERLONG.search(body) and not max_tokens_is_too_large(body):
        return "overlong"
    return "refused" if _POLICY.search(body) else "invalid"


def from_status(status: int, body: str, headers: Mapping[str, str]) -> CallFailure:
    """The failure that an HTTP error response stands for."""
    wait = min(max(_retry_after(headers), 0), _LONGEST_WAIT)
    reason = f"HTTP {status}: {' '.join(body.split())}"
    if status == 400 and max_tokens_is_too_large(body):
        reason = f"lower max_tokens. {reason}"
    return CallFailure(
        _kind(status, body), reason, wait, overloaded=status in (429, 503, 529), status=status, body=body
    )


def from_connection(error: BaseException) -> CallFailure:
    """The failure that a network error stands for. The call may have been billed if the server was reached."""
    import aiohttp

    unreached = aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
    while error.__cause__ and not isinstance(error, unreached):
        error = error.__cause__
    connected = not isinstance(error, unreached)
    what = "the connection broke" if connected else "cannot reach the server"
    return CallFailure("transient", f"{what}: {str(error) or type(error).__name__}", maybe_billed=connected)
