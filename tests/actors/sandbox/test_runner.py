import asyncio
import shutil
import socket
import sys
from pathlib import Path

import pytest

import orchestrator
from actors.sandbox import SandboxError, SandboxRunner
from orchestrator import BadInput, File
from tests.support.lab import verdicts
from tests.support.machine import CHECKOUT

BENCH = """
    from actors.sandbox import SandboxRunner
    from orchestrator import Environment, Outcome, Step, Task

    def grade(given):
        command = [given.settings["program"], "main"]
        finished = given.resource.run(command, files={"main": given.reply.text}, stdin="21\\n", time_limit=4)
        if finished.timed_out:
            return Outcome.failed("it timed out")
        return Outcome.scored(finished.stdout.split() == [b"42"])

    class Doubling(Environment):
        replies: dict[str, str]
        program: str = "sh"
        sandbox: str | None = None
        image: str | None = None

        def tasks(self):
            return [Task(name, "Double a number.", solution=reply) for name, reply in self.replies.items()]

        def steps(self, task):
            return [Step(grade, needs=SandboxRunner(self.sandbox, self.image), settings={"program": self.program})]
    """
ORACLE = {"oracle": {"kind": "oracle"}}
RIGHT = "read n; echo $((2 * n))"


def sweep(lab, agents=ORACLE, **settings):
    lab.write("bench.py", BENCH)
    lab.experiment(agents, {"e": {"kind": "./bench.py:Doubling", **settings}}, limits={"attempts": 1})
    return verdicts(orchestrator.run("exp.yaml"), "status", "score", "reason")


def test_a_plug_in_scores_code_that_runs_in_a_sandbox(lab, warm_ray, confined):
    truth = lab.write("truth.txt", "42")
    replies = {"right": RIGHT, "wrong": "echo 41", "endless": "while :; do :; done", "peeking": f"cat {truth}"}
    assert sweep(lab, replies=replies, **confined) == {
        ("oracle", "right"): ("scored", 1, ""),
        ("oracle", "wrong"): ("scored", 0, ""),
        ("oracle", "endless"): ("failed", 0, "it timed out"),
        ("oracle", "peeking"): ("scored", 0, ""),
    }


def test_a_program_that_is_not_installed_is_an_error_and_no_zero(lab, warm_ray, confined):
    ((status, score, reason),) = sweep(lab, replies={"right": RIGHT}, program="absent-shell", **confined).values()
    assert (status, score) == ("error", None)
    assert "absent-shell" in reason


def test_no_agent_is_paid_if_no_sandbox_can_be_made(lab, warm_ray, docker_client, models):
    with pytest.raises(BadInput, match="Docker has no image absent-image"):
        sweep(lab, {"gpt": models.agent()}, replies={"right": RIGHT}, image="absent-image")
    assert not models.calls


def test_each_run_has_a_new_workspace_and_no_network_or_variables_of_ours(confined, monkeypatch, tmp_path):
    monkeypatch.setenv("OURS", "visible")
    (tmp_path / "c").write_text("c")
    runner = SandboxRunner(**confined)
    script = File.of(b"#!/bin/sh\ncat a in/b c -; touch left; exit 3", executable=True)
    first = runner.run(["./run"], files={"run": script, "a": "a", "in/b": b"b", "c": tmp_path / "c"}, stdin="é")
    assert (first.status, first.stdout.decode()) == (3, "abcé")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]} && echo connected"
        assert runner.run(["bash", "-c", f"ls; echo $OURS; {connect}"]).stdout == b"\n"
    assert runner.run(["yes"], output_limit=100).overflowed


@pytest.mark.needs("bwrap")
def test_python_runs_within_its_memory_limit_and_cannot_see_the_bundled_environments(monkeypatch):
    # As when Benchgrid is installed in the same environment as Python.
    monkeypatch.setattr("actors.sandbox.installs._install", lambda _: [CHECKOUT, Path(sys.base_prefix)])
    runner = SandboxRunner(memory_mb=200, hidden=[CHECKOUT / "docs"])
    listing = f"import os; print([bool(os.listdir('{CHECKOUT}/' + n)) for n in ('actors', 'environments', 'docs')])"
    assert runner.run(["python3", "-c", listing]).stdout == b"[True, False, False]\n"
    monkeypatch.undo()
    assert b"MemoryError" in runner.run(["python3", "-c", "bytearray(2**29)"]).stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sandbox": "docker"}, "needs an `image`"),
        ({"sandbox": "bubblewrap", "image": "python:3"}, "is used only with"),
        ({"image": "python.sif"}, "absolute path"),
        ({"sandbox": "dokcer"}, "Choose from"),
        ({}, "bubblewrap is not installed"),
    ],
)
def test_there_is_no_fallback_from_a_sandbox_that_cannot_be_made(settings, message, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **options: None if name == "bwrap" else which(name, **options))
    with pytest.raises(OSError, match=message):
        SandboxRunner(**settings).require()
    with pytest.raises(SandboxError, match=message):
        SandboxRunner(**settings).run(["sh", "-c", ":"])


@pytest.mark.needs("bwrap")
def test_it_can_be_required_within_an_event_loop():
    async def notebook_cell():
        SandboxRunner().require()

    asyncio.run(notebook_cell())
