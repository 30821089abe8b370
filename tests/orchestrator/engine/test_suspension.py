"""Time that a process spends suspended is not the agent's, and a zero needs a clock without gaps."""

import contextlib
import signal
import time

import psutil
import pytest

import orchestrator
from tests.support.lab import is_forked_benchgrid, verdicts, wait_until

pytestmark = pytest.mark.slow
LIMIT, PAUSE = 8, 10
AGENTS = """
    import asyncio, os, time
    from orchestrator import Agent, Outcome

    def started(task, kind):
        with open("started", "a") as log:
            print(kind, task.id, file=log)

    class Plain(Agent):
        def solve(self, task):
            started(task, "plain")
            while not os.path.exists("go"):
                time.sleep(0.02)
            return task.prompt.split()[-1]

    class Waiting(Agent):
        async def solve(self, task):
            started(task, "waiting")
            while not os.path.exists("go"):
                await asyncio.sleep(0.02)
            return task.prompt.split()[-1]

    class OwnTimer(Agent):
        def solve(self, task):
            started(task, "own-timer")
            last = time.monotonic()
            while not os.path.exists("go"):
                last = time.monotonic()
                time.sleep(0.02)
            return Outcome.failed("my tool timed out") if time.monotonic() - last > 5 else task.prompt.split()[-1]
    """
COMMAND = "echo command t0 >>{0}/started; until [ -e {0}/go ]; do sleep 0.02; done; sleep 0.3; echo 0"


def is_ray(process):
    with contextlib.suppress(psutil.Error):
        return process.name().startswith("ray::")


def send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


@pytest.mark.parametrize(
    ("suspended", "kinds"),
    [
        ("driver", ["Plain"]),
        ("tree", ["Plain"]),
        ("tree", ["OwnTimer"]),
        ("tree", ["Waiting", "command"]),
        ("workers", ["Plain"]),
    ],
)
def test_a_suspension_longer_than_the_time_limit_gives_no_zero(lab, suspended, kinds):
    lab.questions(1)
    lab.write("agents.py", AGENTS)
    log = lab.write("started", "")
    command = {"kind": "command", "run": ["sh", "-c", COMMAND.format(lab.folder)], "sandbox": "none"}
    agents = {kind: command if kind == "command" else {"kind": f"./agents.py:{kind}"} for kind in kinds}
    lab.experiment({kind: agent | {"time_limit": LIMIT, "concurrency": 1} for kind, agent in agents.items()})
    process = lab.start("run", "exp.yaml", forked=True)
    wait_until(lambda: len(log.read_text().splitlines()) == len(kinds), process=process)
    found = lab.processes()
    (driver,) = filter(is_forked_benchgrid, found)
    tree = {*found, *(child for each in found if is_ray(each) for child in each.children(recursive=True))}
    workers = [each for each in tree if is_ray(each)]
    send(chosen := {"driver": [driver], "tree": tree, "workers": workers}[suspended], signal.SIGSTOP)
    if suspended == "driver":
        lab.write("go", "")
    time.sleep(PAUSE)
    lab.write("go", "")
    send(chosen, signal.SIGCONT)
    out, err = process.communicate()
    assert process.returncode == 0, out + err
    assert verdicts(lab.trials(), "score", "attempts") == {
        (kind, "t0"): (1, 2 if kind == "OwnTimer" else 1) for kind in kinds
    }


FLAKY = """
    import os
    from orchestrator import Agent, Outcome, Output, Usage

    class Flaky(Agent):
        folder: str

        def solve(self, task):
            print(task.id, file=open(f"{self.folder}/calls", "a"))
            paid = Output(task.prompt.split()[-1], usage=Usage(cost_usd=2))
            reason = {"t0": "out of time after 15 s", "t1": "it gave up"}.get(task.id)
            return Outcome.failed(reason, output=paid) if reason and not os.path.exists(f"{self.folder}/well") else paid
    """


def test_chosen_failed_trials_run_again_once_the_user_agrees(lab, warm_ray):
    lab.questions(3)
    lab.write("flaky.py", FLAKY)
    lab.experiment({"flaky": {"kind": "./flaky.py:Flaky", "folder": str(lab.folder)}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [0, 0, 1]
    lab.write("well", "")
    calls = lab.write("calls", "")
    refusal = lab.command("retry", "exp.yaml", "--reason", "Out of time", status=2).stderr
    assert "flaky on sums: 1 trial that cost $2.00, because you asked to retry it" in refusal
    assert "no failed trial matches" in lab.command("retry", "exp.yaml", "--task", "t2", status=2).stderr
    assert 'Did you mean "flaky"' in lab.command("retry", "exp.yaml", "--agent", "flakey", status=2).stderr
    assert orchestrator.plan("exp.yaml")["work"] == []

    for table in (orchestrator.retry("exp.yaml", reason="out of time", regenerate=True), orchestrator.run("exp.yaml")):
        rows = verdicts(table, "score", "attempts", "cost_usd")
        assert list(rows.values()) == [(1, 2, 4), (0, 1, 2), (1, 1, 2)]
    assert calls.read_text() == "t0\n"
    assert [change["task"] for change in orchestrator.diff("exp.yaml")["changes"]] == ["t0"]
    assert [step["status"] for step in orchestrator.show("exp.yaml", "flaky", "t0")[0]["steps"]][:2] == [
        "error",
        "done",
    ]


def test_a_trial_that_its_time_limit_cut_short_is_retried_from_its_agent(lab, warm_ray):
    lab.questions(1)
    script = f"[ -e {lab.folder}/well ] || {{ echo half; sleep 100; }}; echo 0"
    lab.experiment({"slow": {"kind": "command", "run": ["sh", "-c", script], "sandbox": "none", "time_limit": 2}})
    assert verdicts(orchestrator.run("exp.yaml"), "status", "score") == {("slow", "t0"): ("scored", 0)}
    lab.write("well", "")
    assert orchestrator.retry("exp.yaml", agent="slow")["score"].to_pylist() == [1]
