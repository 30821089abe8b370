"""The whole command, stopped in every way that real sweeps are."""

import contextlib
import os
import random
import re
import signal
import sys
import threading
import time
from collections import Counter

import psutil
import pytest

from orchestrator.store.steps import Store
from tests.support.lab import wait_until
from tests.support.machine import unshared
from tests.support.tracked import runs

pytestmark = pytest.mark.slow


def stored_replies(lab):
    store = Store(lab.folder / "results", "exp")
    return {store.output(record).text for record in store.done.values() if record.result.stage == "generate"}


def test_sigkill_at_random_moments_repeats_only_steps_in_flight(lab, models):
    tasks, concurrency, draw = 60, 3, random.Random(2)
    models.answer = lambda call: time.sleep(0.15) or call.prompt.split()[-1]
    lab.questions(tasks)
    lab.experiment({"gpt": models.agent(concurrency=concurrency)}, mlflow={})
    database = lab.folder / "mlruns/mlflow.db"
    moments = [
        lambda: True,
        lambda: len(lab.processes()) >= 4,
        *[lambda calls=calls: len(models.calls) >= calls for calls in sorted(draw.sample(range(1, tasks - 10), 3))],
        lambda: len(stored_replies(lab)) == tasks and database.exists() and runs(database, "exp-trials"),
    ]
    for number, moment in enumerate(moments):
        safe, calls = stored_replies(lab), len(models.calls)
        # The first three show that an ordinary driver leaves no process, as it starts and as it works.
        driver = lab.start("run", "exp.yaml", forked=number >= 3)
        wait_until(moment, 300, process=driver)
        time.sleep(draw.uniform(0, 0.3))
        driver.kill()
        driver.communicate()
        lab.require_no_process_left()
        asked = {call.prompt.split()[-1] for call in models.calls[calls:]}
        assert not asked & safe
        assert len(asked - stored_replies(lab)) <= concurrency

    lab.command("run", "exp.yaml", forked=False)
    assert [(row["task"], row["score"]) for row in lab.trials().to_pylist()] == [(f"t{n}", 1) for n in range(tasks)]
    assert sorted((run.name, run.status) for run in runs(database, "exp")) == [
        ("gpt on sums", "FINISHED"),
        ("revision 1", "FINISHED"),
    ]
    trials = runs(database, "exp-trials")
    assert sorted(run.params["task"] for run in trials) == sorted(f"t{n}" for n in range(tasks))
    assert {(run.status, run.metrics["score"]) for run in trials} == {("FINISHED", 1)}
    assert not lab.processes()


def test_a_killed_driver_leaves_no_agent_program_behind(lab):
    lab.questions(2)
    script = f"setsid sleep 600 & touch {lab.folder}/started; sleep 600"
    lab.experiment({"tool": {"kind": "command", "run": ["sh", "-c", script], "sandbox": "none"}})
    driver = lab.start("run", "exp.yaml")
    wait_until((lab.folder / "started").exists, process=driver)
    driver.kill()
    driver.communicate()
    lab.require_no_process_left()


def test_a_ray_whose_helper_is_too_slow_to_start_is_started_again(lab):
    def helpers():
        with contextlib.suppress(psutil.Error):
            raylets = [child for child in psutil.Process(driver.pid).children() if child.name() == "raylet"]
            found = [helper for raylet in raylets for helper in raylet.children()]
            return [helper for helper in found if re.search("runtime_?env", str(helper.cmdline()[:6]), re.IGNORECASE)]

    lab.questions(1)
    lab.experiment({"oracle": {"kind": "oracle"}})
    driver = lab.start("run", "exp.yaml")
    wait_until(helpers, process=driver)[0].suspend()
    out, err = driver.communicate(timeout=300)
    assert driver.returncode == 0, out + err
    assert lab.trials()["score"].to_pylist() == [1]
    lab.require_no_process_left()


def test_a_killed_worker_costs_only_its_own_steps(lab):
    lab.questions(6)
    lab.write(
        "slow.py",
        """
        import os, time
        from orchestrator import Agent

        class Slow(Agent):
            def solve(self, task):
                with open("log", "a") as log:
                    print(os.getpid(), task.id, file=log)
                while not os.path.exists("go"):
                    time.sleep(0.02)
                return task.prompt.split()[-1]
        """,
    )
    log = lab.write("log", "")
    lab.experiment({"slow": {"kind": "./slow.py:Slow", "concurrency": 2}})
    driver = lab.start("run", "exp.yaml", forked=True)
    wait_until(lambda: len(log.read_text().split()) == 4, process=driver)
    worker, task = log.read_text().split()[:2]
    psutil.Process(int(worker)).kill()
    lab.write("go", "")
    driver.communicate()
    assert driver.returncode == 0
    assert Counter(log.read_text().split()[1::2]) == Counter([*(f"t{n}" for n in range(6)), task])
    assert set(lab.trials()["score"].to_pylist()) == {1}


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGTERM, signal.SIGINT]], ids=["once", "twice"])
def test_an_interrupt_keeps_what_finishes_and_a_second_stops_at_once(lab, models, signals):
    answer = threading.Event()
    models.answer = lambda call: answer.wait(120) and call.prompt.split()[-1]
    lab.questions(10)
    lab.experiment({"gpt": models.agent(concurrency=2)})
    driver = lab.start("run", "exp.yaml", start_new_session=True)
    wait_until(lambda: len(models.calls) == 2, process=driver)
    # A terminal sends Ctrl-C to the whole foreground group.
    (os.killpg if signals[0] == signal.SIGINT else os.kill)(driver.pid, signals[0])
    next(line for line in driver.stderr if line.startswith("Stopping"))
    if signals[1:]:
        os.killpg(driver.pid, signals[1])
    else:
        answer.set()
    out, _ = driver.communicate()
    answer.set()
    assert driver.returncode == 130
    assert "Revision 1 is interrupted" in out
    assert (len(models.calls), len(stored_replies(lab))) == (2, 0 if signals[1:] else 2)
    assert not lab.processes()


def test_a_second_run_of_one_experiment_is_refused_and_another_experiment_is_not(lab, models):
    answer = threading.Event()
    models.answer = lambda call: answer.wait(120) and call.prompt.split()[-1]
    lab.questions(2)
    lab.experiment({"gpt": models.agent()})
    lab.experiment({"oracle": {"kind": "oracle"}}, file="other.yaml")
    first = lab.start("run", "exp.yaml", forked=True)
    wait_until(lambda: models.calls, process=first)
    assert "already running" in lab.command("run", "exp.yaml", status=2).stderr
    lab.command("run", "other.yaml")
    answer.set()
    first.communicate()
    assert lab.trials()["score"].to_pylist() == lab.trials("other")["score"].to_pylist() == [1, 1]


@pytest.mark.needs("unshare", "mount")
def test_a_full_disk_loses_nothing_committed(lab, models):
    tasks, concurrency = 60, 2
    models.answer = lambda call: f"{'x' * 10_000} <answer>{call.prompt.split()[-1]}</answer>"
    lab.questions(tasks)
    lab.experiment({"gpt": models.agent(concurrency=concurrency)}, limits={"grace_seconds": 1})
    script = 'mkdir small; mount -t tmpfs -o size=400k none small; "$@"; status=$?; cp -r small results; exit $status'
    prefix = [*unshared("mount"), "sh", "-c", script, "sh"]
    # Only root's forks can enter another namespace.
    full = lab.command("run", "exp.yaml", "store=small", prefix=prefix, forked=os.geteuid() == 0, status=1)
    assert "No space left on device" in full.stderr
    safe, calls = stored_replies(lab), len(models.calls)
    assert 0 < len(safe) < tasks
    assert calls - len(safe) <= concurrency

    lab.command("run", "exp.yaml")
    assert len(models.calls) - calls == tasks - len(safe)
    assert lab.trials()["score"].to_pylist() == [1] * tasks


def test_a_run_with_nothing_to_do_starts_no_ray_and_rebuilds_the_table(lab):
    lab.questions(2)
    lab.experiment({"oracle": {"kind": "oracle"}})
    lab.command("run", "exp.yaml")
    before = lab.trials()
    (lab.folder / "results/exp/trials.arrow").unlink()
    lab.write("again.py", "import sys, orchestrator\norchestrator.run('exp.yaml')\nprint('ray' in sys.modules)\n")
    assert lab.command("again.py", program=sys.executable).stdout == "False\n"
    assert lab.trials() == before
