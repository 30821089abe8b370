"""Real services' recorded replies, and a plain reading of each that shares no code with the product."""

import json
from typing import NamedTuple

from tests.support.machine import outside_data

_MODELS = {
    "chat-completions": "openai/m",
    "responses": "openai/m",
    "messages": "anthropic/m",
    "generate-content": "google/m",
    "converse": "bedrock/m",
}
FORMATS = list(_MODELS)


class Reading(NamedTuple):
    text: str
    tools: list[str]
    input_tokens: int
    output_tokens: int
    finish_reason: str


def recordings(wire_format):
    lines = (outside_data("provider-traffic") / f"{wire_format}.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def answer_of(row):
    """The row as an answer for `ModelServer`."""
    return row["status"], row["stream"].encode() if "stream" in row else row["body"]


def model_for(models, wire_format, row):
    """The settings of a model that speaks the row's format to the stand-in server."""
    model = "openrouter/vendor/m" if row["provider"] == "openrouter" else _MODELS[wire_format]
    settings = {"responses": {"api": "responses"}, "converse": {"api_key_env": "PATH"}}.get(wire_format, {})
    return models.agent(model, **settings)


def _events(row):
    text = row.get("stream") or json.dumps(row["body"])
    if text.startswith("{"):
        return [json.loads(text)]
    return [json.loads(line[5:]) for line in text.split("\n") if line.startswith("data:") and "[DONE]" not in line[:13]]


def _chat_completions(events):
    choices = [event["choices"][0] for event in events if event.get("choices")]
    messages = [choice.get("message") or choice["delta"] for choice in choices]
    contents = [message.get("content") or "" for message in messages]
    texts = [each if isinstance(each, str) else "".join(part.get("text", "") for part in each) for each in contents]
    tools = [call["function"].get("name") for message in messages for call in message.get("tool_calls") or ()]
    usage = [event["usage"] for event in events if event.get("usage")][-1]
    reason = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")] or [""]
    output = usage["total_tokens"] - usage["prompt_tokens"]
    return Reading("".join(texts), list(filter(None, tools)), usage["prompt_tokens"], output, reason[-1])


def _responses(events):
    response = events[-1].get("response", events[-1])
    parts = [part for item in response["output"] if item["type"] == "message" for part in item["content"]]
    tools = [item["name"] for item in response["output"] if item["type"] == "function_call"]
    usage = response["usage"] or {"input_tokens": 0, "output_tokens": 0}
    reason = (response.get("incomplete_details") or {}).get("reason", response["status"])
    return Reading(
        "".join(part["text"] for part in parts), tools, usage["input_tokens"], usage["output_tokens"], reason
    )


def _messages(events):
    first, deltas = events[0].get("message", events[0]), [event["delta"] for event in events if "delta" in event]
    blocks = first["content"] + [event["content_block"] for event in events if "content_block" in event]
    usage = first["usage"] | [event for event in events if "usage" in event][-1]["usage"]
    return Reading(
        "".join(each.get("text", "") for each in blocks + deltas),
        [block["name"] for block in blocks if block["type"] == "tool_use"],
        usage["input_tokens"] + usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"],
        usage["output_tokens"],
        [first, *deltas][-1]["stop_reason"],
    )


def _generate_content(events):
    candidates = [event["candidates"][0] for event in events if "candidates" in event]
    parts = [part for each in candidates for part in each.get("content", {}).get("parts", ())]
    usage = events[-1]["usageMetadata"]
    output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    return Reading(
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        [part["functionCall"]["name"] for part in parts if "functionCall" in part],
        usage.get("totalTokenCount", 0) - output,
        output,
        candidates[-1]["finishReason"] if candidates else events[-1]["promptFeedback"]["blockReason"],
    )


def _converse(events):
    blocks, usage = events[0]["output"]["message"]["content"], events[0]["usage"]
    return Reading(
        "".join(block.get("text", "") for block in blocks),
        [block["toolUse"]["name"] for block in blocks if "toolUse" in block],
        usage["totalTokens"] - usage["outputTokens"],
        usage["outputTokens"],
        events[0]["stopReason"],
    )


def read(wire_format, row):
    readers = dict(zip(FORMATS, [_chat_completions, _responses, _messages, _generate_content, _converse], strict=True))
    return readers[wire_format](_events(row))
