"""The agent keys that commit 74023bd computed, for every built-in agent and every environment.

If one changes, users' stored replies are bought again: fix the code, never the value.
"""

import pytest

from tests.support.keys import reply_keys
from tests.support.simuverity import install_checkout

QUESTIONS = {"kind": "questions", "path": "questions.jsonl"}
CHAT = {"kind": "chat", "model": "openai/m"}
SANDBOX = {"network": True, "env": {"A": "1"}, "secrets": ["S"], "mounts": ["solve.sh"], "workspace": "tree"}
SERVERS = {"near": {"run": ["sh", "solve.sh"], "env": {"B": "2"}}, "far": {"url": "http://127.0.0.1:9/mcp"}}
CODER = {"model": "m", "args": ["-v"], "max_cost_usd": 5, "time_limit": 60, "mcp_servers": SERVERS, **SANDBOX}
CLAUDE = {"kind": "claude-code", "model": "claude-opus-4-8"}
THEIRS = {"kind": "simuverity", "model": "m", "mcp_config": "solve.sh", "checkout": "checkout", "sandbox": "none"}
SIMUVERITY = {"kind": "simuverity", "path": "checkout", "sandbox": "none"}
OVEN = {"kind": "simulink", "select": {"id": "thermal-oven"}}
CIRCUIT = {"kind": "circuits", "input": "netlist", "limit": 1}
CASES = {
    "chat with a shell": (CHAT | {"tools": ["shell"]}, QUESTIONS),
    "chat with a shell, every setting": (CHAT | SANDBOX | {"tools": ["shell"], "max_turns": 3}, QUESTIONS),
    "chat in Docker": (CHAT | {"tools": ["shell"], "image": "python:3", "cpus": 1, "memory_mb": 512}, QUESTIONS),
    "chat with MCP": (CHAT | {"mcp_servers": SERVERS}, QUESTIONS),
    "claude-code": (CLAUDE, QUESTIONS),
    "claude-code, every setting": (CLAUDE | CODER | {"max_turns": 3, "reasoning_effort": "high"}, QUESTIONS),
    "codex": ({"kind": "codex", "model": "gpt-5.5"}, QUESTIONS),
    "codex, every setting": ({"kind": "codex", "reasoning_effort": "high"} | CODER, QUESTIONS),
    "gemini-cli": ({"kind": "gemini-cli", "model": "gemini-2.5-pro"}, QUESTIONS),
    "gemini-cli, every setting": ({"kind": "gemini-cli"} | CODER, QUESTIONS),
    "their claude-code": (THEIRS | {"harness": "claude-code"}, SIMUVERITY),
    "their codex": (THEIRS | {"harness": "codex", "env": {"A": "1"}, "simulation_limit": 60}, SIMUVERITY),
    "oracle": ({"kind": "oracle"}, QUESTIONS),
    "oracle with files": ({"kind": "oracle"}, OVEN),
    "nothing": ({"kind": "nothing"}, QUESTIONS),
    "replay": ({"kind": "replay", "path": "replies.jsonl"}, QUESTIONS),
    "an answer file": (CLAUDE, QUESTIONS | {"answer_file": "a.txt", "instructions": "Think."}),
    "simuverity": (CLAUDE, SIMUVERITY | {"toolboxes": {"XAERO": ["Simscape"]}}),
    "simuverity, batch": (CLAUDE, SIMUVERITY | {"access": "batch"}),
    "simulink in MATLAB": (CHAT | {"tools": ["task"]}, OVEN),
    "simulink, no simulation": (CLAUDE, OVEN | {"engine": "octave", "access": "no-simulation", "sandbox": "none"}),
    "simulink, no tools": (CHAT, OVEN | {"access": "none"}),
    "luanti": (CLAUDE, {"kind": "worlds", "select": {"id": "ruby"}}),
    "minecraft": (CLAUDE, {"kind": "worlds", "games": {"minecraft": {"release": "1"}}}),
    "nodal": ({"kind": "nodal"}, CIRCUIT),
    "dc-only": ({"kind": "dc-only"}, CIRCUIT),
    "terraria": (CLAUDE, {"kind": "worlds", "games": {"terraria": {"release": "1"}}}),
}
GOLDEN = {
    "chat with a shell": "e6051f8bab06c452652ccc52df487cca",
    "chat with a shell, every setting": "2deebe3424f78ecd072c8dc7b6987f50",
    "chat in Docker": "3fc32790b918824504d939cda0c819be",
    "chat with MCP": "9de83a2ba7d22f3b5c4ed70f75a51bd3",
    "claude-code": "751f15e1121752575d71fb21546de767",
    "claude-code, every setting": "1a98e9f6353f2cd996844906154e3009",
    "codex": "1d4e2733cc74fd0378984084be57bfd9",
    "codex, every setting": "3285c7c1b0bb8234b34068554e88ee1b",
    "gemini-cli": "433dfc58b4cd7c526cd68c87361fb02d",
    "gemini-cli, every setting": "22916cd5d177188170a5b71e4d773f3b",
    "their claude-code": "c984215af3cb58816612182e40d70d83",
    "their codex": "5aca8bbc31cd419d42ebf169c3d5554a",
    "oracle": "68390e0c0bc4211d083e6577af1c0814",
    "oracle with files": "6bcb422065c93bb53ff24b06d8d22d4d",
    "nothing": "5c97e55f5c6d0fb99fd0745d9e001f0c",
    "replay": "c1cff8d9a533e266f83c0791ca4cf7e9",
    "an answer file": "0eef94172ba3bc91eebe5f48f6113815",
    "simuverity": "00d7d4f886c6227b27a1fcfd36367d6f",
    "simuverity, batch": "4220210c89f1d9e6827f800767869f89",
    "simulink in MATLAB": "187b83d734e48c801fc4a05015c62503",
    "simulink, no simulation": "2fe6116bec987c1b49809662b2e805c6",
    "simulink, no tools": "d6b90048d8af399866b433da67455064",
    "luanti": "dbf736277622c1a4a5cb29687e160a5a",
    "minecraft": "6e536ab107e8322a1a83dac0ba0e2889",
    "nodal": "9fcc1611f8800c6db7e63f3b9af0c628",
    "dc-only": "ec588bae20c88f68c04f1e247260d3d1",
    "terraria": "97fe965ac799257e540f7d4f885a475a",
}


@pytest.mark.parametrize("case", CASES)
def test_a_released_key_never_changes(lab, case):
    lab.questions(1)
    lab.write("solve.sh", "#!/bin/sh\n")
    lab.write("tree/run.sh", "#!/bin/sh\n", executable=True)
    lab.write("tree/.settings", "x")
    lab.jsonl("replies.jsonl", [{"task": "t0", "reply": "0"}])
    install_checkout(lab, {"XAERO-07": "good"})
    agent, environment = CASES[case]
    assert reply_keys({"environments": {"e": environment}, "agents": {"a": agent}}) == [GOLDEN[case]]
