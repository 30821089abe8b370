"""The gateway, driven by a small stand-in for Claude Code, which is too large to install for every run."""

import itertools

import pytest

import orchestrator
from tests.support.coding_api import streamed
from tests.support.lab import verdicts
from tests.support.models import Stream

pytestmark = [pytest.mark.usefixtures("warm_ray"), pytest.mark.needs("bwrap", "node")]

PROGRAM = """
    #!/usr/bin/env node
    const prompt = require("fs").readFileSync(0, "utf8").split("\\n")[0];
    const post = (path, more) => fetch(`${process.env.ANTHROPIC_BASE_URL}/${path}`, {
      method: "POST",
      headers: { "x-api-key": process.env.ANTHROPIC_API_KEY, "content-type": "application/json" },
      body: JSON.stringify({ model: "m", max_tokens: 100, messages: [{ role: "user", content: prompt }], ...more }),
    });
    (async () => {
      const refused = [await post("v1/files"), await post("v1/messages", { tools: [{ type: "web_search_1" }] })];
      require("fs").writeFileSync("refused", refused.map((response) => response.status).join());
      let text, response;
      do {
        response = await post("v1/messages");
        text = await response.text();
        if (response.ok) require("fs").writeFileSync("a", prompt.split(" ")[1]);
        if (text.includes("hang")) await new Promise((wake) => setTimeout(wake, 600000));
      } while (text.includes("tool_use"));
      console.log(JSON.stringify({ type: "result", subtype: "success", is_error: !response.ok, result: "Done." }));
    })();
    """


def test_each_ending_is_metered_and_blamed_on_the_right_party(lab, models):
    def events(call, text):
        return streamed(call, text).events

    def ending(reason):
        return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 100}}

    scripts = {
        "Say 0": lambda call: [(429, {}), (500, {}), None, streamed(call, tool=("Bash", {})), streamed(call)],
        "Say 1": lambda call: itertools.repeat(streamed(call, tool=("Bash", {}))),
        "Say 2": lambda call: [streamed(call, "hang")],
        "Say 3": lambda call: [streamed(call, tool=("Bash", {})), (401, {"error": "revoked"})],
        "Say 4": lambda call: [(400, {"error": "prompt is too long: 1100 tokens > 1024 maximum"})],
        "Say 5": lambda call: itertools.repeat(Stream(events(call, "")[:2], broken=True)),
        "Say 6": lambda call: [Stream([*events(call, "")[:4], ending("max_tokens"), {"type": "message_stop"}])],
        "Say 7": lambda call: [Stream([*events(call, "")[:4], ending("refusal"), {"type": "message_stop"}])],
        "Say 8": lambda call: itertools.repeat(
            Stream([*events(call, "")[:4], ending("new"), {"type": "message_stop"}])
        ),
        "Say 9": lambda call: [Stream([{"type": "error", "error": {"type": "rate_limit_error"}}]), streamed(call)],
    }
    running = {}
    models.answer = lambda call: next(running.setdefault(call.prompt, iter(scripts[call.prompt](call))))
    lab.questions(10)
    lab.write("claude", PROGRAM, executable=True)
    agent = models.agent("m", kind="claude-code", program="./claude", max_cost_usd=0.005, time_limit=8)
    graded = {"sums": {"kind": "questions", "path": "questions.jsonl", "answer_file": "a"}}
    lab.experiment({"coder": agent}, graded, limits={"attempts": 2})
    assert list(verdicts(orchestrator.run("exp.yaml"), "status", "score", "metrics", "cost_usd").values()) == [
        ("scored", 1, [], 0.004),
        ("scored", 1, [("cost_limit", 1)], 0.006),
        ("scored", 1, [("timed_out", 1)], 0.002),
        ("error", None, [], 0.002),
        ("failed", 0, [("overlong", 1)], None),
        ("error", None, [], None),
        ("scored", 1, [("cut_off", 1)], 0.002),
        ("failed", 0, [("refused", 1)], 0.002),
        ("error", None, [], 0.002),
        ("scored", 1, [], 0.002),
    ]
    assert {call.headers["x-api-key"] for call in models.calls} == {"none"}
    run = orchestrator.show("exp.yaml", "coder", "t0")[0]["steps"][0]
    assert (lab.folder / run["files"]["refused"]).read_text() == "404,400"
    endings = [message["call"]["finish_reason"] for message in run["conversation"] if message["call"]]
    assert endings == ["", "", "", "tool_use", "end_turn"]


def test_an_mcp_server_that_does_not_start_is_an_error_before_any_call(lab, models):
    lab.questions(1)
    lab.write("claude", PROGRAM, executable=True)
    broken = {"tools": {"run": ["sh", "-c", "echo no licence >&2"]}}
    agent = models.agent("m", kind="claude-code", program="./claude", mcp_servers=broken)
    lab.experiment({"coder": agent}, limits={"attempts": 1})
    assert "did not start: no licence" in orchestrator.run("exp.yaml")["reason"][0].as_py()
    assert not models.calls
