"""The `chat` agent: one call to an OpenAI-compatible or Anthropic model, or with tools, a loop of them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from orchestrator.agents import chat_tools
from orchestrator.agents.model_agent import ModelAgent
from orchestrator.agents.profile import AgentProfile
from orchestrator.agents.sandboxed import Sandboxed, evidence, out_of_time
from orchestrator.api import Agent, BadInput, Brief, File, Outcome, Output, Task
from orchestrator.models.faults import CallFailure, max_tokens_is_too_large
from orchestrator.models.metered_calls import current_meter
from orchestrator.models.model import Conversation, Model
from orchestrator.models.parts import Part, as_image, as_part

_STOP_REASONS = {
    "cut_off": "its reply was cut off",
    "refused": "the model refused",
    "overlong": "the prompt is too long",
}


class _LastReply(NamedTuple):
    """The last thing that the model said in a conversation."""

    text: str
    stopped: dict[str, str]
    """What stopped the model, as a metric's name and a reason. Empty if the model finished by itself."""


class Chat(ModelAgent, Model):
    """Asks a model once; or, given tools, lets it work in a sandbox until it stops calling them."""

    operational = ModelAgent.operational | {"time_limit"}

    tools: list[Literal["shell", "task"]] = Field(default_factory=list)
    max_turns: int = Field(100, ge=1)

    @model_validator(mode="after")
    def _a_sandbox_needs_tools(self) -> Self:
        unused = self.model_fields_set & {"max_turns", *Sandboxed.model_fields} - {*Agent.model_fields}
        if unused and not self.has_tools:
            raise ValueError(f"`{min(unused)}` does nothing without `tools: [shell]` or `mcp_servers`")
        return self

    @property
    def has_tools(self) -> bool:
        return bool(self.tools or self.mcp_servers)

    def profile(self) -> AgentProfile:
        profile = super().profile()
        if self.has_tools:
            return profile
        return replace(profile, has_workspace=False, uses_sandbox=False, hide=None, makes_one_call=True)

    def identity(self) -> dict[str, Any]:
        # One call that runs out of time is an error, so only a loop's result can depend on the limit.
        return super().identity() | {"time_limit": self.time_limit} if self.has_tools else self.keyed_address()

    def check(self) -> None:
        if self.has_tools:
            super().check()
        else:
            self.check_access()

    def check_task(self, task: Task) -> None:
        if task.tools and not self.has_tools:
            raise BadInput(f'"{task.id}" comes with tools. Set `tools: [task]` to use them, or `[task, shell]`.')

    def most_usd_for(self, task: Task) -> float:
        if self.has_tools:
            return super().most_usd_for(task)
        try:
            return Conversation(self, _first_message(task.prompt, task.files)).most_usd()
        except (OSError, UnicodeDecodeError):
            return 0

    async def solve(self, task: Brief) -> Output | Outcome:
        if self.has_tools:
            return await self._solve_with_tools(task)
        try:
            conversation = Conversation(self, _first_message(task.prompt, task.files))
        except UnicodeDecodeError:
            return Outcome.error("one of the task's files is neither a picture nor UTF-8 text", retry=False)
        text, stopped = await self._converse(conversation, None, task)
        output = Output(text, transcript=_transcript(conversation), metrics=dict.fromkeys(stopped, 1))
        return Outcome.failed(*stopped.values(), output=output) if stopped.keys() - {"cut_off"} else output

    async def _solve_with_tools(self, task: Brief) -> Output | Outcome:
        pictures = list(filter(None, map(as_image, task.files.values())))
        listing = [f"The working directory holds: {', '.join(task.files)}"] if task.files else []
        async with self.task_sandbox(task) as sandbox:
            async with chat_tools.opened(sandbox, shell="shell" in self.tools, servers=self.servers(sandbox)) as tools:
                conversation = Conversation(self, [*pictures, task.prompt, *listing], tools.tools)
                text, stopped = await self._converse(conversation, tools, task)
            delivered = await sandbox.deliver(text, _transcript(conversation), stopped=stopped)
        return Outcome.failed(stopped["refused"], output=evidence(delivered)) if "refused" in stopped else delivered

    async def _converse(
        self, conversation: Conversation, tools: chat_tools.ChatTools | None, task: Brief
    ) -> _LastReply:
        """Takes turns and runs the model's tool calls until the model finishes or is stopped; gives its last reply.

        A limit, a refusal or an overlong prompt is reported in the reply's `stopped`. Raises `CallFailure` for any
        other failed call, for a silent server, and if even the first call may cost more than `max_cost_usd`.
        """
        text, meter = "", current_meter.get()
        try:
            async with meter.limited(task.time_limit):
                for _ in range(self.max_turns):
                    left = self.max_cost_usd - meter.spent_usd if self.max_cost_usd else 0
                    if self.max_cost_usd and (most := conversation.most_usd()) > left:
                        if conversation.log:
                            return _LastReply(text, self.cost_limit())
                        raise CallFailure(
                            "invalid", f"a call may cost ${most:.4f}, more than max_cost_usd; lower max_tokens"
                        )
                    completion = await conversation.turn(left if tools else 0)
                    text = completion.text
                    if completion.ending != "complete":
                        return _LastReply(text, {completion.ending: _STOP_REASONS[completion.ending]})
                    if not (tools and completion.calls):
                        return _LastReply(text, {})
                    conversation.add_results([(call, await tools.use(call)) for call in completion.calls])
                return _LastReply(text, {"turn_limit": f"it used all {self.max_turns} turns"})
        except TimeoutError:
            if not conversation.log or meter.stalled > task.time_limit / 2:
                raise CallFailure("transient", f"the server did not answer within {meter.stalled:.0f} s") from None
            return _LastReply(text, out_of_time(task))
        except CallFailure as fault:
            if conversation.log and max_tokens_is_too_large(fault.body):
                fault.kind = "overlong"
            if fault.kind not in _STOP_REASONS:
                raise
            return _LastReply(text, {fault.kind: f"{_STOP_REASONS[fault.kind]}: {fault}"})


def _first_message(prompt: str, files: Mapping[str, File]) -> list[Part]:
    """The parts of a message that holds the whole task: each file's content, and then the prompt."""
    return [*(as_part(name, file) for name, file in files.items()), prompt]


def _transcript(conversation: Conversation) -> str:
    return "\n".join(json.dumps(entry, ensure_ascii=False) for entry in conversation.log)
