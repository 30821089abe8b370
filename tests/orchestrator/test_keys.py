"""Golden keys. If one changes, every user's stored replies are bought again: fix the code, never the value."""

import pytest

from orchestrator.experiment import load
from orchestrator.grid.trials import Grid

QUESTIONS = {"kind": "questions", "path": "questions.jsonl"}
CHAT = {"kind": "chat", "model": "openai/m"}
EVERY_SETTING = {
    "kind": "chat",
    "model": "anthropic/m",
    "base_url": "http://127.0.0.1:9",
    "system": "Ω",
    "temperature": 0,
    "top_p": 0.5,
    "max_tokens": 5,
    "reasoning_effort": "low",
    "extra": {"b": [1], "a": None},
    "salt": "x",
}
COMMAND = {"kind": "command", "run": ["./solve.sh", "-v"], "sandbox": "none", "time_limit": 5, "files": ["solve.sh"]}


@pytest.fixture
def key(lab):
    lab.questions(1)
    lab.write("solve.sh", "#!/bin/sh\n")
    lab.write("mine.py", "import orchestrator\nclass Mine(orchestrator.Agent):\n  n: int\n  def solve(self, t): ...\n")
    for name, text in {"question.txt": "Transfer function?", "ta.txt": "1/s", "image.png": "x"}.items():
        lab.write(f"tree/level1/q1/q1_{name}", text)
    lab.write("tree/level1/q1/q1_netlist.txt", "R1 1 0 R1")

    def of(agent, environment=QUESTIONS):
        return (
            Grid(load({"environments": {"e": environment}, "agents": {"a": agent}, "repeats": 2})).trial(1).reply_key()
        )

    return of


@pytest.mark.parametrize(
    ("agent", "environment", "golden"),
    [
        (CHAT, QUESTIONS, "9e50fee592c21ac53664a07d949567f5"),
        (EVERY_SETTING, QUESTIONS, "4cfeb840ca37d20500759f23dc3e8fb8"),
        (COMMAND, QUESTIONS, "3f301efa4e07b65f4ee225ddc94bf3ca"),
        ({"kind": "./mine.py:Mine", "n": 1}, QUESTIONS, "425fdc009badb0e8944a74b1d2330afc"),
        (
            COMMAND,
            {"kind": "simulink", "engine": "octave", "select": {"id": "thermal-oven"}},
            "18e4bd95b068e1089381479ec7ceb2ed",
        ),
        (CHAT, {"kind": "circuits"}, "cbc812c60fa2fe0bce73d702253e40b4"),
        (CHAT, {"kind": "circuits", "select": {"format": "choice"}}, "e6307badc24d84c57870bddc2a89503c"),
        (CHAT, {"kind": "circuits", "bundled": "design", "select": {"level": 4}}, "3a8224092f4c8fb16eebeb294d8a554d"),
        (CHAT, {"kind": "circuits", "path": "tree", "input": "netlist"}, "fadc8c073e4750e397aa479adb491403"),
        (CHAT, {"kind": "circuits", "path": "tree"}, "d8b40c3f3557955648386922ddf1c6b6"),
    ],
)
def test_reply_keys_never_change(key, agent, environment, golden):
    assert key(agent, environment) == golden


def test_what_cannot_change_a_reply_is_not_in_its_key(key):
    operational = {"concurrency": 3, "api_key_env": "K", "price": {"input": 1, "output": 1}, "environments": ["e"]}
    assert key(CHAT | operational, QUESTIONS | {"grader": "symbolic"}) == key(CHAT)
    assert key(CHAT | {"temperature": 1}) == key(CHAT | {"temperature": 1.0}) != key(CHAT)


def test_an_address_from_the_environment_is_in_the_key(key, monkeypatch):
    explicit = key(CHAT | {"base_url": "http://127.0.0.1:9/v1/"})
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    assert key(CHAT) == explicit
