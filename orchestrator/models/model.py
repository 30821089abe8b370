"""A chat model's settings, and a conversation with it of one turn or many."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import Field, JsonValue, field_validator

from orchestrator.api import Usage
from orchestrator.limits.permits import CallRequest
from orchestrator.models import faults, providers
from orchestrator.models.endpoint import ASSUMED_OUTPUT, Endpoint
from orchestrator.models.metered_calls import current_meter
from orchestrator.models.parts import BYTES_PER_TOKEN, Part, Tool, most_tokens
from orchestrator.models.providers import Completion
from orchestrator.models.usage import usage_of

# Anthropic's API insists on a limit.
_ANTHROPIC_MAX_TOKENS = 8192
_TOOL_LOOP_MAX_TOKENS = 16_384
_TOOL_LOOP_CALL_SECONDS = 1800
_FRAMING_TOKENS = 1024
"""Room for what a server wraps round the messages: its template, and its instructions for tools."""
_LIKELY_OUTPUT = 4096


class Model(Endpoint):
    """An OpenAI-compatible or Anthropic model. As the `model` of a `Step`, it is under the limits and the budget."""

    system: str | None = None
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    max_tokens: int | None = Field(None, ge=1)
    reasoning_effort: str | None = None
    extra: dict[str, JsonValue] = Field(default_factory=dict)

    @field_validator("model")
    @classmethod
    def _names_its_provider(cls, model: str) -> str:
        provider, _, name = model.partition("/")
        if provider not in providers.FORMATS or not name:
            raise ValueError(f'write "openai/{model}" for any OpenAI-compatible server, or "anthropic/{model}"')
        return model

    async def ask(self, prompt: str) -> str:
        """Gives the model's reply to one prompt. It works only inside a running `async` step.

        Raises `CallFailure` if the call fails, or the reply is refused or cut off. Uncaught, that ends the step as an
        error.
        """
        completion = await Conversation(self, [prompt]).turn()
        if completion.ending != "complete":
            cause = "refused" if completion.ending == "refused" else "was cut off; raise its max_tokens"
            raise faults.CallFailure("invalid", f"{self.model} {cause}")
        return completion.text


class Conversation:
    """The messages exchanged with a model so far, with estimates of their size for the limits and the budget."""

    def __init__(self, model: Model, parts: Sequence[Part], tools: Sequence[Tool] = ()) -> None:
        self.log: list[Any] = []
        """Each answer as the server sent it, and each tool's result."""
        self._model = model
        self._route = model.route
        self._format = providers.FORMATS[self._route.provider]
        self._tools = tools
        self._messages = [self._format.user(parts)]
        self._most_input = most_tokens([*parts, model.system or "", json.dumps([tools, model.extra])])
        self._likely_input = self._most_input // BYTES_PER_TOKEN
        self._max_tokens = model.max_tokens or self._default_max_tokens()

    def _default_max_tokens(self) -> int | None:
        if self._tools:
            return _TOOL_LOOP_MAX_TOKENS
        return _ANTHROPIC_MAX_TOKENS if self._route.provider == "anthropic" else None

    def _most_output(self) -> int | None:
        """The most tokens that one turn can produce, if limited.

        `extra` can set the limit, and ask for several replies.
        """
        extra: Any = {name: value for name, value in self._model.extra.items() if isinstance(value, int)}
        limit = extra.get("max_completion_tokens") or extra.get("max_tokens") or self._max_tokens
        return limit and limit * extra.get("n", 1)

    def most_usd(self) -> float:
        """The most that the next turn can cost; 0 if the price is unknown. An unlimited reply is `ASSUMED_OUTPUT`."""
        return self._model.most_usd(self._most_input + _FRAMING_TOKENS, self._most_output() or ASSUMED_OUTPUT)

    def add_results(self, results: providers.Results) -> None:
        """Adds the results of the model's tool calls, to be sent with the next turn."""
        self._messages += self._format.results(results)
        for call, parts in results:
            self._most_input += most_tokens([*parts, call.id])
            self._likely_input += most_tokens(parts) // BYTES_PER_TOKEN
            self.log.append({"tool": call.name, "result": [p if isinstance(p, str) else p.media_type for p in parts]})

    async def turn(self, reserve_usd: float = 0) -> Completion:
        """Sends the conversation, and adds and gives the model's answer. Raises `CallFailure` if the call fails.

        `reserve_usd` is the most that this turn and all later ones can cost, which the budget sets aside.
        """
        model, route = self._model, self._route
        settings = {"system": model.system, "max_tokens": self._max_tokens, "reasoning_effort": model.reasoning_effort}
        fields = {"model": route.model, "temperature": model.temperature, "top_p": model.top_p}
        fields |= self._format.body(route, self._messages, self._tools, settings)
        body = {name: value for name, value in fields.items() if value is not None} | model.extra
        # Importing an SDK takes seconds, which must not come between a permit and its call.
        providers.client(route, model.key)

        async def send() -> tuple[Completion, Usage | None]:
            response = await providers.post(route, model.key, body, _TOOL_LOOP_CALL_SECONDS if self._tools else None)
            try:
                completion, usage = self._format.read(response), usage_of(route.provider, response.get("usage"))
            except (LookupError, TypeError, ValueError, AttributeError):
                reason = f"the server's answer holds no reply: {str(response)[:300]}"
                raise faults.CallFailure("transient", reason, maybe_billed=True) from None
            self.log.append(response)
            self._messages.append(completion.message)
            self._most_input += most_tokens([json.dumps(completion.message)])
            if usage:
                self._most_input = self._likely_input = usage.input_tokens + usage.output_tokens
            return completion, usage and model.priced(usage)

        most = self.most_usd()
        tokens = self._likely_input + (self._most_output() or _LIKELY_OUTPUT)
        if self._tools:
            tokens += _FRAMING_TOKENS
        return await current_meter.get().call(CallRequest(route, tokens, most, max(most, reserve_usd)), send)
