"""Reads a provider's token counts into `Usage`, and trusts them only if they add up.

In a `Usage`, the input includes cached tokens, and the output includes those spent on thinking.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from orchestrator.api import Usage
from orchestrator.models.providers import WireFormat
from orchestrator.store.records import MOST_TOKENS, MOST_USD

Json = Mapping[str, Any]


class _Counts(NamedTuple):
    """A usage block's numbers. One that the server left out is 0."""

    input: int
    cached: int
    cache_write: int
    output: int
    total: int


def _count(block: Json, *names: str) -> int:
    """The first of the named counts that is given. Raises `ValueError` if it cannot be a number of tokens."""
    value = next(filter(None, map(block.get, names)), 0)
    if not 0 <= value <= MOST_TOKENS or value != int(value):
        raise ValueError(value)
    return int(value)


def _openai(used: Json) -> _Counts:
    """Reads the usage block of either Chat Completions or Responses."""
    inputs = used.get("prompt_tokens_details") or used.get("input_tokens_details") or {}
    outputs = used.get("completion_tokens_details") or used.get("output_tokens_details") or {}
    output, total_tokens = _count(used, "completion_tokens", "output_tokens"), _count(used, "total_tokens")
    thinking = _count(outputs, "reasoning_tokens")
    if thinking > output and not total_tokens:
        output += thinking
    return _Counts(
        _count(used, "prompt_tokens", "input_tokens"),
        _count(inputs, "cached_tokens") or _count(used, "prompt_cache_hit_tokens", "num_cached_tokens"),
        _count(inputs, "cache_write_tokens"),
        output,
        total_tokens,
    )


def _anthropic(used: Json) -> _Counts:
    # The tokens of a compaction are billed, and stand only in the list of the call's iterations.
    iterations = [each for each in used.get("iterations") or () if each.get("type") in ("message", "compaction")]
    if any(each["type"] == "compaction" for each in iterations):
        return _Counts(*map(sum, zip(*map(_anthropic_iteration, iterations), strict=True)))
    return _anthropic_iteration(used)


def _anthropic_iteration(used: Json) -> _Counts:
    cached, written = _count(used, "cache_read_input_tokens"), _count(used, "cache_creation_input_tokens")
    return _Counts(_count(used, "input_tokens") + cached + written, cached, written, _count(used, "output_tokens"), 0)


def _gemini(used: Json) -> _Counts:
    return _Counts(
        _count(used, "promptTokenCount") + _count(used, "toolUsePromptTokenCount"),
        _count(used, "cachedContentTokenCount"),
        0,
        _count(used, "candidatesTokenCount") + _count(used, "thoughtsTokenCount"),
        _count(used, "totalTokenCount"),
    )


def _converse(used: Json) -> _Counts:
    cached, written = _count(used, "cacheReadInputTokens"), _count(used, "cacheWriteInputTokens")
    all_input = _count(used, "inputTokens") + cached + written
    return _Counts(all_input, cached, written, _count(used, "outputTokens"), _count(used, "totalTokens"))


_READERS = {"chat": _openai, "responses": _openai, "messages": _anthropic, "gemini": _gemini, "converse": _converse}


def usage_of(wire_format: WireFormat, used: Json, *, has_content: bool) -> Usage | None:
    """Reads a usage block, without a cost. None if the block is missing or does not add up.

    `has_content` says whether the reply holds anything, which must then have taken a token.
    """
    try:
        counts = _READERS[wire_format](used)
    except (ValueError, TypeError, AttributeError):
        return None
    # Gemini and Grok count thinking in the total alone.
    output = counts.total - counts.input if counts.total else counts.output
    adds_up = counts.input > 0 and output >= counts.output and counts.cached + counts.cache_write <= counts.input
    if not adds_up or (has_content and not output):
        return None
    return Usage(
        input_tokens=counts.input,
        cached_tokens=counts.cached,
        cache_write_tokens=counts.cache_write,
        output_tokens=output,
    )


def with_billed_cost(usage: Usage, used: Json) -> Usage:
    """The usage with the cost that OpenRouter's usage block states, if it states the whole cost."""
    cost = used.get("cost")
    is_whole_cost = isinstance(cost, int | float) and 0 <= cost <= MOST_USD and not used.get("is_byok")
    return dataclasses.replace(usage, cost_usd=cost) if is_whole_cost else usage


def total(first: Usage | None, second: Usage) -> Usage:
    """The sum of two usages. Its cost is unknown if either's is."""
    if first is None:
        return second
    return Usage(
        input_tokens=first.input_tokens + second.input_tokens,
        cached_tokens=first.cached_tokens + second.cached_tokens,
        cache_write_tokens=first.cache_write_tokens + second.cache_write_tokens,
        output_tokens=first.output_tokens + second.output_tokens,
        cost_usd=None if first.cost_usd is None or second.cost_usd is None else first.cost_usd + second.cost_usd,
    )
