"""What `chat` and the coding agents share: a model that works in a sandbox, with MCP servers, up to a cost."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, StringConstraints, ValidationInfo, model_validator

from orchestrator.agents.profile import AgentProfile
from orchestrator.agents.programs import CommandLine
from orchestrator.agents.sandboxed import Sandboxed, TaskSandbox
from orchestrator.api import BadInput, Settings, Task
from orchestrator.models.endpoint import Address, Endpoint, Variable


class McpServer(Settings):
    """An MCP server: a program that runs in the sandbox, or the address of one that speaks Streamable HTTP."""

    run: list[str] | None = Field(None, min_length=1)
    env: dict[Variable, str] = Field(default_factory=dict)
    url: Address | None = None
    token_env: Variable | None = None

    _program: CommandLine | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _is_one_or_the_other(self, info: ValidationInfo) -> Self:
        if bool(self.run) == bool(self.url) or (self.url and self.env) or (self.run and self.token_env):
            raise ValueError("give either `run`, perhaps with `env`, or `url`, perhaps with `token_env`")
        if self.run:
            self._program = CommandLine.of(self.run, Path((info.context or {}).get("folder", ".")), complete=False)
        return self

    @property
    def program(self) -> CommandLine | None:
        return self._program

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {os.environ[self.token_env]}"} if self.token_env else {}


class ModelAgent(Sandboxed, Endpoint):
    """The base class of the agents that call a model and may work in a sandbox."""

    operational = Sandboxed.operational | Endpoint.unkeyed | {"mcp_servers"}

    mcp_servers: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z][\w-]{0,23}$")], McpServer] = Field(
        default_factory=dict
    )
    max_cost_usd: float | None = Field(None, gt=0)

    def _server_programs(self) -> list[CommandLine]:
        return [server.program for server in self.mcp_servers.values() if server.program]

    def identity(self) -> dict[str, Any]:
        servers = {
            name: [server.program.identity() if server.program else server.url, server.env]
            for name, server in self.mcp_servers.items()
        }
        return super().identity() | self.keyed_address() | ({"mcp_servers": servers} if servers else {})

    def profile(self) -> AgentProfile:
        tokens = [server.token_env for server in self.mcp_servers.values() if server.token_env]
        return replace(super().profile(), secret_names=[*self.secrets, *tokens])

    def programs(self) -> list[str]:
        return [program.words[0] for program in self._server_programs()]

    def own_files(self) -> dict[Path, str]:
        return {path: digest for program in self._server_programs() for path, digest in program.digests.items()}

    def most_usd_for(self, task: Task) -> float:
        return self.max_cost_usd or math.inf

    def check_access(self) -> None:
        """Raises `BadInput` if the API key, a price that is needed, or an MCP server's token is missing.

        Also raises if the key is malformed. A price is needed when `max_cost_usd` is set.
        """
        self.require_key()
        if self.max_cost_usd:
            self.require_price("max_cost_usd")
        for name, server in self.mcp_servers.items():
            if server.token_env and server.token_env not in os.environ:
                raise BadInput(f"mcp_servers.{name}.token_env: {server.token_env} is not set")

    def check(self) -> None:
        self.check_access()
        super().check()

    def servers(self, sandbox: TaskSandbox) -> dict[str, McpServer]:
        """By name, the agent's own MCP servers and those of the task."""
        return self.mcp_servers | {name: McpServer(url=url) for name, url in sandbox.tools.items()}

    def cost_limit(self) -> dict[str, str]:
        """The `stopped` value, `{metric: reason}`, for a trial that `max_cost_usd` stopped."""
        return {"cost_limit": f"it reached max_cost_usd ({self.max_cost_usd:g})"}
