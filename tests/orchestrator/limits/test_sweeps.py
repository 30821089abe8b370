"""Whole sweeps against a server that misbehaves, and under a budget."""

import itertools
import random
import threading
import time
from collections import Counter

import pytest

import orchestrator
from orchestrator import BadInput
from tests.support.lab import verdicts, wait_until

pytestmark = pytest.mark.usefixtures("warm_ray")
CALL_USD = 0.002


class Crowd:
    """Wraps a server's `answer`, and counts the most calls that it had at once."""

    def __init__(self, answer):
        self.answer, self.now, self.most, self.lock = answer, 0, 0, threading.Lock()

    def __call__(self, call):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
        try:
            return self.answer(call)
        finally:
            with self.lock:
                self.now -= 1


def test_every_trial_is_scored_through_faults_within_the_shared_limits(lab, models):
    draw = random.Random(1)
    faults = [(429, {}, {"Retry-After": "0.1"})] * 15 + [(500, {})] * 15 + [None] * 5

    def answer(call):
        time.sleep(0.05)
        return faults[roll] if (roll := draw.randrange(100)) < len(faults) else call.prompt.split()[-1]

    models.answer = crowd = Crowd(answer)
    lab.questions(40)
    agents = {"a": models.agent(concurrency=16), "b": models.agent(concurrency=16, salt="b")}
    lab.experiment(agents, limits={"endpoints": {"openai/small": {"concurrency": 3, "requests_per_minute": 1500}}})
    table = orchestrator.run("exp.yaml")
    assert table["score"].to_pylist() == [1] * 80
    assert table["cost_usd"].to_pylist() == [CALL_USD] * 80
    assert crowd.most <= 3
    # Only the first calls can be late for their permits, while a connection is made.
    assert (len(models.calls) - 4) / (models.calls[-1].at - models.calls[0].at) <= 1500 / 60


def test_waiting_for_retry_after_uses_neither_the_time_limit_nor_an_attempt(lab, models):
    answers = iter([(429, {}, {"Retry-After": "1"})] * 6 + ["0"])
    models.answer = lambda call: next(answers)
    lab.questions(1)
    lab.experiment({"a": models.agent(time_limit=5)}, limits={"attempts": 1})
    (row,) = orchestrator.run("exp.yaml").to_pylist()
    assert (row["score"], row["attempts"], row["queued_seconds"] >= 6) == (1, 1, True)
    assert all(later.at - earlier.at >= 1 for earlier, later in itertools.pairwise(models.calls))


@pytest.mark.parametrize("status", [401, 404])
def test_a_bad_key_or_model_pauses_its_agent_after_a_few_calls(lab, models, capsys, status):
    models.answer = lambda call: (status, {}) if call.body["model"] == "bad" else call.prompt.split()[-1]
    lab.questions(50)
    lab.experiment({"bad": models.agent("openai/bad"), "good": models.agent()})
    statuses = Counter((row["agent"], row["status"]) for row in orchestrator.run("exp.yaml").to_pylist())
    assert statuses["good", "scored"] == 50
    assert 3 <= statuses["bad", "error"] == len(models.calls) - 50 == 50 - statuses["bad", "pending"] <= 10
    assert (
        f"Paused agent bad until the next run: 3 calls in a row were rejected: HTTP {status}" in capsys.readouterr().err
    )
    models.answer = lambda call: call.prompt.split()[-1]
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1] * 100


def test_64_calls_in_flight_stay_within_the_budget_as_a_paired_sample_and_go_on_when_it_is_raised(lab, models):
    full = threading.Event()

    def answer(call):
        if crowd.now == 64:
            full.set()
        return full.wait(60) and call.prompt.split()[-1]

    models.answer = crowd = Crowd(answer)
    lab.questions(80)
    agents = {name: models.agent(concurrency=32, max_tokens=100, salt=name) for name in "ab"}
    lab.experiment(agents, limits={"budget_usd": 0.2})
    rows = verdicts(orchestrator.run("exp.yaml"), "status")
    assert crowd.most == 64
    assert 0.2 - 3 * CALL_USD <= len(models.calls) * CALL_USD <= 0.2
    assert {(rows["a", task], rows["b", task]) for _, task in rows} == {(("scored",),) * 2, (("pending",),) * 2}

    calls = len(models.calls)
    orchestrator.run("exp.yaml")
    assert len(models.calls) == calls
    assert orchestrator.plan("exp.yaml")["budget"]["spent_usd"] == pytest.approx(calls * CALL_USD)
    assert orchestrator.run("exp.yaml", "limits.budget_usd=1")["score"].to_pylist() == [1] * 160
    assert len(models.calls) == 160


def test_calls_that_were_dropped_or_in_flight_at_a_kill_count_against_the_budget(lab, models):
    release = threading.Event()
    models.answer = lambda call: release.wait(60) and (None if len(models.calls) == 6 else call.prompt.split()[-1])
    lab.questions(20)
    lab.experiment({"a": models.agent(concurrency=4, max_tokens=100)}, limits={"budget_usd": 0.03})
    driver = lab.start("run", "exp.yaml", forked=True)
    wait_until(lambda: len(models.calls) == 4, process=driver)
    driver.kill()
    driver.communicate()
    lab.require_no_process_left()
    release.set()
    printed = lab.command("run", "exp.yaml", status=1).stdout
    assert 12 <= len(models.calls) <= 15
    assert "in calls that left no record" in printed and "Stopped by the budget" in printed


def test_a_loop_under_a_budget_needs_a_cost_limit(lab, models):
    lab.questions(1)
    lab.experiment({"a": models.agent(tools=["shell"])}, limits={"budget_usd": 1})
    with pytest.raises(BadInput, match="Set max_cost_usd"):
        orchestrator.run("exp.yaml")
