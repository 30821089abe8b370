"""The HTTP proxy through which a sandboxed coding agent reaches its model and its MCP servers.

The gateway adds the API key, which therefore never enters the sandbox, and puts every model call under the limits and
the meter.
"""

import asyncio
import contextlib
import re
import secrets
import socket
import time
import urllib.parse
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
from aiohttp import web

from orchestrator.agents.coding import tool_results
from orchestrator.agents.coding.model_requests import ModelRequest, read_request
from orchestrator.agents.model_agent import ModelAgent
from orchestrator.api import Message, ToolCall, Usage
from orchestrator.limits.permits import CallRequest
from orchestrator.models.context_errors import RequestSize
from orchestrator.models.exchange import Exchange
from orchestrator.models.faults import CallFailure
from orchestrator.models.metered_calls import CallMeter
from orchestrator.models.parts import BYTES_PER_TOKEN
from orchestrator.models.transport import Request, passed_on

_LARGEST_REQUEST = 64 * 2**20
_LIKELY_OUTPUT = 4096
_SILENCE_SECONDS = 900
_HELD_BACK_SECONDS = 2
"""An answer that fails this soon has not reached the agent yet, so the gateway can try again in its place."""
_LAST_EVENT = re.compile(rb'"(message_stop|response\.(completed|incomplete|failed)|finishReason|error)"')
_LONGEST_MARKER = 32
_CONTINUED_BY_PROGRAM = {"pause_turn": "complete", "compaction": "complete"}
"""The finish reasons after which a program asks for the rest of the turn."""


def _refusal(status: int, message: str) -> web.Response:
    """An error response of the gateway's own, shaped like a provider's."""
    error = {"type": "invalid_request_error", "code": status, "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)


def _free_port() -> int:
    # A sandbox that is granted the network shares this machine's ports.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class _Relay:
    """Passes one answer on to the agent as it arrives, but for its first moments and its last event.

    The last event waits until the answer has been judged and recorded, since agents hang up as soon as they read it.
    """

    def __init__(self, request: web.Request) -> None:
        self.response: web.StreamResponse | None = None
        """The response to the agent, once some of the answer has been passed on."""
        self._request = request
        self._began = time.monotonic()
        self._headers: dict[str, str] = {}
        self._received = bytearray()
        self._passed_on = 0
        self._is_ending = False

    async def on_progress(self, upstream: aiohttp.ClientResponse, received: bytearray) -> None:
        self._headers, self._received = passed_on(upstream.headers), received
        if self._is_ending or time.monotonic() - self._began < _HELD_BACK_SECONDS:
            return
        self._is_ending = bool(_LAST_EVENT.search(received, max(self._passed_on - _LONGEST_MARKER, 0)))
        if not self._is_ending:
            await self.flush()

    async def flush(self) -> web.StreamResponse:
        """Passes on all that has arrived."""
        if self.response is None:
            self.response = web.StreamResponse(headers=self._headers)
            await self.response.prepare(self._request)
        rest, self._passed_on = self._received[self._passed_on :], len(self._received)
        await self.response.write(bytes(rest))
        return self.response


class Gateway:
    """The proxy for one trial. It also notes how the model calls went, which decides how the trial ended."""

    def __init__(self, agent: ModelAgent, meter: CallMeter) -> None:
        self.port = _free_port()
        self.closed = asyncio.Event()
        """Set when the agent is to be stopped: at its cost limit, or by `fault`."""
        self.at_cost_limit = False
        self.cut_off = False
        """Whether the latest answer was cut off at its limit on tokens."""
        self.fault: CallFailure | None = None
        """How the latest model call failed or was refused. None if no call has failed, or the latest succeeded."""
        self.servers = agent.mcp_servers
        self._agent = agent
        self._meter = meter
        self._route = agent.route
        self._unanswered: list[ToolCall] = []
        self._has_had_a_turn = False
        self._token = secrets.token_hex(16)

    def url(self, path: str) -> str:
        """The address at which the agent reaches `path`, which is `model`, or `mcp/` and a server's name."""
        return f"http://127.0.0.1:{self.port}/{self._token}/{path}"

    @contextlib.asynccontextmanager
    async def serving(self, path: Path) -> AsyncIterator[None]:
        """Listens on the Unix socket at `path` for the block. In the sandbox, relay.js forwards `port` to it."""
        app = web.Application(client_max_size=_LARGEST_REQUEST)
        app.router.add_post(f"/{self._token}/model/{{path:.*}}", self._forward_model_call)
        app.router.add_route("*", f"/{self._token}/mcp/{{name}}", self._forward_mcp_request)
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), trust_env=True) as self._session:
            await runner.setup()
            try:
                await web.UnixSite(runner, path).start()
                yield
            finally:
                await runner.cleanup()

    async def _forward_mcp_request(self, request: web.Request) -> web.StreamResponse:
        server = self.servers.get(request.match_info["name"])
        if not (server and server.url):
            return _refusal(404, "no such MCP server")
        headers, content = passed_on(request.headers) | server.headers(), await request.read()
        async with self._session.request(
            request.method,
            server.url,
            headers=headers,
            data=content or None,
            allow_redirects=False,
        ) as upstream:
            response = web.StreamResponse(status=upstream.status, headers=passed_on(upstream.headers))
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                await response.write(chunk)
        return response

    async def _forward_model_call(self, request: web.Request) -> web.StreamResponse:
        agent, content = self._agent, await request.read()
        model_request = read_request(self._route.provider, request.match_info["path"], content)
        if model_request is None:
            return _refusal(404, "only model calls are passed on")
        if model_request.uses_the_web and not agent.network:
            return _refusal(400, "this trial has no network, so the provider's web tools are off")
        if not model_request.free:
            self._record_request(model_request)
        left = self._money_left()
        if self.closed.is_set():
            return _refusal(400, "this trial is over")
        tokens = len(content) // BYTES_PER_TOKEN
        most_usd = agent.most_usd(tokens, model_request.max_tokens, model_request.model)
        permit = CallRequest(self._route, tokens + min(model_request.max_tokens, _LIKELY_OUTPUT), most_usd, left)
        exchange, relays = self._exchange(request, content, model_request), [_Relay(request)]

        async def send() -> tuple[None, Usage | None]:
            relays.append(_Relay(request))
            return None, await self._send(exchange, relays[-1], model_request)

        try:
            await self._meter.call(permit._replace(tokens=0, most_usd=0) if model_request.free else permit, send)
        except CallFailure as fault:
            if not model_request.free:
                self._note_failure(fault, model_request)
            if not relays[-1].response:
                status = fault.status or 400
                if not fault.body:
                    return _refusal(status, fault.reason)
                return web.Response(status=status, text=fault.body, content_type="application/json")
            if not fault.is_in_reply and request.transport:
                request.transport.abort()
                return relays[-1].response
        return await relays[-1].flush()

    def _money_left(self) -> float:
        """What the trial may still spend, or 0 if it has no limit. Sets `closed` once the money has run out."""
        if not (limit := self._agent.max_cost_usd):
            return 0
        if self._meter.spent_usd >= limit and not self.closed.is_set():
            self.closed.set()
            try:
                self._meter.require_blame_for_cost(0, limit)
                self.at_cost_limit = True
            except CallFailure as fault:
                self.fault = fault
        return limit - self._meter.spent_usd

    def _record_request(self, model_request: ModelRequest) -> None:
        """Adds to the trial's conversation what is new in a request: the program's instructions, and tools' results."""
        conversation, body = self._meter.conversation, model_request.body
        # A call without tools is one of the program's side jobs, such as finding a title.
        if body.get("tools") and conversation[0].role != "system" and (prompt := tool_results.system_prompt(body)):
            conversation.insert(0, Message("system", prompt))
        conversation += tool_results.take_results(body, self._unanswered)

    def _exchange(self, request: web.Request, content: bytes, model_request: ModelRequest) -> Exchange:
        agent = self._agent
        base = urllib.parse.urlsplit(agent.server_address)
        query = urllib.parse.urlencode({name: value for name, value in request.query.items() if name != "key"})
        url = base._replace(path=f"{base.path.rstrip('/')}/{request.match_info['path']}", query=query).geturl()
        is_main_model = model_request.model == self._route.model
        return Exchange(
            agent,
            agent.target._replace(name=model_request.model or self._route.model),
            Request(url, request.headers, content),
            RequestSize(len(content), model_request.max_tokens, has_grown=is_main_model and self._has_had_a_turn),
            self._meter,
            _CONTINUED_BY_PROGRAM | agent.endings,
            _SILENCE_SECONDS,
            may_be_unreadable=True,
        )

    def _note_failure(self, fault: CallFailure, model_request: ModelRequest) -> None:
        """Records a failed call in `self.fault`, and sets `closed` unless the agent may be able to carry on."""
        self.fault = fault
        # An agent has ways round some faults: it compacts an overlong prompt, or does without a helper model.
        missing_helper = fault.status in (403, 404) and model_request.model != self._route.model
        is_not_understood = fault.kind == "invalid" and fault.is_in_reply
        if is_not_understood or (
            fault.kind in ("throttled", "transient", "withheld", "rejected") and not missing_helper
        ):
            self.closed.set()

    async def _send(self, exchange: Exchange, relay: _Relay, model_request: ModelRequest) -> Usage | None:
        """Makes one try of a model call, and gives its usage. Raises `CallFailure`; a refusal only sets `fault`."""
        try:
            if model_request.free:
                await exchange.receive(relay.on_progress)
                return Usage(cost_usd=0)
            said, usage = await exchange.make(relay.on_progress)
        except CallFailure as fault:
            if relay.response and fault.kind in ("throttled", "transient"):
                fault.kind = "broken"
            raise
        ending = said.message.call and said.message.call.ending
        self.fault = CallFailure("refused", "the model refused") if ending == "refused" else None
        self.cut_off = ending == "cut_off"
        self._unanswered += said.message.tool_calls
        self._has_had_a_turn |= bool(model_request.body.get("tools"))
        return usage
