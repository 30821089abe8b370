import sys

import pytest

import orchestrator
from tests.support.lab import verdicts

AGENTS = """
    import asyncio, os, time
    from orchestrator import Agent
    import words

    class Echo(Agent):
        suffix: str = ""

        def solve(self, task):
            return words.last(task.prompt) + self.suffix

    class Waiter(Agent):
        async def solve(self, task):
            await asyncio.sleep(600 if task.id == "t1" else 0)
            return None if task.id == "t2" else words.last(task.prompt)

    class Unruly(Agent):
        def solve(self, task):
            if task.id == "t7":
                os._exit(1)
            if task.id == "t8":
                time.sleep(600)
            return words.last(task.prompt)
    """


@pytest.fixture(autouse=True)
def _files(lab):
    lab.write("mine.py", AGENTS)
    lab.write("words.py", "def last(text):\n    return text.split()[-1]\n")
    lab.questions(3)


def test_a_plug_in_has_settings_and_is_keyed_by_all_its_files(lab, warm_ray):
    lab.experiment({"echo": {"kind": "./mine.py:Echo", "suffix": {"sweep": ["", "!"]}}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1, 1, 1, 0, 0, 0]
    lab.edit("exp.yaml", "./mine.py:Echo", "mine:Echo")
    assert orchestrator.plan("exp.yaml")["work"] == []
    lab.edit("words.py", "[-1]", "[0]")
    assert {redo["why"] for redo in orchestrator.plan("exp.yaml")["work"]} == {"the agent changed (its code)"}
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [0] * 6


def test_an_async_plug_in_is_stopped_at_its_limit(lab, warm_ray):
    lab.experiment({"waiter": {"kind": "./mine.py:Waiter", "time_limit": 0.5}}, limits={"attempts": 1})
    assert list(verdicts(orchestrator.run("exp.yaml"), "status", "reason").values()) == [
        ("scored", ""),
        ("failed", "out of time after 0.5 s"),
        ("error", "generate returned NoneType, not an Output or an Outcome"),
    ]


def test_a_crashing_or_hanging_item_does_not_take_down_its_batch(lab, warm_ray):
    lab.questions(400)
    lab.experiment({"unruly": {"kind": "./mine.py:Unruly", "time_limit": 2}}, limits={"attempts": 1})
    rows = verdicts(orchestrator.run("exp.yaml"), "status", "score", "attempts")
    assert rows.pop(("unruly", "t7")) == ("error", None, 1)
    assert rows.pop(("unruly", "t8")) == ("failed", 0, 1)
    assert set(rows.values()) == {("scored", 1, 1)}


@pytest.mark.slow
def test_the_users_own_folders_named_like_ours_break_nothing(lab):
    for package in ("actors", "environments"):
        lab.write(f"{package}/__init__.py", "")
    lab.write("environments/agent.py", AGENTS)
    lab.write("script.py", "import orchestrator\nprint(orchestrator.run('exp.yaml')['score'].to_pylist())\n")
    questions = {"kind": "questions", "path": "questions.jsonl", "grader": "symbolic", "method": "sympy"}
    lab.experiment({"echo": {"kind": "environments.agent:Echo"}}, {"sums": questions})
    assert lab.command("script.py", program=sys.executable).stdout == "[1.0, 1.0, 1.0]\n"


def test_a_default_file_is_keyed_a_slow_import_is_off_the_clock_and_prints_are_kept(lab, warm_ray):
    lab.write("reply.txt", "0")
    lab.write(
        "reader.py",
        """
        import pathlib, time
        from orchestrator import Agent, InputPath

        time.sleep(1.5)

        class Reader(Agent):
            reply: InputPath = pathlib.Path("reply.txt")

            def solve(self, task):
                print("reading")
                return self.reply.read_text()
        """,
    )
    lab.experiment({"reader": {"kind": "./reader.py:Reader", "time_limit": 1, "concurrency": 1}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1, 0, 0]
    assert orchestrator.show("exp.yaml", "reader", "t0")[0]["steps"][0]["transcript"] == "reading\n"
    lab.write("reply.txt", "1")
    assert {redo["why"] for redo in orchestrator.plan("exp.yaml")["work"]} == {"the agent changed (reply)"}
