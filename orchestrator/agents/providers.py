"""One model call through each official SDK. The SDKs' own retries are off: the scheduler decides those."""

from __future__ import annotations

import base64
import functools
import importlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from orchestrator.api import File, Usage

_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
# Anthropic's API insists on a limit.
_ANTHROPIC_MAX_TOKENS = 8192


class Image(NamedTuple):
    media_type: str
    base64: str


@dataclass(frozen=True, kw_only=True)
class Request:
    model: str
    base_url: str | None
    api_key: str
    system: str | None
    parts: Sequence[str | Image]
    max_tokens: int | None
    options: Mapping[str, Any]
    seconds: float


class Completion(NamedTuple):
    text: str
    ending: Literal["complete", "cut_off", "refused"]
    usage: Usage | None
    raw: str


def as_part(name: str, file: File) -> str | Image:
    """A picture by its real format, whatever its name says; anything else as text."""
    import PIL.Image

    content = file.read_bytes()
    try:
        found = PIL.Image.open(io.BytesIO(content), formats=_IMAGE_FORMATS).format
    except PIL.UnidentifiedImageError:
        return f"File {name}:\n{content.decode()}"
    return Image(f"image/{'jpeg' if found == 'MPO' else str(found).lower()}", base64.b64encode(content).decode())


@functools.cache
def _client(provider: str, base_url: str | None, api_key: str) -> Any:
    if provider == "openai":
        import openai

        return openai.AsyncOpenAI(base_url=base_url, api_key=api_key, max_retries=0)
    import anthropic

    return anthropic.AsyncAnthropic(base_url=base_url, api_key=api_key, max_retries=0)


def refusal_of(provider: str) -> Any:
    """The exception by which the provider's SDK reports an HTTP error."""
    return importlib.import_module(provider).APIStatusError


def _content(parts: Sequence[str | Image], image: Any) -> str | list[dict[str, Any]]:
    if all(isinstance(part, str) for part in parts):
        return "\n\n".join(map(str, parts))
    return [image(part) if isinstance(part, Image) else {"type": "text", "text": part} for part in parts]


async def call_openai(request: Request) -> Completion:
    def image(part: Image) -> dict[str, Any]:
        return {"type": "image_url", "image_url": {"url": f"data:{part.media_type};base64,{part.base64}"}}

    # OpenAI's reasoning models refuse the older name, and many compatible servers ignore the newer one.
    limit = "max_tokens" if request.base_url else "max_completion_tokens"
    system = [{"role": "system", "content": request.system}] if request.system else []
    response = await _client("openai", request.base_url, request.api_key).chat.completions.create(
        model=request.model,
        messages=[*system, {"role": "user", "content": _content(request.parts, image)}],
        extra_body={**({limit: request.max_tokens} if request.max_tokens else {}), **request.options},
        timeout=request.seconds,
    )
    if not getattr(response, "choices", None) or response.choices[0].finish_reason == "error":
        raise ConnectionError(f"the server's answer holds no completion: {str(response)[:300]}")
    choice, usage = response.choices[0], None
    if used := response.usage:
        usage = Usage(
            input_tokens=used.prompt_tokens or 0,
            cached_tokens=getattr(used.prompt_tokens_details, "cached_tokens", 0) or 0,
            cache_write_tokens=getattr(used.prompt_tokens_details, "cache_write_tokens", 0) or 0,
            output_tokens=used.completion_tokens or 0,
        )
    refused = choice.message.refusal or choice.finish_reason == "content_filter"
    return Completion(
        choice.message.content or choice.message.refusal or "",
        "refused" if refused else "cut_off" if choice.finish_reason == "length" else "complete",
        usage,
        response.to_json(warnings=False),
    )


async def call_anthropic(request: Request) -> Completion:
    def image(part: Image) -> dict[str, Any]:
        return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.base64}}

    response = await _client("anthropic", request.base_url, request.api_key).messages.create(
        model=request.model,
        messages=[{"role": "user", "content": _content(request.parts, image)}],
        max_tokens=request.max_tokens or _ANTHROPIC_MAX_TOKENS,
        extra_body={**({"system": request.system} if request.system else {}), **request.options},
        timeout=request.seconds,
    )
    if getattr(response, "content", None) is None:
        raise ConnectionError(f"the server's answer holds no message: {str(response)[:300]}")
    usage = None
    if used := response.usage:
        cached, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
        usage = Usage(
            input_tokens=(used.input_tokens or 0) + cached + written,
            cached_tokens=cached,
            cache_write_tokens=written,
            output_tokens=used.output_tokens or 0,
        )
    cut_off = response.stop_reason in ("max_tokens", "model_context_window_exceeded")
    return Completion(
        "".join(block.text for block in response.content if block.type == "text"),
        "refused" if response.stop_reason == "refusal" else "cut_off" if cut_off else "complete",
        usage,
        response.to_json(warnings=False),
    )


CALLS = {"openai": call_openai, "anthropic": call_anthropic}
