"""Serves a task's own tools to its agent, as MCP servers that live as long as the trial."""

import asyncio
import contextlib
import functools
import json
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from actors.sandbox import Sandbox
from actors.workers.worker import driver
from orchestrator.models.metered_calls import current_meter
from orchestrator.worker.licensed_jobs import SeatRefused, back_offs


def _as_prose(result: str) -> str:
    """A tool's result, with a prefix if it would otherwise be valid JSON.

    Gemini CLI takes such a result, even a bare number, for structured content, and fails on it.
    """
    try:
        json.loads(result)
    except (ValueError, RecursionError):
        return result
    return f"Output: {result}"


@contextlib.asynccontextmanager
async def served(name: str, toolkit: Any, box: Sandbox, hidden: Sequence[Path]) -> AsyncIterator[str]:
    """Serves a toolkit as an MCP server for the block, and gives the server's URL on loopback.

    The server also answers, at the same path, on a Unix socket in the sandbox's `door` folder. `hidden` are the paths
    that the tools must not see. An exception in a tool interrupts the block and is raised from it, so that the agent is
    never graded on work that it could not do.
    """
    import uvicorn
    from mcp.server import MCPServer

    class Server(uvicorn.Server):
        def capture_signals(self) -> Any:
            return contextlib.nullcontext()

    meter, link, pauses = current_meter.get(), driver.get(), back_offs()
    faults: list[Exception] = []
    over = asyncio.Event()
    calls: set[asyncio.Task[str]] = set()

    async def wait(reason: str) -> None:
        """Backs off after a tool was refused a licence. The pause is off the agent's clock."""
        pause = next(pauses)
        link.tell(SeatRefused(reason, pause, keeps_seat=True))
        with meter.waiting():
            await asyncio.sleep(pause)

    def watched(tool: Callable[..., Awaitable[str]]) -> Callable[..., Awaitable[str]]:
        """Wraps a tool so that an exception in it interrupts the trial, and its calls can be cancelled at the end."""

        async def use(arguments: dict[str, Any]) -> str:
            try:
                return _as_prose(await tool(**arguments))
            except Exception as fault:
                if not (faults or over.is_set()):
                    alarm.reschedule(0)
                faults.append(fault)
                return "This tool has failed."

        @functools.wraps(tool)
        async def call(**arguments: Any) -> str:
            task = asyncio.create_task(use(arguments))
            calls.add(task)
            task.add_done_callback(calls.discard)
            return await task

        return call

    path, server = f"/{secrets.token_hex(16)}/mcp", MCPServer(name, log_level=None)
    async with toolkit.opened(box, hidden, wait) as tools:
        for tool in tools:
            server.add_tool(watched(tool), structured_output=False)
        app = server.streamable_http_app(streamable_http_path=path, json_response=True, stateless_http=True)
        web = Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
        door = socket.create_server(str(box.outside("door") / f"{name}.sock"), family=socket.AF_UNIX)
        with door, socket.create_server(("127.0.0.1", 0)) as loopback:
            serving = asyncio.create_task(web.serve([door, loopback]))
            try:
                async with asyncio.timeout(None) as alarm:
                    yield f"http://127.0.0.1:{loopback.getsockname()[1]}{path}"
            except Exception:
                if not faults:
                    raise
            finally:
                over.set()
                for task in calls:
                    task.cancel()
                web.should_exit = True
                await asyncio.gather(serving, *calls, return_exceptions=True)
    if faults:
        raise faults[0]
