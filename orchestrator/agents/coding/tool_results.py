"""Finds in a coding agent's request the results of the tools that its model called, for the trial's conversation."""

import base64
import contextlib
import json
from collections.abc import Iterator
from typing import Any

from orchestrator.api import File, Message, ToolCall
from orchestrator.models.parts import Part
from orchestrator.models.raw_replies import Json


def parts_of(content: Any) -> list[Part]:
    """The texts and pictures in a message's content, which is text, or blocks of the Messages or the Responses API."""
    if not isinstance(content, list):
        return [content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)] if content else []
    parts: list[Part] = []
    for block in content:
        encoded = block.get("source", {}).get("data") or block.get("image_url", "").partition("base64,")[2]
        if "image" in block.get("type", "") and encoded:
            parts.append(File.of(base64.b64decode(encoded)))
        else:
            parts.append(block["text"] if "text" in block else json.dumps(block, ensure_ascii=False))
    return parts


def system_prompt(body: Json) -> str:
    """The instructions that the program gives its model."""
    with contextlib.suppress(LookupError, TypeError, AttributeError, ValueError):
        written = body.get("system") or body.get("instructions") or body["systemInstruction"]["parts"]
        return Message("system", parts_of(written)).text
    return ""


def _results(body: Json) -> Iterator[tuple[str | None, str | None, Any]]:
    """Each result in a request, as its call's id, its tool's name and its content. Gemini's ids cannot be relied on."""
    for message in body.get("messages", ()):
        for block in message["content"] if isinstance(message["content"], list) else ():
            if block["type"] == "tool_result":
                yield block["tool_use_id"], None, block.get("content")
    for item in body["input"] if isinstance(body.get("input"), list) else ():
        if "call_id" in item and "output" in item:
            yield item["call_id"], None, item["output"]
    for part in body["contents"][-1]["parts"] if body.get("contents") else ():
        if result := part.get("functionResponse"):
            yield None, result["name"], result["response"].get("output", result["response"])


def take_results(body: Json, unanswered: list[ToolCall]) -> list[Message]:
    """The request's messages that answer any of the `unanswered` calls, which are removed from that list."""
    messages = []
    with contextlib.suppress(LookupError, TypeError, AttributeError, ValueError):
        for call_id, name, content in _results(body):
            if call := next((each for each in unanswered if call_id == each.id or name == each.name), None):
                unanswered.remove(call)
                messages.append(Message("tool", parts_of(content), answers=call))
    return messages
