"""2,000 model calls of 1 s at concurrency 200, against the ideal and a bare client.

See docs/reference/benchmarks.md.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from aiohttp import web

TARGET = 1.15
EXPERIMENT = """
environments: {{calls: {{kind: questions, path: questions.jsonl}}}}
agents:
  model: {{kind: chat, model: openai/m, base_url: "{url}", concurrency: {concurrency}, price: {{input: 1, output: 1}},
          max_tokens: 100}}
"""


class Server:
    """Answers each call after a second, and times from the first call's arrival to the last answer."""

    def __init__(self) -> None:
        self.arrivals: list[float] = []

    async def answer(self, request: web.Request) -> web.Response:
        self.arrivals.append(time.perf_counter())
        prompt = (await request.json())["messages"][-1]["content"]
        await asyncio.sleep(1)
        self.last = time.perf_counter()
        choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": prompt.split()[-1]}}
        return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 1}})

    def seconds(self, calls: int) -> float:
        """The time that the calls since the last reading took, of which there must be `calls`."""
        arrivals, self.arrivals = self.arrivals, []
        assert len(arrivals) == calls
        return self.last - arrivals[0]


async def bare(url: str, calls: int, concurrency: int) -> None:
    """Makes the calls with aiohttp alone, which shows what this machine can do."""

    async def slot(first: int) -> None:
        for _ in range(first, calls, concurrency):
            async with session.post(f"{url}/chat/completions", json={"messages": [{"content": "Say 1"}]}) as response:
                await response.read()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*map(slot, range(concurrency)))


async def benchgrid(url: str, calls: int, concurrency: int, overrides: list[str]) -> None:
    """Makes the calls through `benchgrid run`, and checks that every trial scored."""
    with tempfile.TemporaryDirectory() as folder:
        rows = (json.dumps({"id": f"t{n}", "question": f"Say {n}", "answer": str(n)}) + "\n" for n in range(calls))
        Path(folder, "questions.jsonl").write_text("".join(rows))
        Path(folder, "calls.yaml").write_text(EXPERIMENT.format(url=url, concurrency=concurrency))
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("benchgrid"), "run", "calls.yaml", "--json", *overrides),
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": folder},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
        (cell,) = json.loads((await process.communicate())[0])["cells"]
        assert (cell["scored"], cell["score"]) == (calls, 1)


async def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, default=200)
    parser.add_argument("overrides", nargs="*", help="for the experiment, such as limits.budget_usd=100")
    options, server, app = parser.parse_args(), Server(), web.Application()
    app.router.add_post("/v1/chat/completions", server.answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    url, ideal = f"http://127.0.0.1:{runner.addresses[0][1]}/v1", options.calls / options.concurrency
    await bare(url, options.calls, options.concurrency)
    peer = server.seconds(options.calls)
    await benchgrid(url, options.calls, options.concurrency, options.overrides)
    ours = server.seconds(options.calls)
    await runner.cleanup()
    print(f"A bare client: {peer:.2f} s. Benchgrid: {ours:.2f} s, {ours / peer:.3f} times that.")
    print(f"Against the ideal {ideal:g} s: {ours / ideal:.3f} (target {TARGET})")
    return ours <= TARGET * ideal


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
