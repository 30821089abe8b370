"""The ways in which a model call fails, told apart by what should happen next.

Only `overlong` and `refused` count against the agent, so each needs the provider's positive word for it.
"""

import contextlib
import email.utils
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.api import Output, Usage
from orchestrator.models import context_errors
from orchestrator.models.context_errors import RequestSize

Kind = Literal["throttled", "transient", "broken", "rejected", "invalid", "overlong", "refused", "withheld"]
"""The kinds of `CallFailure`.

throttled  wait, and try again; uses no attempt
transient  try again
broken     an answer broke off when part of it had been passed on, so only its reader can try again
rejected   the key, the credit or the model's name is bad, for every call
invalid    the server will not take this request, or its answer is not understood
overlong   the prompt does not fit the model
refused    the provider's policy forbids the prompt
withheld   the driver refused the call a permit
"""

_LONGEST_WAIT = 3600
_LONGEST_QUOTE = 1200
_HOW_TO_ACCEPT = ' To count this against the agent, set `endings: {"TEXT OF THE ERROR": refused}`, or `overlong`.'


def _words(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


_NO_ACCESS = _words(
    *("insufficient_quota", "credit balance", "specified (workspace )?API usage limits"),
    "billing_(hard_limit|not_active)",
    *("api[ _]key.{0,12}(invalid|not valid|expired)", "invalid.{0,4}api[ _]key", "incorrect api key"),
    *("model_not_found", r"(invalid|unknown) model\b(?! output)", "model identifier is invalid", "not a valid model"),
    "model_decommissioned",
)
_POLICY = _words(
    *(r'"code": ?"(content_filter|content_policy_violation|cyber_policy|bio_policy)"', "ResponsibleAIPolicyViolation"),
    *("(was|has been) flagged", "blocked by content filtering policy", "content management policy"),
    *("limited access to this content for safety", "data_inspection_failed", "Content Exists Risk"),
)
_FILTER_IS_DOWN = _words(
    "content_filter_error",
    r"(filter(ing)?|moderation)( system| service)? (is |was )?(currently |temporarily )?(down|(un|not )available)",
    "(filter(ing)?|moderation)( system| service)? (failed|timed out)",
)
# The model wrote something that the provider could not parse, and another try may do better.
_UNPARSED_OUTPUT = _words("tool_use_failed", "output_parse_failed", "json_validate_failed")
_CANNOT_STREAM = _words(
    "verified to stream",
    "stream_options",
    r"streaming (mode|is not supported)",
    r"support\W+stream",
    r'"param": ?"stream"',
)
_RATE_LIMIT = _words("rate[ _]?limit", "too[ _]many[ _]requests", "RESOURCE_EXHAUSTED", "throttl", "slow_down")
_OVERLOADED = _words("overloaded", "service_?unavailable")
_ASKED_WAIT = re.compile(r'(?:try again in |retry in |"retryDelay": ?")(\d+(?:\.\d+)?) ?(ms|s)', re.IGNORECASE)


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
    usage: Usage | None = None
    """What the call used, if the provider said."""
    is_in_reply: bool = False
    """Whether the server answered with the status 200, so that whoever else reads the answer may take it for good."""
    is_final: bool = False
    """Whether trying again has cost enough, so that the step is not to be repeated in this run."""
    status: int | None = None
    body: str = ""
    output: Output | None = None
    """What the step had made by the time of the failure."""

    def __str__(self) -> str:
        return self.reason


def _retry_after(headers: Mapping[str, str], body: str) -> float:
    """The seconds that the server asks us to wait: in `retry-after-ms`, in `retry-after` or in the error's text."""
    written = headers.get("retry-after-ms") or headers.get("retry-after")
    if not written:
        asked = _ASKED_WAIT.search(body)
        return float(asked[1]) / (1000 if asked[2] == "ms" else 1) if asked else 0
    try:
        if re.fullmatch(r"[\d.]+", written):
            return float(written) / (1000 if headers.get("retry-after-ms") else 1)
        return email.utils.parsedate_to_datetime(written).timestamp() - time.time()
    except ValueError:
        return 0


def _kind_and_advice(status: int, body: str, size: RequestSize, endings: Mapping[str, str]) -> tuple[Kind, str]:
    for text, ending in endings.items():
        if text in body and ending in ("overlong", "refused"):
            return ("overlong" if ending == "overlong" else "refused"), ""
    if status >= 500 or status in (408, 409, 424) or _FILTER_IS_DOWN.search(body) or _UNPARSED_OUTPUT.search(body):
        return "transient", ""
    if _NO_ACCESS.search(body):
        return "rejected", ""
    # OpenRouter's moderation answers 403, and names the part of the input that it objects to.
    if (status in (400, 422) and _POLICY.search(body)) or (status == 403 and _is_moderation(body)):
        return "refused", ""
    if status in (401, 402, 403, 404):
        return "rejected", ""
    if status == 429:
        return "throttled", ""
    if context_errors.is_about_length(body) and not _RATE_LIMIT.search(body):
        if context_errors.prompt_is_at_fault(body, size):
            return "overlong", ""
        return "invalid", "Nothing shows that the prompt alone is too long, so lower max_tokens. "
    if _CANNOT_STREAM.search(body):
        return "invalid", "The server objects to streaming; for `chat` or a judge, set `stream: false`. "
    return "invalid", ""


def _is_moderation(body: str) -> bool:
    return "flagged_input" in body or "requires moderation" in body or "input was flagged" in body


def from_status(
    status: int, body: str, headers: Mapping[str, str], size: RequestSize, endings: Mapping[str, str]
) -> CallFailure:
    """The failure that an HTTP error response stands for. `endings` is the model's setting of that name."""
    kind, advice = _kind_and_advice(status, body, size, endings)
    reason = f"{advice}HTTP {status}: {' '.join(body.split())[:_LONGEST_QUOTE]}"
    if kind == "invalid":
        reason += _HOW_TO_ACCEPT
    wait = min(max(_retry_after(headers, body), 0), _LONGEST_WAIT)
    return CallFailure(kind, reason, wait, overloaded=status in (429, 503, 529), status=status, body=body)


def from_error_in_reply(error: Any, size: RequestSize, endings: Mapping[str, str]) -> CallFailure:
    """The failure that an error stands for which came under the status 200, as errors in a stream must."""
    body, status = json.dumps({"error": error}), 400
    if _RATE_LIMIT.search(body):
        status = 429
    elif _OVERLOADED.search(body):
        status = 503
    with contextlib.suppress(TypeError, ValueError, KeyError, OverflowError):
        status = code if 400 <= (code := int(error["code"])) < 600 else status
    failure = from_status(status, body, {}, size, endings)
    failure.reason = failure.reason.replace(f"HTTP {status}", "the server's answer holds an error", 1)
    # The server took the request, so an error that names no cause is its own.
    if failure.kind == "invalid" and not (context_errors.is_about_length(body) or "invalid_request" in body):
        failure.kind = "transient"
    return failure


def from_connection(error: BaseException) -> CallFailure:
    """The failure that a network error stands for. The call may have been billed if the server was reached."""
    import aiohttp

    connected = not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    what = "the connection broke" if connected else "cannot reach the server"
    return CallFailure("transient", f"{what}: {str(error) or type(error).__name__}", maybe_billed=connected)
