"""What tokens cost."""

import contextlib
import dataclasses
import functools
from typing import Any

from pydantic import Field

from orchestrator.api import Settings, Usage


class Price(Settings):
    """USD per million tokens. Tokens read from or written to a cache cost as `input` unless priced apart."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)

    def of(self, input_tokens: int, cached_tokens: int, cache_write_tokens: int, output_tokens: int) -> float:
        """The cost in USD. `input_tokens` includes those read from and written to a cache."""
        return (
            (input_tokens - cached_tokens - cache_write_tokens) * self.input
            + cached_tokens * (self.input if self.cached is None else self.cached)
            + cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
            + output_tokens * self.output
        ) / 1e6


def priced(usage: Usage, model: str, price: Price | None, address: str | None = None) -> Usage:
    """The usage with its cost, from `price` or else from genai-prices' entry for `model`, which is `provider/name`.

    The list of the company that owns `address` goes before the provider's. The cost is None if none has a price.
    """
    if price:
        tokens = usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens, usage.output_tokens
        return dataclasses.replace(usage, cost_usd=price.of(*tokens))
    return dataclasses.replace(usage, cost_usd=_list_price(usage, model, address))


@functools.cache
def _listed(model: str, address: str | None) -> tuple[str, str] | None:
    """The provider and the name under which genai-prices lists the model, if it does."""
    import genai_prices

    provider, _, name = model.partition("/")
    places: list[dict[str, Any]] = [{"provider_api_url": address}] if address else []
    for place in (*places, {"provider_id": provider}):
        with contextlib.suppress(LookupError, ValueError):
            return genai_prices.calc_price(genai_prices.Usage(), name, **place).provider.id, name
    return None


def _list_price(usage: Usage, model: str, address: str | None) -> float | None:
    import genai_prices

    if not (listed := _listed(model, address)):
        return None
    provider, name = listed
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    try:
        return float(genai_prices.calc_price(tokens, name, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None
