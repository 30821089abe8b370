"""A real model on loopback. Set LOCAL_MODEL to a GGUF file of SmolLM2-135M-Instruct, with llama-server on the PATH."""

import contextlib
import os
import subprocess
import urllib.request

import pytest

from tests.support.lab import verdicts, wait_until
from tests.support.tracked import free_port

pytestmark = [pytest.mark.lengthy, pytest.mark.skipif("LOCAL_MODEL" not in os.environ, reason="LOCAL_MODEL is not set")]


@pytest.fixture
def url():
    address = f"http://127.0.0.1:{(port := free_port())}"
    options = ["--model", os.environ["LOCAL_MODEL"], "--port", str(port), "--ctx-size", "512", "--threads", "1"]

    def ready():
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{address}/health"):
            return True

    with subprocess.Popen(["llama-server", "--offline", *options], stderr=subprocess.DEVNULL) as server:
        wait_until(ready)
        yield address
        server.kill()


def test_a_small_sweep_in_both_wire_formats(lab, url):
    questions = {"paris": "What is the capital of France?", "story": "Tell a long story.", "long": "word " * 2000}
    lab.jsonl("questions.jsonl", ({"id": name, "question": text, "answer": "-"} for name, text in questions.items()))
    shared = {"kind": "chat", "temperature": 0, "max_tokens": 16}
    agents = {
        "openai": {"model": "openai/smol", "base_url": f"{url}/v1", **shared},
        "anthropic": {"model": "anthropic/smol", "base_url": url, **shared},
    }
    lab.experiment(agents)
    lab.command("run", "exp.yaml")
    rows = verdicts(lab.trials(), "score", "metrics", "output_tokens")
    for name in agents:
        assert "Paris" in lab.command("show", "exp.yaml", name, "paris").stdout.partition("Reply")[2]
        assert rows[name, "story"] == (0, [("cut_off", 1)], 16)
        assert rows[name, "long"] == (0, [("overlong", 1)], 0)
