"""Tries a model with one small real call, outside any sweep, for `benchgrid doctor --call`."""

import asyncio
import time
from typing import Any, NamedTuple

from orchestrator.api import Message, Tool
from orchestrator.models import transport
from orchestrator.models.conversation import Conversation
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.faults import CallFailure
from orchestrator.models.metered_calls import CallMeter, current_meter
from orchestrator.models.model import Model

_SECONDS = 180
_QUESTION = "What is 17 times 23? Reply with the number alone."
_TOOL_QUESTION = "Call the tool `lookup` with the name `colour`, and then reply with the word that it gives."
_TOOL = Tool(
    "lookup",
    "Gives the word that is stored under a name.",
    {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
)


class TrialCall(NamedTuple):
    replies: list[Message]
    """The model's answers and failed calls, in order."""
    problem: str
    """What went wrong, or empty text if nothing did."""


class _NoDriver:
    """Takes the driver's place, and permits every call."""

    def job_time(self, *, counts_own_blocking: bool) -> float:
        return time.monotonic()

    async def ask(self, content: Any) -> None:
        return None

    def tell(self, content: Any) -> None:
        pass


def _as_model(endpoint: Endpoint) -> Model:
    """The model itself; or for a coding agent, its model as `chat` would call it, in the program's wire format."""
    if isinstance(endpoint, Model):
        return endpoint
    provider, name, _ = endpoint.route
    settings = {name: getattr(endpoint, name) for name in Endpoint.model_fields}
    settings |= {"model": f"{provider}/{name}", "api": "responses" if provider == "openai" else None}
    return Model(**settings, reasoning_effort=getattr(endpoint, "reasoning_effort", None))


async def _problem_of(model: Model, *, has_tools: bool) -> str:
    question = Message("user", _TOOL_QUESTION if has_tools else _QUESTION)
    conversation = Conversation(model, [question], [_TOOL] if has_tools else [])
    reply = await conversation.reply()
    if reply.tool_calls:
        conversation.add(*(Message("tool", "turquoise", answers=call) for call in reply.tool_calls))
        reply = await conversation.reply()
    if reply.call and reply.call.ending == "refused":
        return "the model refused"
    if reply.call and reply.call.ending == "cut_off" and not reply.text:
        return "the reply was cut off before any text. Raise max_tokens."
    return "the model was asked to call a tool, and did not" if has_tools and conversation.replies == 1 else ""


async def _try(model: Model, *, has_tools: bool) -> TrialCall:
    meter = CallMeter(_NoDriver(), attempts=1, retries_calls=False)
    current_meter.set(meter)
    try:
        problem = await asyncio.wait_for(_problem_of(model, has_tools=has_tools), _SECONDS)
    except TimeoutError:
        problem = f"no answer within {_SECONDS} s"
    except CallFailure as failure:
        problem = failure.reason
    finally:
        await transport.close()
    return TrialCall([message for message in meter.conversation if message.call], problem)


def try_model(endpoint: Endpoint, *, has_tools: bool) -> TrialCall:
    """Asks the model one question with its own settings. With `has_tools`, it has to call a tool to answer."""
    return asyncio.run(_try(_as_model(endpoint), has_tools=has_tools))
