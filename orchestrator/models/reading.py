"""Has Pydantic AI read what a model said: its text, its thinking and its tool calls."""

import itertools
import json
from typing import Any, NamedTuple

from pydantic_ai import messages as library
from pydantic_ai.models import ModelRequestParameters

from orchestrator.api import Message, ToolCall
from orchestrator.models.library import model_for, reply_to_read
from orchestrator.models.providers import Target
from orchestrator.models.raw_replies import Json, RawReply

_ANY_HISTORY: list[library.ModelMessage] = [library.ModelRequest.user_text_prompt("-")]
_COMPLETION_DEFAULTS = {"id": "-", "created": 1, "model": "-", "provider": "-"}
_TEXT_FIELDS = {"content", "reasoning", "reasoning_content"}


class Said(NamedTuple):
    """What a model said in one turn."""

    message: Message
    to_send_back: library.ModelResponse | None = None
    """The same with the signatures and ids that the provider wants to see again in the next turn."""
    is_refusal: bool = False


NOTHING = Said(Message("assistant"))


def _only_text(chunk: Json) -> str | None:
    """The name of the one field of text that a chunk of Chat Completions adds to, or None if it does anything else."""
    choice = chunk["choices"][0]
    given = [(name, value) for name, value in choice["delta"].items() if value and name != "role"]
    is_text = len(given) == 1 and given[0][0] in _TEXT_FIELDS and isinstance(given[0][1], str)
    return given[0][0] if is_text and not choice["finish_reason"] else None


def _tidied_completion(event: Json, *, is_chunk: bool) -> Json:
    """An event of Chat Completions with just what the library has to read, and with the fields that it insists on.

    Compatible servers leave out ids and indexes, and have their own finish reasons, which `endings` has judged.
    """
    choice = next(each for each in event["choices"] if not each.get("index"))
    field = "delta" if is_chunk else "message"
    finish_reason = "stop" if choice.get("finish_reason") or not is_chunk else None
    tidied = {"index": 0, "finish_reason": finish_reason, field: (choice.get(field) or {}) | {"role": "assistant"}}
    kind = "chat.completion.chunk" if is_chunk else "chat.completion"
    return _COMPLETION_DEFAULTS | {"object": kind, "choices": [tidied]}


def _completion_chunks(raw: RawReply) -> list[Json]:
    """The chunks, with each run of text made into one. The library takes 0.2 ms a chunk, and a chunk is one token."""
    of_first_choice = (
        event for event in raw.events if any(not each.get("index") for each in event.get("choices") or ())
    )
    chunks = []
    for field, group in itertools.groupby(
        (_tidied_completion(each, is_chunk=True) for each in of_first_choice), _only_text
    ):
        run = list(group)
        if field:
            run[0]["choices"][0]["delta"][field] = "".join(each["choices"][0]["delta"][field] for each in run)
        chunks += run[:1] if field else run
    return chunks


def _final_response(raw: RawReply) -> Json:
    """The response that ends a stream of the Responses API, which repeats all that was streamed."""
    final: Json = next(event["response"] for event in reversed(raw.events) if "response" in event)
    items = [event["item"] for event in raw.events if event.get("type") == "response.output_item.done"]
    return final | {"output": final.get("output") or items}


def _for_library(target: Target, raw: RawReply) -> tuple[bytes, bool]:
    """The bytes for the library to read, and whether they are a stream."""
    is_stream = raw.form != "whole"
    if target.wire_format == "chat" and not is_stream:
        return json.dumps(_tidied_completion(raw.events[0], is_chunk=False)).encode(), False
    if target.wire_format == "responses":
        response = _final_response(raw) if is_stream else raw.events[0]
        return json.dumps({"created_at": 1, "model": "-"} | response | {"usage": None}).encode(), False
    if target.wire_format in ("chat", "gemini"):
        events = _completion_chunks(raw) if target.wire_format == "chat" else raw.events
        return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode(), True
    return raw.content, is_stream


def _arguments(written: Any) -> Any:
    """A tool call's arguments, parsed if they are valid JSON and otherwise as written."""
    try:
        return json.loads(written or "{}") if isinstance(written, str | None) else written
    except (ValueError, RecursionError):
        return written


def _completion_messages(target: Target, raw: RawReply) -> list[Json]:
    choices = (event["choices"][0] for event in raw.events if target.wire_format == "chat" and event.get("choices"))
    return [choice.get("message") or choice.get("delta") or {} for choice in choices]


def _nothing_but_text(raw: RawReply, messages: list[Json]) -> str:
    """The text of a Chat Completions reply that holds nothing else, which needs no library; or else empty text."""
    fields = {name for message in messages for name, value in message.items() if value not in (None, [])}
    contents = [message.get("content") or "" for message in messages]
    has_one_choice = not any(each.get("index") for event in raw.events for each in event.get("choices") or ())
    is_text = has_one_choice and fields <= {"role", "content"} and all(isinstance(each, str) for each in contents)
    return "".join(contents) if is_text else ""


def _thinking_in_content(messages: list[Json]) -> str:
    """The thinking that Mistral sends as blocks of the content, which the library's compatible model skips."""
    blocks = (block for each in messages if isinstance(each.get("content"), list) for block in each["content"])
    return "".join(piece.get("text", "") for block in blocks for piece in block.get("thinking") or ())


def _thinking(response: library.ModelResponse) -> str:
    parts = [part for part in response.parts if isinstance(part, library.ThinkingPart)]
    texts = (part.content or "".join((part.provider_details or {}).get("raw_content", ())) for part in parts)
    return "\n\n".join(filter(None, texts))


async def read(target: Target, raw: RawReply) -> Said:
    """What the model said. An answer that cannot be read may raise any exception."""
    messages = _completion_messages(target, raw)
    if text := _nothing_but_text(raw, messages):
        return Said(Message("assistant", text))
    reader, (content, is_stream) = model_for(target), _for_library(target, raw)
    # A low limit keeps the library from deciding by itself that the reply must be a stream.
    arguments: Any = _ANY_HISTORY, {"max_tokens": 1024}, ModelRequestParameters()
    reading = reply_to_read.set([content])
    try:
        if is_stream:
            async with reader.request_stream(*arguments) as stream:
                async for _ in stream:
                    pass
            response = stream.get()
        else:
            response = await reader.request(*arguments)
    finally:
        reply_to_read.reset(reading)
    thinking = _thinking(response)
    if not thinking and any(each.get("reasoning_content") == "" for each in messages):
        # DeepSeek refuses the next turn unless this field comes back, even when it is empty.
        response.parts = [
            library.ThinkingPart("", id="reasoning_content", provider_name=reader.system),
            *response.parts,
        ]
    refusal = (response.provider_details or {}).get("refusal") or ""
    message = Message(
        "assistant",
        "".join(part.content for part in response.parts if isinstance(part, library.TextPart)) or refusal,
        thinking=thinking or _thinking_in_content(messages),
        tool_calls=[ToolCall(call.tool_call_id, call.tool_name, _arguments(call.args)) for call in response.tool_calls],
    )
    return Said(message, response, bool(refusal))
