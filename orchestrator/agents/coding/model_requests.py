"""Reads what a coding agent asks of its provider, as it passes through the gateway."""

import json
import re
from typing import Any, NamedTuple

from orchestrator.models.endpoint import ASSUMED_OUTPUT

_PATHS = {
    "anthropic": re.compile(r"v1/messages(?P<free>/count_tokens)?"),
    "openai": re.compile(r"responses(/compact)?(?P<free>/input_tokens)?"),
    "google": re.compile(
        r"v1\w*/models/(?P<model>[\w.-]+):(generateContent|streamGenerateContent|(?P<free>countTokens))"
    ),
}
_WEB_TOOLS = re.compile(r"web_(search|fetch).*|mcp.*|google_?[sS]earch.*|url_?[cC]ontext")


class ModelRequest(NamedTuple):
    """What the gateway needs to know about a request."""

    model: str | None
    free: bool
    """Whether the request only counts tokens, which costs nothing."""
    max_tokens: int
    uses_the_web: bool
    """Whether the request gives the model a tool with which the provider would go on line for it."""
    body: dict[str, Any]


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
        return ModelRequest(model and str(model), bool(found["free"]), int(limit or ASSUMED_OUTPUT), web, body)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
