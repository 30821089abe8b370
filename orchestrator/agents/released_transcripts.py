"""Reads the transcripts of the first release, which kept only raw text, into conversations.

What that release did not record, such as each call's time, stays unknown.
"""

import asyncio
import base64
import contextlib
import dataclasses
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from orchestrator.agents.coding.output import json_objects
from orchestrator.agents.coding.tool_results import parts_of
from orchestrator.api import File, Message, ModelCall, ToolCall
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.providers import Target
from orchestrator.models.raw_replies import Json, RawReply
from orchestrator.models.usage import usage_of


async def _chat(endpoint: Endpoint, transcript: str) -> list[Message]:
    from orchestrator.models import endings, reading

    provider, name, _ = endpoint.route
    target = Target(provider, name, "messages" if provider == "anthropic" else "chat")
    messages = []
    unanswered: list[ToolCall] = []
    for entry in json_objects(transcript):
        if "tool" in entry and "result" in entry:
            messages.append(Message("tool", entry["result"], answers=unanswered.pop(0) if unanswered else None))
            continue
        raw = RawReply.of(json.dumps(entry).encode())
        report, said = endings.ServerReport.of(raw), reading.NOTHING
        with contextlib.suppress(Exception):
            said = await reading.read(target, raw)
        usage = usage_of(target.wire_format, report.used, has_content=False)
        call = ModelCall(
            model=name,
            usage=usage and endpoint.priced(usage),
            finish_reason=report.finish_reason,
            ending=endings.KNOWN.get(report.finish_reason.lower(), ""),
            raw=raw.text,
        )
        messages.append(dataclasses.replace(said.message, call=call))
        unanswered = list(said.message.tool_calls)
    return messages


def of_chat(endpoint: Endpoint, transcript: str) -> list[Message]:
    """Reads a line of JSON for each answer of the server, and for each result of a tool."""
    # The caller may itself be in an event loop, as a notebook is.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _chat(endpoint, transcript)).result()


def _claude_code(event: Json, calls: dict[str, ToolCall]) -> Iterator[Message]:
    blocks = event["message"]["content"] if event["type"] in ("assistant", "user") else []
    if event["type"] == "assistant":
        made = [ToolCall(each["id"], each["name"], each["input"]) for each in blocks if each["type"] == "tool_use"]
        calls |= {call.id: call for call in made}
        text, thinking = ("".join(each.get(name, "") for each in blocks) for name in ("text", "thinking"))
        yield Message("assistant", text, thinking=thinking, tool_calls=made)
    for block in blocks:
        if block["type"] == "tool_result":
            yield Message("tool", parts_of(block.get("content")), answers=calls.get(block["tool_use_id"]))


def _codex(event: Json, calls: dict[str, ToolCall]) -> Iterator[Message]:
    if event["type"] != "item.completed":
        return
    match item := event["item"]:
        case {"type": "agent_message"}:
            yield Message("assistant", item["text"])
        case {"type": "reasoning"}:
            yield Message("assistant", thinking=item["text"])
        case {"type": "command_execution"}:
            yield from _round_trip(item, "shell", {"command": item["command"]}, [item["aggregated_output"]])
        case {"type": "mcp_tool_call"}:
            blocks = (item.get("result") or {}).get("content") or [{"text": json.dumps(item.get("error"))}]
            parts = [File.of(base64.b64decode(each["data"])) if "data" in each else each["text"] for each in blocks]
            yield from _round_trip(item, f"{item['server']}__{item['tool']}", item["arguments"], parts)
        case {"type": "file_change"}:
            yield from _round_trip(item, "apply_patch", {"changes": item["changes"]}, [item["status"]])


def _round_trip(item: Json, tool: str, arguments: object, result: list[str | File]) -> Iterator[Message]:
    call = ToolCall(item["id"], tool, arguments)
    yield Message("assistant", tool_calls=[call])
    yield Message("tool", result, answers=call)


def _gemini_cli(event: Json, calls: dict[str, ToolCall]) -> Iterator[Message]:
    match event:
        case {"type": "message", "role": "assistant"}:
            yield Message("assistant", event["content"])
        case {"type": "tool_use"}:
            calls[event["tool_id"]] = ToolCall(event["tool_id"], event["tool_name"], event["parameters"])
            yield Message("assistant", tool_calls=[calls[event["tool_id"]]])
        case {"type": "tool_result"}:
            yield Message(
                "tool", parts_of(event.get("output") or event.get("error")), answers=calls.get(event["tool_id"])
            )


_EVENT_READERS = {"anthropic": _claude_code, "openai": _codex, "google": _gemini_cli}


def of_coding_agent(provider: str, transcript: str) -> list[Message]:
    """Reads the program's own JSON output. The programs print a turn piece by piece, so the pieces are joined."""
    messages: list[Message] = []
    calls: dict[str, ToolCall] = {}
    for event in json_objects(transcript):
        with contextlib.suppress(LookupError, TypeError, AttributeError, ValueError):
            for message in _EVENT_READERS[provider](event, calls):
                if messages and messages[-1].role == message.role == "assistant":
                    begun = messages.pop()
                    thinking, tool_calls = begun.thinking + message.thinking, [*begun.tool_calls, *message.tool_calls]
                    message = Message("assistant", begun.text + message.text, thinking=thinking, tool_calls=tool_calls)
                messages.append(message)
    return messages
