"""Sets up Pydantic AI's model classes so that they write requests and read replies, but never touch the network.

Each SDK gets a dummy key, and an HTTP layer of ours. While a request is being written, that layer raises `Written`
with the request. While a reply is being read, it answers with the bytes in `reply_to_read`.
"""

import asyncio
import functools
import io
import urllib.parse
import warnings
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

import httpx2
from pydantic_ai.models import Model as LibraryModel

from orchestrator.api import BadInput
from orchestrator.models.endpoint import NO_KEY
from orchestrator.models.providers import Target
from orchestrator.models.transport import Request

# Whatever it warns of dropping from a request is refused by `request_settings`, with a message of our own.
warnings.filterwarnings("ignore", module=r"pydantic_ai\.|google\.genai\.")

_PIECE_BYTES = 8192
_AS_WRITTEN: dict[str, Any] = {
    # A benchmark's prompt must reach the model unchanged, and the reply must reach the grader unchanged.
    "may_tokenize_special_tokens_in_content": False,
    "ignore_streamed_leading_whitespace": False,
    "thinking_tags": ("\0<think>", "\0</think>"),
    # It would leave the least budget that there is. `request_settings` leaves three quarters of `max_tokens`.
    "anthropic_fits_thinking_budget_to_max_tokens": False,
    # Retired models and such are the provider's to refuse, which costs nothing.
    "deprecation": None,
}
_ANTHROPIC_VERSION = {"anthropic-version": "2023-06-01"}
"""The SDK's own version of the API, 2026-10-21, refuses `temperature` and `top_p` for every model."""
reply_to_read: ContextVar[list[bytes] | None] = ContextVar("reply_to_read", default=None)
"""A list of the one reply that the library is to be given, or None while it writes a request."""


class Written(BaseException):
    """Carries a request out of an SDK. It is no `Exception`, so that nothing on the way catches or wraps it."""

    def __init__(self, request: Request) -> None:
        self.request = request


def _the_reply(request: Request) -> bytes:
    if (replies := reply_to_read.get()) is None:
        raise Written(request)
    if not replies:
        raise ValueError("the reply asks for a further request")
    return replies.pop()


async def _in_pieces(content: bytes) -> AsyncIterator[bytes]:
    """Gives a stream bit by bit, so that reading a long one does not hold up other calls."""
    for start in range(0, len(content), _PIECE_BYTES):
        yield content[start : start + _PIECE_BYTES]
        await asyncio.sleep(0)


class _NoNetwork(httpx2.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        content = _the_reply(Request(str(request.url), dict(request.headers), request.content))
        if content.lstrip().startswith(b"{"):
            return httpx2.Response(200, headers={"content-type": "application/json"}, content=content)
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=_in_pieces(content))


def _http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_NoNetwork(), trust_env=False, timeout=3600)


def _without_query(address: str) -> str:
    return urllib.parse.urlsplit(address)._replace(query="").geturl().rstrip("/")


def _openai_base(target: Target) -> str:
    """The address before `/chat/completions` or `/responses`. An Azure resource's bare address gets its usual path."""
    base = _without_query(target.address).removesuffix("/chat/completions").removesuffix("/responses")
    if target.provider != "azure" or urllib.parse.urlsplit(base).path not in ("", "/openai"):
        return base
    base = f"{base.removesuffix('/openai')}/openai"
    if "api-version=2" not in target.address:
        return f"{base}/v1"
    # A dated `api-version` belongs to Azure's older paths.
    return f"{base}/deployments/{target.name}" if target.wire_format == "chat" else base


def _openai(target: Target) -> LibraryModel:
    import openai
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    client = openai.AsyncOpenAI(
        base_url=_openai_base(target), api_key=NO_KEY, max_retries=0, http_client=_http_client()
    )
    provider = OpenAIProvider(openai_client=client)
    if target.wire_format == "responses":
        return OpenAIResponsesModel(target.name, provider=provider, profile=lambda known: known | _AS_WRITTEN)

    def profile(known: Any) -> Any:
        if target.provider == "azure":
            known = known | (AzureProvider.model_profile(target.name) or {})
        # OpenAI's reasoning models refuse `max_tokens`, and many compatible servers ignore the newer name.
        has_newer_name = target.is_openai_or_azure or known.get("openai_supports_reasoning", False)
        has_newer_name &= known.get("openai_chat_supports_max_completion_tokens", True) and not target.is_openrouter
        return known | _AS_WRITTEN | {"openai_chat_supports_max_completion_tokens": has_newer_name}

    # The library's class for OpenRouter insists on a name of the form vendor/model.
    if target.is_openrouter and "/" in target.name:
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return OpenRouterModel(target.name, provider=OpenRouterProvider(openai_client=client), profile=profile)
    return OpenAIChatModel(target.name, provider=provider, profile=profile)


def _anthropic(target: Target) -> LibraryModel:
    import anthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    base = _without_query(target.address)
    options: dict[str, Any] = {"max_retries": 0, "http_client": _http_client(), "default_headers": _ANTHROPIC_VERSION}
    client: Any
    if target.provider == "vertex":
        options |= {"region": target.region, "project_id": target.project, "access_token": NO_KEY}
        client = anthropic.AsyncAnthropicVertex(base_url=f"{base.removesuffix('/v1')}/v1", **options)
    else:
        client = anthropic.AsyncAnthropic(base_url=base, api_key=NO_KEY, **options)
    provider = AnthropicProvider(anthropic_client=client)
    return AnthropicModel(target.name, provider=provider, profile=lambda known: known | _AS_WRITTEN)


def _google(target: Target) -> LibraryModel:
    from google import genai
    from google.oauth2.credentials import Credentials
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    version = "v1beta1" if target.provider == "vertex" else "v1beta"
    base = _without_query(target.address).removesuffix(f"/{version}")
    options = genai.types.HttpOptions(base_url=base, api_version=version, httpx_async_client=_http_client())
    account: dict[str, Any] = {"api_key": NO_KEY}
    if target.project:
        account = {"credentials": Credentials(NO_KEY), "project": target.project, "location": target.region}
    client = genai.Client(vertexai=target.provider == "vertex", http_options=options, **account)
    provider = (GoogleCloudProvider if target.provider == "vertex" else GoogleProvider)(client=client)
    return GoogleModel(target.name, provider=provider, profile=lambda known: known | _AS_WRITTEN)


def _bedrock(target: Target) -> LibraryModel:
    import boto3
    import botocore
    import urllib3
    from botocore.awsrequest import AWSResponse
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    def no_network(request: Any, **_: Any) -> Any:
        content = _the_reply(Request(request.url, {"content-type": "application/json"}, request.body))
        return AWSResponse(request.url, 200, {}, urllib3.HTTPResponse(io.BytesIO(content), preload_content=False))

    # An unsigned client looks for no credentials, and one with fixed defaults asks no metadata address for its region.
    config = Config(signature_version=botocore.UNSIGNED, defaults_mode="standard", retries={"total_max_attempts": 1})
    region, address = target.region or "us-east-1", _without_query(target.address)
    try:
        client = boto3.Session().client("bedrock-runtime", region, endpoint_url=address, config=config)
    except (BotoCoreError, ValueError) as error:
        raise BadInput(f"cannot set up bedrock/{target.name}: {error}") from None
    client.meta.events.register("before-send", no_network)
    provider = BedrockProvider(bedrock_client=client)
    return BedrockConverseModel(target.name, provider=provider, profile=lambda known: known | _AS_WRITTEN)


_MAKERS = {"chat": _openai, "responses": _openai, "messages": _anthropic, "gemini": _google, "converse": _bedrock}


@functools.cache
def model_for(target: Target) -> LibraryModel:
    """Pydantic AI's model for the target. The first for each wire format imports an SDK, which takes seconds."""
    return _MAKERS[target.wire_format](target)
