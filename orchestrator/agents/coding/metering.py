"""Reads what a coding agent asks of its provider, and what the answer used, as both pass through the gateway."""

import contextlib
import json
import re
from typing import Any, NamedTuple

from orchestrator.api import Usage
from orchestrator.models.endpoint import ASSUMED_OUTPUT
from orchestrator.models.usage import usage_of

_PATHS = {
    "anthropic": re.compile(r"v1/messages(?P<free>/count_tokens)?"),
    "openai": re.compile(r"responses(/compact)?(?P<free>/input_tokens)?"),
    "google": re.compile(
        r"v1\w*/models/(?P<model>[\w.-]+):(generateContent|streamGenerateContent|(?P<free>countTokens))"
    ),
}
_REFUSALS = {"refusal", "content_filter", "blockReason", "SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII"}
_CUT_OFF = {"max_tokens", "max_output_tokens", "MAX_TOKENS"}
_WEB_TOOLS = re.compile(r"web_(search|fetch).*|mcp.*|google_?[sS]earch.*|url_?[cC]ontext")
_LAST_EVENT = re.compile(rb'"(message_stop|response\.(completed|incomplete|failed)|finishReason)"')


class ModelRequest(NamedTuple):
    """What the gateway needs to know about a request."""

    model: str | None
    free: bool
    """Whether the request only counts tokens, which costs nothing."""
    max_tokens: int
    uses_the_web: bool
    """Whether the request gives the model a tool with which the provider would go on line for it."""


def read_request(provider: str, path: str, content: bytes) -> ModelRequest | None:
    """Reads a request to the provider. Gives None unless it is a well-formed model call or count of tokens.

    The gateway refuses the rest, so that the API key is used for nothing else, such as the account's files or batches.
    """
    if not (found := _PATHS[provider].fullmatch(path)):
        return None
    try:
        body = json.loads(content)
        limit = body.get("max_tokens") or body.get("max_output_tokens")
        limit = limit or body.get("generationConfig", {}).get("maxOutputTokens")
        kinds = [kind for tool in body.get("tools") or () for kind in (tool.get("type") or "", *tool)]
        web = any(map(_WEB_TOOLS.fullmatch, kinds)) or bool(body.get("mcp_servers"))
        model = found.groupdict().get("model") or body.get("model")
        return ModelRequest(model and str(model), bool(found["free"]), int(limit or ASSUMED_OUTPUT), web)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def credentials(provider: str, key: str) -> dict[str, str]:
    """The header in which that provider takes its API key."""
    name = {"anthropic": "x-api-key", "openai": "authorization", "google": "x-goog-api-key"}[provider]
    return {name: f"Bearer {key}" if provider == "openai" else key}


class ModelResponse(NamedTuple):
    """What the gateway needs to know about an answer."""

    usage: Usage | None
    refused: bool
    cut_off: bool
    error: str | None


def _events(content: bytes) -> list[dict[str, Any]]:
    """The JSON objects in a stream of server-sent events, or the one object of an answer that is not streamed."""
    pieces = re.findall(rb"^data:(.*)$", content, re.MULTILINE) or [content]
    events = []
    for piece in pieces:
        with contextlib.suppress(ValueError):
            events.append(json.loads(piece))
    return [event for event in events if isinstance(event, dict)]


def read_response(provider: str, content: bytes) -> ModelResponse:
    """Reads an answer, streamed or not. Each event's token counts replace those before it."""
    used: dict[str, Any] = {}
    endings: set[str | None] = set()
    error = None
    for event in _events(content):
        parts = [event[name] for name in ("message", "response", "delta") if isinstance(event.get(name), dict)]
        for part in (event, *parts):
            used |= {name: n for name, n in (part.get("usage") or part.get("usageMetadata") or {}).items() if n}
            endings |= {part.get("stop_reason"), (part.get("incomplete_details") or {}).get("reason")}
            endings |= {each.get("finishReason") for each in part.get("candidates") or ()}
            endings |= set(part.get("promptFeedback") or ())
            if part.get("error") or part.get("type") == "error":
                error = json.dumps(part.get("error") or part)
    return ModelResponse(usage_of(provider, used), bool(endings & _REFUSALS), bool(endings & _CUT_OFF), error)


def has_last_event(content: bytes) -> bool:
    """Whether a stream has got as far as the event that ends an answer."""
    return bool(_LAST_EVENT.search(content))
