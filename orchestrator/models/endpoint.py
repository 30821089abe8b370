"""The settings that say which model, where, with which key and at what price."""

import os
import re
import urllib.parse
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator

from orchestrator.api import BadInput, Settings, Usage
from orchestrator.limits.permits import Route
from orchestrator.models.prices import Price, priced

ASSUMED_OUTPUT = 128_000
"""The most tokens that a reply is taken to hold when its request sets no limit."""
ADDRESSES = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "google": "https://generativelanguage.googleapis.com",
}
_KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "google": "GEMINI_API_KEY"}
_ADDRESS_VARIABLES = {
    "openai": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "google": "GOOGLE_GEMINI_BASE_URL",
}


def _plain_address(url: str) -> str:
    parts = urllib.parse.urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('expected an address such as "http://127.0.0.1:8000/v1"')
    if parts.password:
        raise ValueError("an address is recorded, so it must hold no password; name a variable that holds the key")
    return url


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("expected the name of an environment variable, not its value")
    return name


Address = Annotated[str, AfterValidator(_plain_address)]
Variable = Annotated[str, AfterValidator(_variable)]


class Endpoint(Settings):
    """A model at an address, with the name of its API key and its price."""

    unkeyed: ClassVar[frozenset[str]] = frozenset({"api_key_env", "base_url", "price"})
    """The settings that steps' keys leave out. The address enters them through `keyed_address` instead."""

    model: str
    base_url: Address | None = None
    api_key_env: Variable | None = None
    price: Price | None = None

    def _provider_and_name(self) -> tuple[str, str]:
        provider, _, name = self.model.partition("/")
        return provider, name

    @property
    def route(self) -> Route:
        provider, name = self._provider_and_name()
        # The SDKs would read this variable unasked, so it has to count in the step's key.
        address = self.base_url or os.environ.get(_ADDRESS_VARIABLES[provider], "")
        return Route(provider, name, address.rstrip("/") or None)

    @property
    def key_name(self) -> str:
        """The environment variable that holds the API key."""
        return self.api_key_env or _KEY_VARIABLES[self.route.provider]

    @property
    def key(self) -> str:
        """The API key to send, or "none" if there is none or it must not be sent.

        With a `base_url`, the provider's usual key goes only to that provider or to this machine, unless `api_key_env`
        names it. An address that comes from the provider's variable, such as `OPENAI_BASE_URL`, always gets the key.
        """
        host = urllib.parse.urlsplit(self.base_url or "").hostname
        own = urllib.parse.urlsplit(ADDRESSES[self.route.provider]).hostname
        may_send_key = self.api_key_env or host in (None, own, "localhost", "127.0.0.1", "::1")
        return (may_send_key and os.environ.get(self.key_name, "").strip()) or "none"

    def keyed_address(self) -> dict[str, Any]:
        """The address as it enters a step's key: `base_url`, or the provider's variable. Empty if neither is set."""
        return {"base_url": self.route.base_url} if self.route.base_url else {}

    def require_key(self) -> None:
        """Raises `BadInput` if the API key is malformed, or is needed and not set."""
        if not self.key.isascii() or not self.key.isprintable():
            raise BadInput(f"{self.key_name} holds a character that no key has")
        if not os.environ.get(self.key_name, "").strip() and (self.api_key_env or not self.route.base_url):
            raise BadInput(f"no API key. Set {self.key_name}, or name another variable with api_key_env.")

    def require_price(self, setting: str) -> None:
        """Raises `BadInput` if the model's price is unknown. `setting` is the one that needs the price."""
        if self.priced(Usage(input_tokens=1)).cost_usd is None:
            raise BadInput(
                f"{setting} needs a price, and none is known for {self.model}. "
                "Add `price: {input: ..., output: ...}` in USD per million tokens."
            )

    def priced(self, usage: Usage, name: str | None = None) -> Usage:
        """The usage with its cost filled in, or with None for a cost if no price is known.

        `name` is another of the provider's models, if the call went to one. The `price` setting applies to that model
        too. Failing that, its list price is used, or else this model's.
        """
        provider, own = self._provider_and_name()
        found = priced(usage, f"{provider}/{name or own}", self.price)
        return self.priced(usage) if found.cost_usd is None and name else found

    def most_usd(self, input_tokens: int, output_tokens: int, name: str | None = None) -> float:
        """The most that a call of that size can cost; 0 if its price is unknown. `name` is as in `priced`."""
        uses = [
            Usage(input_tokens=input_tokens, cache_write_tokens=written, output_tokens=output_tokens)
            for written in (0, input_tokens)
        ]
        return max(self.priced(usage, name).cost_usd or 0 for usage in uses)
