"""A large data set is read once, and again whenever anything that it depends on has changed."""

import os
import tracemalloc

import pytest

from environments.questions import sources
from orchestrator import Output, Task, keys
from orchestrator.experiment import load
from orchestrator.grid import task_cache
from orchestrator.grid.trials import Grid


@pytest.fixture
def read(lab, monkeypatch):
    """Resolves the experiment as a run would. Gives its tasks, and whether the data had to be read."""
    monkeypatch.setattr(task_cache, "FEWEST_KEPT", 10)
    lab.questions(20)
    lab.write("questions.jsonl", (lab.folder / "questions.jsonl").read_text() + '{"id": "bad", "question": "?"}\n')
    lab.experiment({"nothing": {"kind": "nothing"}})
    reads, rows_at = [], sources.rows_at
    monkeypatch.setattr(sources, "rows_at", lambda *given: reads.append(1) or rows_at(*given))

    def resolve(*overrides):
        reads.clear()
        grid = Grid(load("exp.yaml", overrides))
        grid.task_cache.save()
        (environment,) = grid.environments
        return (list(environment.tasks), environment.skipped, environment.all_ids), bool(reads)

    return resolve


def kept_files(lab):
    return sorted(lab.folder.glob("results/_data/experiments/exp/read_tasks/*"))


@pytest.mark.parametrize("overrides", [(), ("environments.sums.limit=12",)])
def test_unchanged_data_is_not_read_again(read, overrides):
    first, was_read = read(*overrides)
    assert was_read and len(first[1]) == 1 and len(first[2]) == 21
    assert read(*overrides) == (first, False)


def test_an_edit_that_keeps_the_files_size_and_time_is_seen(lab, read):
    read()
    before = os.stat("questions.jsonl")
    lab.edit("questions.jsonl", '"answer": "7"', '"answer": "8"')
    os.utime("questions.jsonl", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tasks, *_), was_read = read()
    assert was_read and tasks[7].definition.hidden["answer"] == "8"
    assert len(kept_files(lab)) == 2


@pytest.mark.parametrize("setting", ["instructions=Be brief.", "seed=1", "grader=contains", "columns.answer=id"])
def test_a_changed_setting_is_seen(read, setting):
    first, _ = read()
    second, was_read = read(f"environments.sums.{setting}")
    assert was_read and second != first


def test_an_edited_grader_of_the_users_gets_the_kept_tasks_and_a_new_digest(lab, read):
    lab.write("grade.py", "def grade(reply, truth, row): return True")
    (old, *_), _ = read("environments.sums.grader=./grade.py:grade")
    lab.edit("grade.py", "True", "False")
    (new, *_), was_read = read("environments.sums.grader=./grade.py:grade")
    assert not was_read and new[0].reads == old[0].reads and new[0].steps[0].digest != old[0].steps[0].digest


def test_a_subclass_that_makes_its_own_tasks_is_always_read(lab, read):
    code = """
        from environments.questions import Questions

        class Mine(Questions):
            def tasks(self):
                return super().tasks()
    """
    lab.write("mine.py", code)
    assert [read("environments.sums.kind=./mine.py:Mine")[1] for _ in range(2)] == [True, True]


@pytest.mark.parametrize("suffix", [".arrow", ".json"])
def test_damaged_files_are_not_believed(lab, read, suffix):
    first, _ = read()
    (path,) = [path for path in kept_files(lab) if path.suffix == suffix]
    path.write_bytes(path.read_bytes().replace(b"Say 7", b"Say 8").replace(b'"bad"', b'"dab"'))
    assert read() == (first, True)


def test_tasks_that_hold_a_secret_are_not_kept(lab, read, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "a-long-secret-value")
    lab.edit("questions.jsonl", "Say 7", "Say a-long-secret-value")
    read()
    assert kept_files(lab) == []


@pytest.mark.parametrize("text", ["", "plain", 'a "quote" \\ \n', "é 😀 \ud800"])
def test_the_short_cuts_give_the_same_digests(text):
    assert keys.public_digest(Task("t", text)) == keys.digest(["t", text, {}, None])
    assert keys.reply_digest(text) == keys.output_digest(Output(text)) == keys.digest([text, {}, None])
    assert keys.prompt_digests([text]) == [keys.content_digest(text, {})] == [keys.digest([text, {}])]
    assert keys.text_digests([text]) == [keys.digest(text)]
    assert keys.reply_keys("agent", ["a", "b"], [0, 7]) == [
        keys.reply_key("agent", *each) for each in (("a", 0), ("b", 7))
    ]
    assert keys.step_keys(["a", "b"], ["", "c"]) == [keys.step_key("a", ""), keys.step_key("b", "c")]
    assert keys.reads_digest({text: [text, 1.5], "b": 2}, [text]) == keys.digest({text: [text, 1.5]})


def test_a_subclass_with_its_own_steps_gets_the_kept_tasks_while_the_steps_read_the_same(lab, read):
    code = """
        from environments.graders.exact import match
        from environments.questions import Questions
        from orchestrator import Step

        class Mine(Questions):
            def steps(self, task):
                return [Step(match, reads=["answer"])]
    """
    lab.write("mine.py", code)
    kind = "environments.sums.kind=./mine.py:Mine"
    (old, *_), _ = read(kind)
    assert not read(kind)[1]
    lab.edit("mine.py", '["answer"]', '["answer", "question"] if task.id == "t9" else ["answer"]')
    (new, *_), was_read = read(kind)
    assert was_read and [task.id for task, before in zip(new, old, strict=True) if task.reads != before.reads] == ["t9"]


def test_tasks_that_share_a_large_object_make_no_copies_of_it(lab):
    lab.write(
        "mine.py",
        """
        from environments.graders.exact import match
        from orchestrator import Environment, Step, Task

        class Mine(Environment):
            def tasks(self):
                corpus = "x" * 2**20
                return [Task(f"t{n}", "Say 1", hidden={"answer": "1", "corpus": corpus}) for n in range(300)]

            def steps(self, task):
                return [Step(match, reads=["answer"])]
        """,
    )
    experiment = load({"environments": {"a": {"kind": "./mine.py:Mine"}}, "agents": {"nothing": {"kind": "nothing"}}})
    tracemalloc.start()
    try:
        assert Grid(experiment).size == 300
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()
