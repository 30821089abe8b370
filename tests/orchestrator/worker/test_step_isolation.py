"""What one step does, returns or prints must harm no other step, and no score."""

import json
import math
import time
from collections import Counter

import pytest

import orchestrator
from orchestrator import BadInput
from tests.support.lab import running, verdicts, wait_until

pytestmark = pytest.mark.usefixtures("warm_ray")
ORACLE = {"oracle": {"kind": "oracle"}}


def test_no_step_sees_anothers_changes_to_its_inputs_or_settings(lab):
    lab.write(
        "words.py",
        """
        from orchestrator import Agent, Environment, File, Outcome, Step, Task

        WORDS, FILES = ["yes"], {"hint": File.of(b"yes")}

        def check(given):
            words, weights = given.hidden["words"], given.settings["weights"]
            return Outcome.scored(bool(words and weights) and words.pop() in given.reply.text and weights.pop())

        class Words(Environment):
            def tasks(self):
                return [Task(f"t{n}", "Say yes", files=FILES, hidden={"words": WORDS}) for n in range(200)]

            def steps(self, task):
                return [Step(check, reads=["words"], settings={"weights": [1]})]

        class Greedy(Agent):
            marks: list[str] = ["!"]

            def solve(self, task):
                return task.files.pop("hint").read_bytes().decode() + self.marks.pop() + task.id

        class Patient(Greedy):
            async def solve(self, task):
                return super().solve(task)
        """,
    )
    agents = {name: {"kind": f"./words.py:{name}"} for name in ("Greedy", "Patient")}
    lab.experiment(agents, {"words": {"kind": "./words.py:Words"}}, limits={"attempts": 1})
    assert Counter(orchestrator.run("exp.yaml")["score"].to_pylist()) == {1: 400}


@pytest.mark.parametrize(("kind", "concurrency"), [("Loader", 1), ("LateLoader", 8)])
def test_an_agent_with_a_list_among_its_settings_still_loads_once(lab, kind, concurrency):
    lab.questions(20)
    lab.write(
        "loader.py",
        """
        import asyncio, functools
        from orchestrator import Agent

        class Loader(Agent):
            stops: list[str] = []

            @functools.cached_property
            def model(self):
                print("loaded", file=open("loads", "a"))

            def solve(self, task):
                return self.model or task.prompt.split()[-1]

        class LateLoader(Loader):
            async def solve(self, task):
                await asyncio.sleep(0.2)
                return super().solve(task)
        """.replace("loads", str(lab.folder / "loads")),
    )
    lab.experiment({"loader": {"kind": f"./loader.py:{kind}", "concurrency": concurrency}})
    assert set(orchestrator.run("exp.yaml")["score"].to_pylist()) == {1}
    assert (lab.folder / "loads").read_text() == "loaded\n"


CROWD = """
    import asyncio, os, time
    from orchestrator import Agent, Output, Usage

    class Crowd(Agent):
        log: str
        fault: str

        async def solve(self, task):
            with open(self.log, "a") as log:
                print(task.id, file=log)
            while len(open(self.log).read().split()) < 32:
                await asyncio.sleep(0.02)
            if task.id == "t5":
                await getattr(self, self.fault)()
            await asyncio.sleep(0.5)
            return Output(task.prompt.split()[-1], usage=Usage(cost_usd=1))

        async def cancelled(self):
            raise asyncio.CancelledError

        async def cancels_itself(self):
            asyncio.current_task().cancel()

        async def interrupted(self):
            raise KeyboardInterrupt

        async def blocks(self):
            time.sleep(self.time_limit + 2)

        async def dies(self):
            if len(open(self.log).read().split()) == 32:
                os._exit(1)
    """


def crowd(lab, fault, **limits):
    lab.questions(32)
    lab.write("crowd.py", CROWD)
    log = lab.write("log", "")
    agent = {"kind": "./crowd.py:Crowd", "log": str(log), "fault": fault, "concurrency": 32, "time_limit": 4}
    lab.experiment({"crowd": agent}, limits=limits)
    return lambda: Counter(log.read_text().split())


@pytest.mark.parametrize("fault", ["cancelled", "cancels_itself", "interrupted", "blocks"])
def test_one_async_trials_fault_is_one_error_and_the_others_run_once(lab, fault):
    starts = crowd(lab, fault, attempts=1)
    rows = verdicts(orchestrator.run("exp.yaml"), "status", "score")
    assert rows.pop(("crowd", "t5")) == ("error", None)
    assert set(rows.values()) == {("scored", 1)}
    assert set(starts().values()) == {1}


def test_one_async_trials_many_short_blocks_are_none_of_the_others_time(lab):
    lab.questions(4)
    lab.write(
        "short.py",
        """
        import asyncio, time
        from orchestrator import Agent

        class Short(Agent):
            async def solve(self, task):
                while task.id == "t0":
                    time.sleep(0.15)
                    await asyncio.sleep(0)
                for _ in range(60):
                    await asyncio.sleep(0.01)
                return task.prompt.split()[-1]
        """,
    )
    lab.experiment({"short": {"kind": "./short.py:Short", "time_limit": 8}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [0, 1, 1, 1]


def test_many_trials_tiny_blocks_do_not_add_up_to_each_others_time(lab):
    lab.questions(60)
    lab.write(
        "tiny.py",
        """
        import asyncio, time
        from orchestrator import Agent

        class Tiny(Agent):
            async def solve(self, task):
                for _ in range(25):
                    time.sleep(0.007)
                    await asyncio.sleep(0)
                return task.prompt.split()[-1]
        """,
    )
    # Together the trials block for more than 10 s. Each has seconds to spare for a busy machine's stalls.
    lab.experiment({"tiny": {"kind": "./tiny.py:Tiny", "time_limit": 8, "concurrency": 60}})
    assert set(orchestrator.run("exp.yaml")["score"].to_pylist()) == {1}


def test_numbers_from_numpy_serve_as_limits(lab):
    bench = """
        import numpy as np
        from orchestrator import Environment, Outcome, Step, Task

        def check(given):
            return Outcome.scored(1)

        class Bench(Environment):
            def tasks(self):
                return [Task("t", "", time_limit=np.int64(60), solution="")]

            def steps(self, task):
                return [Step(check, time_limit=np.float32(60), licences={"A": np.int64(1)})]
        """
    lab.write("bench.py", bench)
    lab.experiment(ORACLE, {"e": {"kind": "./bench.py:Bench"}}, limits={"licences": {"A": 1}, "ledger": "ledger"})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1]


def test_attempts_that_are_lost_with_a_worker_are_counted_and_shown(lab):
    starts = crowd(lab, "dies")
    printed = lab.command("run", "exp.yaml").stdout
    assert "32 attempts ended with a worker" in printed
    assert "New spend: $32.00, plus runs of unknown cost" in printed
    assert verdicts(lab.trials(), "attempts") == {("crowd", task): (count,) for task, count in starts().items()}


def test_an_async_agent_that_never_stops_blocking_is_one_error(lab):
    lab.questions(1)
    agent = "class Stuck(orchestrator.Agent):\n    async def solve(self, task):\n        time.sleep(600)\n"
    lab.write("stuck.py", f"import orchestrator, time\n{agent}")
    lab.experiment({"stuck": {"kind": "./stuck.py:Stuck", "time_limit": 1}})
    (row,) = orchestrator.run("exp.yaml").to_pylist()
    assert (row["status"], row["attempts"], "blocked the event loop" in row["reason"]) == ("error", 1, True)


def test_an_agent_that_never_lets_go_of_the_interpreter_is_out_of_time(lab):
    lab.questions(1)
    agent = "class Hog(orchestrator.Agent):\n    def solve(self, task):\n        re.match('(a*)*b', 'a' * 99)\n"
    lab.write("hog.py", f"import orchestrator, re\n{agent}")
    lab.experiment({"hog": {"kind": "./hog.py:Hog", "time_limit": 1}})
    assert verdicts(orchestrator.run("exp.yaml"), "status", "reason") == {
        ("hog", "t0"): ("failed", "out of time after 1 s")
    }


WRONG_VALUES = {
    "Outcome('scored', score=7.0)": "7.0",
    "Outcome('scored', score=nan)": "nan",
    "Outcome('scored')": "None",
    "Outcome('failed', score=0.5)": "0.5",
    "Outcome('passed', score=1)": "passed",
    "Outcome.scored(1, output=Output(usage=Usage(cost_usd=nan)))": "cost_usd is nan",
    "Outcome.scored(1, output=Output(usage=Usage(cost_usd=-1)))": "cost_usd is -1",
    "Outcome.scored(1, output=Output(usage=Usage(cost_usd=inf)))": "cost_usd is inf",
    "Outcome.scored(1, output=Output(usage=Usage(input_tokens=10**30)))": f"input_tokens is {10**30}",
    "Outcome.scored(1, output=Output(usage=Usage(output_tokens=-5)))": "output_tokens is -5",
    "Outcome.scored(1, output=Output(usage={'cost_usd': 1}))": "not a Usage",
    "Outcome.scored(1, output=Output(files={'../x': File.of(b'')}))": "../x",
    "Outcome.scored(1, output=Output(files={'x': b''}))": "File.of",
    "Outcome.scored(1, output=Output(42))": "not text",
    "Outcome.scored(1, output='log')": "not an Output",
    "Outcome.scored(1, metrics={'x': 'high'})": "high",
    "Outcome.scored(1, metrics={str(n): n for n in range(10_001)})": "10,001 metrics",
}


def test_a_value_that_cannot_be_right_is_an_error_that_names_it(lab):
    lab.write(
        "wrong.py",
        f"""
        from math import inf, nan
        from orchestrator import Environment, File, Outcome, Output, Step, Task, Usage

        def check(given):
            return [{", ".join(WRONG_VALUES)}, Outcome.scored(1, metrics={{"x": nan}})][given.hidden["n"]]

        class Wrong(Environment):
            def tasks(self):
                return [Task(str(n), "", hidden={{"n": n}}, solution="") for n in range({len(WRONG_VALUES) + 1})]

            def steps(self, task):
                return [Step(check, reads=["n"])]
        """,
    )
    lab.experiment(ORACLE, {"wrong": {"kind": "./wrong.py:Wrong"}}, limits={"budget_usd": 1, "attempts": 1})
    *rows, sound = orchestrator.run("exp.yaml").to_pylist()
    assert sound["score"] == 1
    for row, named in zip(rows, WRONG_VALUES.values(), strict=True):
        assert (row["status"], row["score"], named in row["reason"]) == ("error", None, True), row["reason"]
    assert math.isfinite(orchestrator.plan("exp.yaml")["budget"]["spent_usd"])
    assert len(orchestrator.report("exp.yaml")) == 3


@pytest.mark.parametrize(
    ("task", "step", "message"),
    [
        ("'', time_limit=float('nan')", "", "time_limit must be a positive number"),
        ("'', time_limit=-1", "", "time_limit must be a positive number"),
        ("None", "", "prompt must be text"),
        ("'', files={'a': b''}", "", "must be a File"),
        ("''", ", time_limit=0", "time_limit must be a positive number"),
        ("''", ", licences={'X': -1}", "whole number of seats"),
    ],
)
def test_a_task_or_step_with_an_impossible_value_is_bad_input(lab, task, step, message):
    lab.write(
        "odd.py",
        f"""
        from orchestrator import Environment, Step, Task

        def check(given): ...

        class Odd(Environment):
            def tasks(self):
                return [Task("t", {task})]

            def steps(self, task):
                return [Step(check{step})]
        """,
    )
    lab.experiment(ORACLE, {"odd": {"kind": "./odd.py:Odd"}})
    with pytest.raises(BadInput, match=message):
        orchestrator.plan("exp.yaml")


def test_the_start_and_the_end_of_what_a_step_prints_are_kept(lab):
    lab.questions(1)
    lab.write(
        "chatty.py",
        """
        from orchestrator import Agent

        class Chatty(Agent):
            def solve(self, task):
                print("first")
                for _ in range(30):
                    print("x" * 2**20)
                for _ in range(20_000):
                    print("y")
                print("last")
                return "0"
        """,
    )
    lab.experiment({"chatty": {"kind": "./chatty.py:Chatty"}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1]
    transcript = orchestrator.show("exp.yaml", "chatty", "t0")[0]["steps"][0]["transcript"]
    assert transcript.startswith("first\n") and transcript.endswith("y\nlast\n")
    assert f"[{30 * (2**20 + 1) + 40_011 - 2**20:,} characters left out]" in transcript
    assert len(transcript) < 2**20 + 100


@pytest.mark.parametrize("options", ["start_new_session=True", "start_new_session=True, env={}"])
def test_a_plug_ins_child_in_a_session_of_its_own_ends_with_the_run(lab, options):
    mark = f"600.{time.time_ns()}"
    lab.questions(1)
    lab.write(
        "parent.py",
        f"""
        import subprocess, time
        from orchestrator import Agent

        class Parent(Agent):
            def solve(self, task):
                subprocess.Popen(["sleep", {json.dumps(mark)}], {options})
                subprocess.run("setsid sleep {mark} &", shell=True)
                time.sleep(1.5)
                return "0"
        """,
    )
    lab.experiment({"parent": {"kind": "./parent.py:Parent"}})
    try:
        assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1]
        wait_until(lambda: not running(mark), 60)
    finally:
        for process in running(mark):
            process.kill()


def test_a_resource_that_is_slow_to_close_holds_up_no_other_step(lab):
    lab.write(
        "slow.py",
        f"""
        import pathlib, time
        from orchestrator import Agent, Environment, Outcome, Resource, Step, Task

        CALLS, CLOSED = pathlib.Path("{lab.folder}/calls"), pathlib.Path("{lab.folder}/closed")

        class Steady(Agent):
            def solve(self, task):
                print(task.id, file=CALLS.open("a"))
                time.sleep(0 if CLOSED.exists() else 0.1)
                return str(len(CALLS.read_text().split()) < 2)

        class Worn(Resource):
            def healthy(self):
                return False

            def close(self):
                calls = len(CALLS.read_text().split())
                while not CLOSED.exists() and len(CALLS.read_text().split()) < calls + 3:
                    time.sleep(0.02)
                CLOSED.touch()

        def check(given):
            return Outcome.scored(1)

        class Slow(Environment):
            def tasks(self):
                return [Task(str(n), "") for n in range(200)]

            def steps(self, task):
                return [Step(check, needs=Worn())]
        """,
    )
    agents = {"steady": {"kind": "./slow.py:Steady", "concurrency": 1}}
    lab.experiment(agents, {"slow": {"kind": "./slow.py:Slow"}}, limits={"workers": 1})
    assert set(orchestrator.run("exp.yaml")["score"].to_pylist()) == {1}
    assert (lab.folder / "closed").exists()
