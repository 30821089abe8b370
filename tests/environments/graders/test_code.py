import gzip
import json

import pytest

from environments.graders.code import code_in
from environments.questions import Questions
from orchestrator import AGENT, Inputs, Output
from tests.support.machine import outside_data

pytestmark = pytest.mark.needs("bwrap")
PROGRAM = "{{ prompt }}\n{{ code }}\n{{ test }}\ncheck({{ entry_point }})"
ROW = {"prompt": "def double(n):", "test": "def check(f):\n    assert f(2) == 4", "entry_point": "double"}


def graded(environment, task, reply):
    (step,) = environment.steps(task)
    given = Inputs(outputs={AGENT: Output(reply)}, hidden=task.hidden, settings=step.settings, resource=step.needs)
    return step.function(given)


def test_humanevals_own_solutions_pass_and_each_others_do_not():
    path = outside_data("published") / "HumanEval.jsonl.gz"
    columns = {"id": "task_id", "question": "prompt", "answer": "canonical_solution"}
    environment = Questions(path=path, columns=columns, grader="code", program=PROGRAM)
    first, second, *_ = environment.tasks()
    assert first.solution == json.loads(gzip.decompress(path.read_bytes()).splitlines()[0])["canonical_solution"]
    assert "check(" not in first.prompt and first.tags == {}
    assert [graded(environment, task, first.solution).score for task in (first, second)] == [1, 0]


@pytest.mark.parametrize(
    ("reply", "score", "reason"),
    [
        ("    print('x' * 10**7)\n    return 2 * n", 1, "ran to its end"),
        ("    return n", 0, "failed: AssertionError"),
        ("    pass\nraise SystemExit(0)", 0, "exited before its end"),
        ("    import os; os._exit(0)", 0, "exited before its end"),
        ("    pass\nimport sys; print(sys.stdin.read(), end=''); sys.exit()", 0, "exited before its end"),
        ("    return len(bytearray(2**30)) and 4", 0, "MemoryError"),
        (" ", 0, "no code"),
    ],
)
def test_only_a_program_that_runs_to_its_end_passes(reply, score, reason):
    environment = Questions(rows=[ROW], columns={"question": "prompt"}, grader="code", program=PROGRAM, memory_mb=256)
    outcome = graded(environment, next(environment.tasks()), reply)
    assert (outcome.score, reason in outcome.reason) == (score, True), outcome.reason


def test_an_endless_program_is_stopped():
    environment = Questions(rows=[ROW], columns={"question": "prompt"}, grader="code", program=PROGRAM, time_limit=1)
    outcome = graded(environment, next(environment.tasks()), "    import time; time.sleep(600)")
    assert (outcome.score, outcome.reason) == (0, "the program did not end within 1 s")


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("    return 1\n", "    return 1\n"),
        ("First:\n```python\nx = 1\n```\nBetter:\n```\n    x = 2\n```\nDone.", "    x = 2\n"),
        ("<think>```\nx = 1\n```</think>\n1. Use this:\n   ```py\n   x = 2\n   ```", "x = 2\n"),
        ("Cut off:\n```python\nx = 1", "x = 1"),
        ("    return 1\n```\n", "    return 1"),
        ("    return 1\n```\nThat returns one.", "    return 1"),
        ("<answer>\n```python\nx = 1\n```\n</answer>", "x = 1\n"),
        ("<answer>```python\nx = 1\n```\n</answer>", "x = 1\n"),
        ("Here it is: ```python\nx = 1```", "x = 1\n"),
        ("1. ```python\n   x = 1\n   ```", "x = 1\n"),
    ],
)
def test_the_code_is_the_last_fence_or_all_of_the_reply(reply, code):
    assert code_in(reply) == code
