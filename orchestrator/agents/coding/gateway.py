"""The HTTP proxy through which a sandboxed coding agent reaches its model and its MCP servers.

The gateway adds the API key, which therefore never enters the sandbox, and puts every model call under the limits and
the meter.
"""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

import aiohttp
from aiohttp import web

from orchestrator.agents.coding import metering
from orchestrator.agents.model_agent import ModelAgent
from orchestrator.api import Usage
from orchestrator.limits.permits import CallRequest
from orchestrator.models import faults
from orchestrator.models.endpoint import ADDRESSES
from orchestrator.models.faults import CallFailure
from orchestrator.models.metered_calls import CallMeter
from orchestrator.models.parts import BYTES_PER_TOKEN

_LARGEST_REQUEST = 64 * 2**20
_LIKELY_OUTPUT = 4096
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=900)
_NOT_PASSED_ON = {
    *("host", "authorization", "x-api-key", "x-goog-api-key", "cookie", "set-cookie"),
    *("connection", "keep-alive", "upgrade", "transfer-encoding", "content-length", "content-encoding"),
    "accept-encoding",
}


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _NOT_PASSED_ON}


def _refusal(status: int, message: str) -> web.Response:
    """An error response of the gateway's own, shaped like a provider's."""
    error = {"type": "invalid_request_error", "code": status, "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)


def _free_port() -> int:
    # A sandbox that is granted the network shares this machine's ports.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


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
        async with aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True) as self._session:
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
        headers, content = _passed_on(request.headers) | server.headers(), await request.read()
        async with self._session.request(
            request.method,
            server.url,
            headers=headers,
            timeout=aiohttp.ClientTimeout(),
            data=content or None,
            allow_redirects=False,
        ) as upstream:
            response = web.StreamResponse(status=upstream.status, headers=_passed_on(upstream.headers))
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                await response.write(chunk)
        return response

    async def _forward_model_call(self, request: web.Request) -> web.StreamResponse:
        agent, content = self._agent, await request.read()
        model_request = metering.read_request(self._route.provider, request.match_info["path"], content)
        if model_request is None:
            return _refusal(404, "only model calls are passed on")
        if model_request.uses_the_web and not agent.network:
            return _refusal(400, "this trial has no network, so the provider's web tools are off")
        left = agent.max_cost_usd - self._meter.spent_usd if agent.max_cost_usd else 0
        if agent.max_cost_usd and left <= 0:
            self.at_cost_limit = True
            self.closed.set()
        if self.closed.is_set():
            return _refusal(400, "this trial is over")
        tokens = len(content) // BYTES_PER_TOKEN
        most_usd = agent.most_usd(tokens, model_request.max_tokens, model_request.model)
        permit = CallRequest(self._route, tokens + min(model_request.max_tokens, _LIKELY_OUTPUT), most_usd, left)
        try:
            if model_request.free:
                permit = permit._replace(tokens=0, most_usd=0)
            return await self._meter.call(permit, lambda: self._send(request, content, model_request))
        except CallFailure as fault:
            if not model_request.free:
                self._note_failure(fault, model_request)
            if fault.kind == "broken" and request.transport:
                request.transport.abort()
            return web.Response(status=fault.status or 400, text=fault.body, content_type="application/json")

    def _note_failure(self, fault: CallFailure, model_request: metering.ModelRequest) -> None:
        """Records a failed call in `self.fault`, and sets `closed` unless the agent may be able to carry on."""
        self.fault = fault
        # An agent has ways round some faults: it compacts an overlong prompt, or does without a helper model.
        missing_helper = fault.status in (403, 404) and model_request.model != self._route.model
        if fault.kind in ("throttled", "transient", "withheld", "rejected") and not missing_helper:
            self.closed.set()

    async def _send(
        self, request: web.Request, content: bytes, model_request: metering.ModelRequest
    ) -> tuple[web.StreamResponse, Usage | None]:
        """Makes one try of a model call, streams the answer to the agent, and gives the response and its usage.

        Raises `CallFailure` for an HTTP error, a failed connection or an empty answer. A refusal or an error inside a
        streamed answer only sets `fault`.
        """
        provider, key = self._route.provider, self._agent.key
        url = f"{self._route.base_url or ADDRESSES[provider]}/{request.match_info['path']}"
        headers = _passed_on(request.headers) | metering.credentials(provider, key)
        query = {name: value for name, value in request.query.items() if name != "key"}
        response, received = None, bytearray()
        try:
            async with self._session.post(
                url, params=query, headers=headers, data=content, allow_redirects=False
            ) as upstream:
                if upstream.status != 200:
                    # A provider may quote the key that it rejects.
                    body = (await upstream.text(errors="replace")).replace(key if key != "none" else "\0", "[key]")
                    raise faults.from_status(upstream.status, body, upstream.headers)
                async for chunk in upstream.content.iter_any():
                    received += chunk
                    self._meter.heard_at = self._meter.now()
                    if response is None:
                        response = web.StreamResponse(headers=_passed_on(upstream.headers))
                        await response.prepare(request)
                    await response.write(chunk)
        except (aiohttp.ClientError, ConnectionError, TimeoutError) as error:
            fault = faults.from_connection(error)
            raise CallFailure("broken", fault.reason, maybe_billed=True) if response else fault from None
        except asyncio.CancelledError:
            # Agents hang up as soon as they have read a stream's last event.
            if not (response and metering.has_last_event(bytes(received))):
                raise
        if response is None:
            raise CallFailure("transient", "the server's answer is empty")
        if model_request.free:
            return response, Usage(cost_usd=0)
        answer = metering.read_response(provider, bytes(received))
        self.fault = CallFailure("refused", "the model refused") if answer.refused else None
        self.cut_off = answer.cut_off
        if answer.error:
            self.fault = faults.from_status(400, answer.error, {})
            if self.fault.kind == "invalid":
                self.fault.kind = "broken"
        return response, answer.usage and self._agent.priced(answer.usage, model_request.model)
