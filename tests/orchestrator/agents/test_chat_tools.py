import json
import sys
import threading

import pytest

import orchestrator
from tests.support.lab import verdicts
from tests.support.machine import MCP_SERVER
from tests.support.models import tool_reply

pytestmark = [pytest.mark.usefixtures("warm_ray"), pytest.mark.needs("bwrap")]
PROVIDERS = pytest.mark.parametrize("provider", ["openai", "anthropic"])
FILE_GRADED = {"sums": {"kind": "questions", "path": "questions.jsonl", "answer_file": "a"}}


@PROVIDERS
def test_a_model_works_with_a_shell_and_mcp_servers(lab, models, mcp_url, provider):
    turns = iter(
        [
            ("shell", {"command": "echo 0 > /tmp/kept; echo oops >&2; exit 2"}),
            ("absent", {}),
            ("near__add", {"a": 1, "b": 2}),
            ("far__add", {"a": 3, "b": 4}),
            ("shell", {"command": "cat /tmp/kept > a"}),
        ]
    )
    models.answer = lambda call: tool_reply(call, *turn) if (turn := next(turns, None)) else "Done."
    servers = {"near": {"run": [sys.executable, str(MCP_SERVER)]}, "far": {"url": mcp_url}}
    lab.questions(1)
    lab.experiment({"model": models.agent(f"{provider}/m", tools=["shell"], mcp_servers=servers)}, FILE_GRADED)
    rows = verdicts(orchestrator.run("exp.yaml"), "score", "reason", "input_tokens", "cost_usd", "sandbox")
    assert rows == {("model", "t0"): (1, "expected 0, got 0", 6000, pytest.approx(0.012), "bubblewrap")}
    results = ["oops\\n\\n[exit status 2]", "no tool named absent", "the sum is 3", "the sum is 7", "(no output)"]
    for call, result in zip(models.calls[1:], results, strict=True):
        assert result in json.dumps(call.body["messages"][-1])
    assert "the sum is 7" in orchestrator.show("exp.yaml", "model", "t0")[0]["steps"][0]["transcript"]


def test_each_limit_stops_the_loop_and_its_files_are_still_graded(lab, models):
    def answer(call):
        if call.body["model"] == "long" and len(call.body["messages"]) > 1:
            return 400, {"error": {"code": "context_length_exceeded"}}
        return tool_reply(call, "shell", {"command": "echo 0 > a" + "; sleep 600" * (call.body["model"] == "slow")})

    models.answer = answer
    looping = {"tools": ["shell"], "max_tokens": 100}
    agents = {
        "turns": models.agent(max_turns=2, **looping),
        "cost": models.agent(max_cost_usd=0.008, **looping),
        "time": models.agent("openai/slow", time_limit=3, **looping),
        "long": models.agent("openai/long", **looping),
    }
    lab.questions(1)
    lab.experiment(agents, FILE_GRADED)
    assert list(verdicts(orchestrator.run("exp.yaml"), "score", "metrics", "cost_usd").values()) == [
        (1, [("turn_limit", 1)], 0.004),
        (1, [("cost_limit", 1)], 0.006),
        (1, [("timed_out", 1)], 0.002),
        (1, [("overlong", 1)], 0.002),
    ]


def test_a_broken_provider_or_server_is_an_error_that_keeps_its_cost(lab, models):
    models.answer = lambda call: (401, {}) if call.body["messages"][1:] else tool_reply(call, "shell", {"command": ":"})
    broken = {"broken": {"run": ["sh", "-c", "echo no licence >&2"]}}
    lab.questions(1)
    lab.experiment({"a": models.agent(tools=["shell"]), "b": models.agent(mcp_servers=broken)}, limits={"attempts": 1})
    assert list(verdicts(orchestrator.run("exp.yaml"), "status", "reason", "cost_usd").values()) == [
        ("error", "HTTP 401: {}", 0.002),
        ("error", 'ConnectionError: the MCP server "broken" did not start: no licence', None),
    ]


def test_a_provider_that_stalls_until_the_time_limit_is_an_error(lab, models):
    over = threading.Event()
    models.answer = lambda call: over.wait(60) and "" if call.body["messages"][1:] else tool_reply(call, "shell", {})
    lab.questions(1)
    lab.experiment({"a": models.agent(tools=["shell"], time_limit=3)}, limits={"attempts": 1})
    assert verdicts(orchestrator.run("exp.yaml"), "status", "cost_usd") == {("a", "t0"): ("error", 0.002)}
    over.set()
