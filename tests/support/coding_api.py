"""Streamed answers in the three wire formats of the coding agents, for `ModelServer`."""

import json
import uuid

from tests.support.models import Stream


def _anthropic(text, tool):
    block = (
        {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool[0], "input": {}}
        if tool
        else {"type": "text", "text": ""}
    )
    delta = {"type": "text_delta", "text": text}
    delta = {"type": "input_json_delta", "partial_json": json.dumps(tool[1])} if tool else delta
    usage = {"input_tokens": 800, "cache_read_input_tokens": 200, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": "m", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if tool else "end_turn"},
            "usage": {"output_tokens": 100},
        },
        {"type": "message_stop"},
    ]


def _responses(text, tool):
    item = {"type": "message", "id": "m1", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if tool:
        space, _, name = tool[0].rpartition(".")
        item = {"type": "function_call", "id": "f1", "call_id": "c1", "name": name, "arguments": json.dumps(tool[1])}
        item |= {"namespace": space} if space else {}
    usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 200}, "output_tokens": 100}
    return [
        {"type": "response.created", "response": {"id": "r1"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {"id": "r1", "usage": usage | {"total_tokens": 1100}}},
    ]


def _gemini(text, tool):
    part = {"functionCall": {"name": tool[0], "args": tool[1]}} if tool else {"text": text}
    counts = {"prompt": 1000, "cachedContent": 200, "candidates": 80, "thoughts": 20, "total": 1100}
    usage = {f"{name}TokenCount": count for name, count in counts.items()}
    return [
        {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    ]


def streamed(call, text="", tool=None):
    """Text, or a call of `tool` (its name and arguments). Each counts 1,000 tokens in, 200 cached, and 100 out."""
    write = _anthropic if "/messages" in call.path else _responses if "/responses" in call.path else _gemini
    return Stream(write(text, tool))
