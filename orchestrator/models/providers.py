"""The two wire formats of `chat`, sent through the official SDKs, whose own retries are off."""

import functools
import importlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from orchestrator.limits.permits import Route
from orchestrator.models import faults
from orchestrator.models.parts import Image, Part, Tool, ToolCall

Json = dict[str, Any]
Results = Sequence[tuple[ToolCall, Sequence[Part]]]
Ending = Literal["complete", "cut_off", "refused"]
_ENDINGS: dict[Ending, str] = {
    "refused": "content_filter|refusal|safety",
    "cut_off": "length|max_tokens|context_window",
    "complete": "stop|eos|end_turn|tool|function|complete",
}
_CONNECT_SECONDS = 30


class Completion(NamedTuple):
    """A model's answer in one turn."""

    text: str
    ending: Ending
    calls: Sequence[ToolCall]
    message: Json
    """The answer in the provider's format, as it is sent back in the next turn."""


def _ending(reason: str | None, has_content: bool) -> Ending:
    """Classifies a server's finish reason. Raises `ValueError` for one that is not understood.

    Servers also stop for reasons of their own, such as "abort", and what they then send is not the model's reply.
    """
    for ending, words in _ENDINGS.items():
        if re.search(words, reason or ("stop" if has_content else ""), re.IGNORECASE):
            return ending
    raise ValueError(reason)


def _arguments(written: Any) -> Any:
    """A tool call's arguments, parsed if they are valid JSON and otherwise as written."""
    try:
        return json.loads(written or "{}") if isinstance(written, str) else written
    except ValueError:
        return written


class OpenAI:
    """The Chat Completions format: builds messages and request bodies, and reads responses."""

    path = "/chat/completions"

    def user(self, parts: Sequence[Part]) -> Json:
        if all(isinstance(part, str) for part in parts):
            return {"role": "user", "content": "\n\n".join(map(str, parts))}
        return {"role": "user", "content": [self._block(part) for part in parts]}

    def _block(self, part: Part) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "image_url", "image_url": {"url": f"data:{part.media_type};base64,{part.base64}"}}

    def results(self, results: Results) -> list[Json]:
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": call.id, "content": "\n".join(p for p in parts if isinstance(p, str))}
            for call, parts in results
        ]
        # A tool's message cannot hold a picture.
        pictures = [part for _, parts in results for part in parts if isinstance(part, Image)]
        return [*messages, self.user(pictures)] if pictures else messages

    def body(self, route: Route, messages: list[Json], tools: Sequence[Tool], settings: Mapping[str, Any]) -> Json:
        functions = [{"name": name, "description": text, "parameters": schema} for name, text, schema in tools]
        system = [{"role": "system", "content": settings["system"]}] if settings["system"] else []
        return {
            "messages": system + messages,
            # OpenAI's reasoning models refuse the older name, and many compatible servers ignore the newer one.
            "max_tokens" if route.base_url else "max_completion_tokens": settings["max_tokens"],
            "reasoning_effort": settings["reasoning_effort"],
            "tools": [{"type": "function", "function": function} for function in functions] or None,
        }

    def read(self, response: Json) -> Completion:
        choice = response["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(block["text"] for block in text if block["type"] == "text")
        calls = [
            ToolCall(call["id"], call["function"]["name"], _arguments(call["function"].get("arguments")))
            for call in message.get("tool_calls") or ()
        ]
        ending = "refused" if message.get("refusal") else _ending(reason, bool(text or calls))
        return Completion(text, ending, calls, {name: value for name, value in message.items() if value})


class Anthropic(OpenAI):
    """The Messages format. Only the shape of a user's message is the same as OpenAI's."""

    path = "/v1/messages"

    def _block(self, part: Part) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.base64}}

    def results(self, results: Results) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": [self._block(part) for part in parts]}
            for call, parts in results
        ]
        return [{"role": "user", "content": blocks}]

    def body(self, route: Route, messages: list[Json], tools: Sequence[Tool], settings: Mapping[str, Any]) -> Json:
        effort = settings["reasoning_effort"]
        return {
            "messages": messages,
            "system": settings["system"],
            "max_tokens": settings["max_tokens"],
            "output_config": effort and {"effort": effort},
            "tools": [{"name": n, "description": text, "input_schema": schema} for n, text, schema in tools] or None,
            # Every turn of a tool loop repeats the last, and Anthropic caches only when asked.
            "cache_control": {"type": "ephemeral"} if tools else None,
        }

    def read(self, response: Json) -> Completion:
        blocks, reason = response["content"], response.get("stop_reason")
        return Completion(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            _ending(reason, bool(blocks)),
            [ToolCall(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"],
            {"role": "assistant", "content": blocks},
        )


FORMATS = {"openai": OpenAI(), "anthropic": Anthropic()}


@functools.cache
def client(route: Route, key: str) -> Any:
    """The provider's SDK client, which all calls with this route and key share."""
    import httpx2

    sdk = importlib.import_module(route.provider)
    # The default transport's pool does work for every open connection on each request, which swamps hundreds.
    transport = sdk.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=10_000, keepalive_expiry=4))
    make = sdk.AsyncOpenAI if route.provider == "openai" else sdk.AsyncAnthropic
    return make(base_url=route.base_url, api_key=key, max_retries=0, http_client=transport)


async def post(route: Route, key: str, body: Json, seconds: float | None) -> Any:
    """Sends a request, and gives the answer's JSON, or its text if it is not JSON. Raises `CallFailure`.

    `seconds` is the timeout for reading and writing, or None for no limit.
    """
    import aiohttp
    import httpx2

    sdk = importlib.import_module(route.provider)
    options = {"timeout": httpx2.Timeout(seconds, connect=_CONNECT_SECONDS), "security": {"bearer_auth": True}}
    if route.provider != "openai":
        del options["security"]
    try:
        return await client(route, key).post(FORMATS[route.provider].path, cast_to=object, body=body, options=options)
    except sdk.APIStatusError as error:
        raise faults.from_status(error.status_code, error.response.text, error.response.headers) from None
    except (sdk.APIConnectionError, aiohttp.ClientError, httpx2.HTTPError, ValueError) as error:
        raise faults.from_connection(error) from None
