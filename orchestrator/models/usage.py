"""Reads each provider's token counts into `Usage`, whose input includes cached tokens, and output reasoning ones."""

from collections.abc import Mapping
from typing import Any

from orchestrator.api import Usage

Json = Mapping[str, Any]


def _openai(used: Json) -> Usage:
    """Reads the usage block of either Chat Completions or Responses."""
    details = used.get("prompt_tokens_details") or used.get("input_tokens_details") or {}
    return Usage(
        input_tokens=used.get("prompt_tokens") or used.get("input_tokens") or 0,
        cached_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
        output_tokens=used.get("completion_tokens") or used.get("output_tokens") or 0,
    )


def _anthropic(used: Json) -> Usage:
    cached, written = used.get("cache_read_input_tokens") or 0, used.get("cache_creation_input_tokens") or 0
    return Usage(
        input_tokens=(used.get("input_tokens") or 0) + cached + written,
        cached_tokens=cached,
        cache_write_tokens=written,
        output_tokens=used.get("output_tokens") or 0,
    )


def _google(used: Json) -> Usage:
    return Usage(
        input_tokens=used.get("promptTokenCount", 0) + used.get("toolUsePromptTokenCount", 0),
        cached_tokens=used.get("cachedContentTokenCount", 0),
        output_tokens=used.get("candidatesTokenCount", 0) + used.get("thoughtsTokenCount", 0),
    )


def usage_of(provider: str, used: Json | None) -> Usage | None:
    """Reads a provider's usage block. None if the block is missing or empty."""
    return {"openai": _openai, "anthropic": _anthropic, "google": _google}[provider](used) if used else None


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
