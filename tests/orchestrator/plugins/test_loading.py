import subprocess
import sys

import pytest

import orchestrator
from tests.support.keys import reply_keys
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
    lab.experiment({"waiter": {"kind": "./mine.py:Waiter", "time_limit": 2.5}}, limits={"attempts": 1})
    assert list(verdicts(orchestrator.run("exp.yaml"), "status", "reason").values()) == [
        ("scored", "expected 0, got 0"),
        ("failed", "out of time after 2.5 s"),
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

        time.sleep(3)

        class Reader(Agent):
            reply: InputPath = pathlib.Path("reply.txt")

            def solve(self, task):
                print("reading")
                return self.reply.read_text()
        """,
    )
    lab.experiment({"reader": {"kind": "./reader.py:Reader", "time_limit": 2.5, "concurrency": 1}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1, 0, 0]
    assert orchestrator.show("exp.yaml", "reader", "t0")[0]["steps"][0]["transcript"] == "reading\n"
    lab.write("reply.txt", "1")
    assert {redo["why"] for redo in orchestrator.plan("exp.yaml")["work"]} == {"the agent changed (reply)"}


@pytest.mark.parametrize(
    ("init", "imports"),
    [
        ("from bench import units", "from bench import units"),
        ("import bench.units", "import bench; units = bench.units"),
        ("import bench.units as units", "from bench import units"),
        ("from . import units\nimport bench\nsame = bench.units", "from bench import same as units"),
        ("from bench.deep.more import units", "from bench import units"),
        ("__all__ = ['units']", "from bench import *"),
        ("", "import importlib; units = importlib.import_module('bench.units')"),
        ("", "from importlib import import_module; units = import_module(f'bench.{\"units\"}')"),
        (
            "import importlib, pkgutil\n"
            "found = [importlib.import_module(f'.{m.name}', __name__) for m in pkgutil.iter_modules(__path__)]",
            "import bench; units = bench.found[-1]",
        ),
        (None, "import bench.units; units = bench.units"),
    ],
)
def test_a_plug_in_imports_a_package_as_python_does_and_is_keyed_by_it(lab, init, imports):
    if init is not None:
        lab.write("bench/__init__.py", init)
    lab.write("bench/units.py", "SIZE = 7\n")
    lab.write("bench/deep/more.py", "import bench.units\nfrom bench import units\n")
    agent = "class Sized(Agent):\n    def solve(self, task): ...\n"
    lab.write("sized.py", f"from orchestrator import Agent\n{imports}\nassert units.SIZE > 6\n{agent}")
    subprocess.run([sys.executable, "-B", "sized.py"], check=True)
    lab.experiment({"sized": {"kind": "./sized.py:Sized"}})
    before = reply_keys("exp.yaml")
    lab.edit("bench/units.py", "7", "8")
    assert reply_keys("exp.yaml") != before


def test_a_file_named_after_the_library_that_it_wraps_imports_the_library(lab):
    agent = "class Wrap(Agent):\n    def solve(self, task): ...\n"
    lab.write("yaml.py", f"import yaml\nfrom orchestrator import Agent\nassert yaml.safe_load\n{agent}")
    lab.experiment({"wrap": {"kind": "./yaml.py:Wrap"}})
    assert orchestrator.plan("exp.yaml")["trials"] == 3
