"""Model calls that are made in the test's own process, with a driver that permits them all."""

import asyncio
import time
from dataclasses import dataclass

from orchestrator import Conversation, Message, Model, Tool
from orchestrator.limits.permits import CallEnded
from orchestrator.models import transport
from orchestrator.models.faults import CallFailure
from orchestrator.models.metered_calls import CallMeter, current_meter

TOOL = Tool("lookup", "Looks a name up.", {"type": "object", "properties": {"name": {"type": "string"}}})


class _Driver:
    def __init__(self):
        self.ended: list[CallEnded] = []

    def job_time(self, *, counts_own_blocking):
        return time.monotonic()

    async def ask(self, request):
        return None

    def tell(self, ended):
        self.ended.append(ended)


@dataclass
class Talk:
    """The model's last reply or the failure, the meter, and what the driver was told of each call."""

    reply: Message | None
    failure: CallFailure | None
    meter: CallMeter
    ended: list[CallEnded]

    @property
    def outcome(self):
        return self.failure.kind if self.failure else self.reply.call.ending


def talk(settings, prompt="Hello", *, tools=(), turns=1, attempts=None):
    """Asks a model, and answers its tool calls for up to `turns` turns. Calls are retried only with `attempts`."""
    model, driver = Model(**{name: value for name, value in settings.items() if name != "kind"}), _Driver()
    meter = CallMeter(driver, attempts or 1, retries_calls=bool(attempts))

    async def converse():
        current_meter.set(meter)
        conversation = Conversation(model, [Message("user", prompt)], tools)
        try:
            while (reply := await conversation.reply()).tool_calls and conversation.replies < turns:
                conversation.add(*(Message("tool", "turquoise", answers=call) for call in reply.tool_calls))
            return reply, None
        except CallFailure as failure:
            return None, failure
        finally:
            await transport.close()

    return Talk(*asyncio.run(converse()), meter, driver.ended)
