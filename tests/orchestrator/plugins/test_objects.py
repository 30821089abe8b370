"""Agents, environments and graders that are handed over as Python objects."""

import os
import subprocess
import sys
import textwrap
import threading

import pytest

import orchestrator
from orchestrator import Agent, BadInput, Environment, Outcome, Step, Task
from orchestrator.plugins import object_digests, objects

CODE = """
    import dataclasses, enum, functools, re
    import numpy as np
    from random import choice

    class Mode(enum.Enum):
        LOUD = 1

    @dataclasses.dataclass
    class Style:
        suffix: str = "!"

        @property
        def ending(self):
            return self.suffix * 2

    WORDS, PATTERN, WEIGHTS, STYLE, UNUSED = {"a", "b"}, re.compile("x+"), np.ones(3), Style(), 1

    @functools.cache
    def count(n):
        return n and 1 + count(n - 1)

    def scaled(factor):
        return lambda n: factor * n

    triple = scaled(3)

    def solve(task, limit=5):
        found = [word for word in WORDS if PATTERN.match(word)]
        return sorted(found, reverse=True), WEIGHTS, STYLE.ending, Mode.LOUD, triple(count(limit)) + 1, choice
    """


def digest_of(code):
    variables = {"__name__": "__main__"}
    exec(compile(textwrap.dedent(code), "cell", "exec"), variables)  # noqa: S102
    return object_digests.digest(variables["solve"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[
            ('"b"', '"c"'),
            ("x+", "x*"),
            ("ones(3)", "zeros(3)"),
            ('"!"', '"?"'),
            ("* 2", "* 3"),
            ("LOUD = 1", "LOUD = 2"),
        ],
        *[("1 + count", "2 + count"), ("scaled(3)", "scaled(4)"), ("limit=5", "limit=6"), (")) + 1", ")) - 1")],
        *[("reverse=", "key="), ("if PATTERN", "if not PATTERN"), ("import choice", "import sample as choice")],
    ],
)
def test_an_edit_to_anything_that_the_code_uses_changes_its_digest(old, new):
    assert old in CODE
    assert digest_of(CODE.replace(old, new)) != digest_of(CODE)


@pytest.mark.parametrize(
    ("old", "new"), [("Style(), 1", "Style(), 2"), ("        found =", "        # Why.\n\n        found =")]
)
def test_comments_and_unused_values_do_not(old, new):
    assert old in CODE
    assert digest_of(CODE.replace(old, new)) == digest_of(CODE)


DECLARATIONS = """
    import functools, typing
    from pydantic import BaseModel, ConfigDict, Field, field_validator

    class Part(BaseModel):
        size: int = 1

    class Reply(BaseModel):
        model_config = ConfigDict(str_to_lower=True)
        text: str = Field(description="short")
        other: str = ""
        parts: list[Part] | None = Field(default_factory=lambda: [])
        _tries: int = 3

        @field_validator("text")
        @classmethod
        def stripped(cls, text):
            return text.strip()

    class Arguments(typing.TypedDict):
        city: str

    class Registry(type):
        def first(cls):
            return 10

    class Tool(metaclass=Registry):
        @functools.cache
        def __call__(self):
            return 20

    def search(query: bytes): ...

    TOOLS = [search]

    def solve(task):
        return Reply, Arguments, Tool, TOOLS
    """


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("int = 1", "int = 2"),
        ("size: int", "size: float"),
        ("lower=True", "lower=False"),
        ("short", "long"),
        ("lambda: []", "lambda: None"),
        ("int = 3", "int = 4"),
        ('validator("text")', 'validator("other")'),
        ("city", "town"),
        ("10", "11"),
        ("20", "21"),
        ("bytes", "str"),
        ("search", "find"),
    ],
)
def test_an_edit_to_what_a_class_or_a_function_declares_changes_its_digest(old, new):
    assert old in DECLARATIONS
    assert digest_of(DECLARATIONS.replace(old, new)) != digest_of(DECLARATIONS) == digest_of(DECLARATIONS)


def test_the_default_of_a_setting_that_cannot_change_a_reply_is_in_no_digest():
    code = "import orchestrator\nclass solve(orchestrator.Agent):\n    concurrency: int = 2"
    assert digest_of(code) == digest_of(code.replace("2", "3"))


def test_a_digest_is_the_same_in_every_process():
    code = """
        import enum, typing
        from os import environ
        from orchestrator.plugins.object_digests import digest

        Mode = enum.Enum("Mode", "A B C D E F")
        MODES, T = set(Mode), typing.TypeVar("T")

        def solve(task: T):
            return MODES, environ

        print(digest(solve))
        """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second


def test_the_shells_variables_are_not_sent_with_a_function_that_reads_them(monkeypatch):
    monkeypatch.setenv("MY_KEY", "a secret")
    variables = os.environ
    assert b"a secret" not in objects.dumps(lambda task: variables["MY_KEY"])


@pytest.mark.parametrize("statement", ["from .tools import search", "import folder_of_tools.search"])
def test_a_function_may_not_import_a_neighbour_or_a_folder_of_the_users(tmp_path, monkeypatch, statement):
    (tmp_path / "folder_of_tools").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(BadInput, match="inside a function"):
        digest_of(f"def solve(task):\n    {statement}")


def experiment(agents, **environment):
    rows = [{"question": "Say ${0}", "answer": "${0}"}]
    environments = {"sums": {"kind": "questions", "rows": rows, **environment}}
    return {"environments": environments, "agents": agents, "mlflow": {"enabled": False}}


def test_what_cannot_be_sent_is_refused_with_its_name(lab):
    lock = threading.Lock()

    def locked(task):
        with lock:
            return ""

    def importing(task):
        from tests.support import lab

        return lab.BENCHGRID

    for agent, message in [
        (locked, "`lock`"),
        (importing, "imports tests.support inside"),
        (lambda: "", "one argument"),
        (lock, "a lock is neither an orchestrator.Agent nor a function"),
    ]:
        with pytest.raises(BadInput, match=f"agents.mine: .*{message}"):
            orchestrator.plan(experiment({"mine": agent}))


def test_objects_classes_and_functions_run_and_are_reused(lab, warm_ray):
    class Echo(Agent):
        suffix: str = ""

        def solve(self, task):
            return task.prompt.split()[-1] + self.suffix

    class Caller:
        async def __call__(self, task):
            return "${0}"

    def check(given):
        return Outcome.scored(given.reply.text == "x")

    class Mine(Environment):
        def tasks(self):
            yield Task("t", "Say x")

        def steps(self, task):
            return [Step(check)]

    agents = {
        "class": Echo,
        "object": Echo(suffix="!"),
        "swept": {"kind": Echo, "suffix": {"sweep": {"asking": "?"}}},
        "function": lambda task: "x",
        "callable": Caller(),
    }
    whole = experiment(agents, grader=lambda reply, truth, row: reply == truth)
    whole["environments"]["mine"] = Mine()
    scores = orchestrator.run(whole)["score"].to_pylist()
    assert scores == [1, 0, 0, 0, 1, 1, 0, 0, 1, 0]
    assert orchestrator.plan(whole, "agents.object.concurrency=1")["reused"] == 10
    assert orchestrator.show(whole, "swept[suffix=asking]", "t")[0]["steps"][0]["text"] == "x?"


SCRIPT = """
    import functools
    import pandas as pd
    import helper
    import orchestrator

    @functools.cache
    def position():
        return -1

    class Echo(orchestrator.Agent):
        @functools.cached_property
        def separator(self):
            return " "

        def solve(self, task):
            with open("calls", "a") as calls:
                calls.write("x")
            return helper.tidy(task.prompt.split(self.separator)[position()])

    def grade(reply, truth, row):
        return reply == truth

    frame = pd.DataFrame({"question": ["Say 1", "Say 2"], "answer": [1, 2]})
    sums = {"kind": "questions", "rows": frame, "grader": grade}
    whole = {"environments": {"sums": sums}, "agents": {"echo": Echo()}, "mlflow": {"enabled": False}}
    print(orchestrator.run(whole, quiet=True)["score"].to_pylist())
    """


@pytest.fixture
def study(lab):
    lab.write("helper.py", "def tidy(text):\n    return text.strip()\n")
    return lab.write("study.py", SCRIPT.replace('"calls"', repr(str(lab.folder / "calls"))))


@pytest.mark.slow
def test_a_script_buys_nothing_again_until_a_module_that_it_uses_is_edited(lab, study):
    for _ in range(2):
        assert lab.command(study, program=sys.executable).stdout == "[1.0, 1.0]\n"
    assert (lab.folder / "calls").read_text() == "xx"
    lab.edit("helper.py", "text.strip()", "text + '!'")
    lab.edit("study.py", 'run(whole, quiet=True)["score"].to_pylist()', 'plan(whole)["to_generate"]')
    assert lab.command(study, program=sys.executable).stdout == "2\n"


@pytest.mark.slow
def test_a_jupyter_kernel_buys_nothing_again_until_a_cell_is_edited(lab, study):
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(startup_timeout=120, cwd=lab.folder, env=lab.environment)

    def printed_by(code):
        messages = []
        reply = client.execute_interactive(code, timeout=300, output_hook=messages.append)["content"]
        assert reply["status"] == "ok", reply
        return "".join(each["content"]["text"] for each in messages if each["content"].get("name") == "stdout")

    cell = study.read_text()
    planning = cell.replace('run(whole, quiet=True)["score"].to_pylist()', 'plan(whole)["to_generate"]')
    try:
        assert printed_by(cell) == "[1.0, 1.0]\n"
        assert printed_by(f"# The same again.\n{planning}") == "0\n"
        assert printed_by(planning.replace("return -1", "return 0")) == "2\n"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
