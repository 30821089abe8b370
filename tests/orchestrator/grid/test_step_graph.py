"""The step graph, in the shapes that the benchmarks need."""

from collections import Counter

import pytest

import orchestrator
from orchestrator import BadInput
from tests.support.lab import verdicts

pytestmark = pytest.mark.usefixtures("warm_ray")

WORLD = """
    import os, time
    from dataclasses import dataclass
    from orchestrator import Environment, File, Outcome, Output, Resource, Step, Task

    def note(log, line):
        with open(log, "a") as stream:
            print(line, file=stream)

    @dataclass
    class Server(Resource):
        log: str

        def start(self):
            self.broken = False
            note(self.log, "start")

        def healthy(self):
            return not self.broken

        def close(self):
            note(self.log, "close")

    def build(given):
        if not given.reply.text:
            return Outcome.failed("nothing to build")
        return Output(files={"mod.bin": File.of(given.reply.text.encode() * 2)})

    def observe(given):
        assert not given.resource.broken
        mod = given.outputs["build"].files["mod.bin"].read_bytes()
        note(given.resource.log, "observe")
        given.resource.broken = mod == b"breakbreak"
        if mod == b"diedie":
            os._exit(1)
        if mod == b"hanghang":
            time.sleep(600)
        return Output(data=len(mod), metrics={"size": len(mod)})

    def baseline(given):
        note(given.resource.log, "baseline")
        return Output(data=given.hidden["usual"])

    def score(given):
        gain = given.outputs["observe"].data - given.outputs["baseline"].data
        return Outcome.scored(gain >= given.settings["bar"])

    class World(Environment):
        log: str
        bar: int = 1

        def tasks(self):
            return [Task(f"t{n}", "Make a mod.", hidden={"usual": n}, solution="abc") for n in range(4)]

        def steps(self, task):
            return [
                Step(build),
                Step(observe, after=build, needs=Server(self.log), time_limit=3),
                Step(baseline, after=(), needs=Server(self.log), reads=["usual"]),
                Step(score, after=[observe, baseline], settings={"bar": self.bar}),
            ]
    """


def prepare(lab, agents, **settings):
    lab.write("world.py", WORLD)
    log = lab.write("log", "")
    lab.experiment(agents, {"world": {"kind": "./world.py:World", "log": str(log)}}, **settings)
    return lambda: Counter(log.read_text().split())


def saved(lab, *replies):
    lab.jsonl("replies.jsonl", [{"task": f"t{n}", "reply": reply} for n, reply in enumerate(replies)])
    return {"kind": "replay", "path": "replies.jsonl"}


def test_files_flow_between_steps_and_costly_ones_run_once(lab):
    agents = {"oracle": {"kind": "oracle"}, "nothing": {"kind": "nothing"}, "saved": saved(lab, "a", "b", "a", "a")}
    log = prepare(lab, agents, repeats=2, limits={"workers": 1})
    rows = verdicts(orchestrator.run("exp.yaml"), "status", "score", "stage", "metrics")
    assert rows["oracle", "t3"] == ("scored", 1, None, [("size", 6)])
    assert rows["nothing", "t0"] == ("failed", 0, "build", [])
    assert [rows["saved", f"t{n}"][1] for n in range(4)] == [1, 1, 0, 0]
    assert log() == {"start": 1, "baseline": 4, "observe": 3, "close": 1}

    (redo, _) = orchestrator.plan("exp.yaml", "environments.world.bar=5")["work"]
    assert (redo["step"], redo["why"]) == ("score", "its settings changed (bar)")
    rows = verdicts(orchestrator.rescore("exp.yaml", "environments.world.bar=5"), "score")
    assert [rows["oracle", f"t{n}"][0] for n in range(4)] == [1, 1, 0, 0]
    assert log()["start"] == 1

    (story,) = orchestrator.show("exp.yaml", "oracle", "t0", repeat=1)
    assert [step["step"] for step in story["steps"]] == ["generate", "build", "observe", "baseline", "score"]
    assert (lab.folder / story["steps"][1]["files"]["mod.bin"]).read_bytes() == b"abcabc"


def test_a_crash_a_hang_or_a_broken_resource_costs_only_its_own_step(lab):
    prepare(lab, {"saved": saved(lab, "die", "hang", "break", "good")}, limits={"attempts": 1, "workers": 1})
    assert verdicts(orchestrator.run("exp.yaml"), "status", "score", "stage", "reason") == {
        ("saved", "t0"): ("error", None, "observe", "the worker process died"),
        ("saved", "t1"): ("error", None, "observe", "out of time after 3 s"),
        ("saved", "t2"): ("scored", 1, None, ""),
        ("saved", "t3"): ("scored", 1, None, ""),
    }


def test_a_resource_that_cannot_start_gives_no_zeros(lab, capsys):
    prepare(lab, {"oracle": {"kind": "oracle"}})
    lab.edit("world.py", "self.broken = False", "raise OSError('no licence')")
    assert set(orchestrator.run("exp.yaml")["status"].to_pylist()) == {"pending"}
    assert "its workers do not start: OSError: no licence" in capsys.readouterr().err


def test_a_verifiers_fault_is_an_error_and_is_retried_alone(lab, models):
    log = prepare(lab, {"gpt": models.agent()}, limits={"attempts": 2})
    lab.edit("world.py", "Outcome.scored(gain >=", "Outcome.scored(1 / (gain - 8) >=")
    rows = verdicts(orchestrator.run("exp.yaml"), "status", "score", "attempts", "reason")
    assert rows["gpt", "t0"][:3] == ("error", None, 2)
    assert rows["gpt", "t0"][3].startswith("ZeroDivisionError: division by zero (world.py, line ")
    assert (len(models.calls), log()["observe"]) == (4, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Step(build),", "", 'comes after "build", which is not listed before it'),
        ("Step(build),", "Step(lambda given: None),", "must be a function at the top level"),
        ('reads=["usual"]', 'reads=["truth"]', 'reads "truth", which the task "t0" does not hide'),
        ('f"t{n}"', '"same"', 'two tasks have the id "same"'),
        ("import os, time", "import os, absent_library", r"No module named 'absent_library' \(world.py, line 1\)"),
    ],
)
def test_a_faulty_environment_is_bad_input(lab, old, new, message):
    prepare(lab, {"oracle": {"kind": "oracle"}})
    lab.edit("world.py", old, new)
    with pytest.raises(BadInput, match=message):
        orchestrator.run("exp.yaml")
