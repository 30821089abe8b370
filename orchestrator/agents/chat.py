"""The `chat` agent: one call to an OpenAI-compatible or Anthropic model."""

import asyncio
import os
import re
import urllib.parse
from typing import Any

from pydantic import Field, JsonValue, field_validator

from orchestrator.agents import providers
from orchestrator.agents.builtin import BuiltIn
from orchestrator.agents.prices import Price, priced
from orchestrator.api import BadInput, Brief, Outcome, Output


class Chat(BuiltIn):
    operational = frozenset({"api_key_env", "base_url", "price", "time_limit"})

    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    system: str | None = None
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    max_tokens: int | None = Field(None, ge=1)
    reasoning_effort: str | None = None
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    price: Price | None = None

    @field_validator("model")
    @classmethod
    def _names_its_provider(cls, model: str) -> str:
        provider, _, name = model.partition("/")
        if provider not in providers.CALLS or not name:
            raise ValueError(f'write "openai/{model}" for any OpenAI-compatible server, or "anthropic/{model}"')
        return model

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_address(cls, url: str | None) -> str | None:
        parts = urllib.parse.urlsplit(url or "")
        if url is not None and (parts.scheme not in ("http", "https") or not parts.hostname):
            raise ValueError('expected an address such as "http://127.0.0.1:8000/v1"')
        if parts.password:
            raise ValueError("an address is recorded, so it must hold no password; use api_key_env")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("expected the name of an environment variable, not the key itself")
        return name

    @property
    def _provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def _address(self) -> str | None:
        # The SDKs would read this variable unasked, so it has to count in the key.
        return (self.base_url or os.environ.get(f"{self._provider.upper()}_BASE_URL", "")).rstrip("/") or None

    @property
    def _key_name(self) -> str:
        return self.api_key_env or f"{self._provider.upper()}_API_KEY"

    def identity(self) -> dict[str, Any]:
        return {"base_url": self._address} if self._address else {}

    def secret_names(self) -> tuple[str, ...]:
        return (self._key_name,)

    def check(self) -> None:
        if not os.environ.get(self._key_name, "").strip() and (self.api_key_env or not self._address):
            raise BadInput(f"no API key. Set {self._key_name}, or name another variable with api_key_env.")

    def _options(self) -> dict[str, Any]:
        effort = self.reasoning_effort
        options: dict[str, Any] = {"temperature": self.temperature, "top_p": self.top_p}
        if self._provider == "anthropic":
            options["output_config"] = effort and {"effort": effort}
        else:
            options["reasoning_effort"] = effort
        return {name: value for name, value in options.items() if value is not None} | self.extra

    async def solve(self, task: Brief) -> Output | Outcome:
        try:
            attachments = [providers.as_part(name, file) for name, file in task.files.items()]
        except UnicodeDecodeError:
            return Outcome.error("one of the task's files is neither a picture nor UTF-8 text", retry=False)
        request = providers.Request(
            model=self.model.partition("/")[2],
            base_url=self._address,
            api_key=os.environ.get(self._key_name, "").strip() or "none",
            system=self.system,
            parts=[*attachments, task.prompt],
            max_tokens=self.max_tokens,
            options=self._options(),
            seconds=task.time_limit,
        )
        try:
            completion = await asyncio.wait_for(providers.CALLS[self._provider](request), task.time_limit)
        except TimeoutError:
            return Outcome.error(f"the server did not answer within {task.time_limit:g} s")
        except providers.refusal_of(self._provider) as error:
            return Outcome.error(f"HTTP {error.status_code}: {' '.join(error.response.text.split())}")
        output = Output(
            completion.text,
            transcript=completion.raw,
            usage=completion.usage and priced(completion.usage, self.model, self.price),
            metrics={} if completion.ending == "complete" else {completion.ending: 1},
        )
        return Outcome.failed("the model refused", output=output) if completion.ending == "refused" else output
