"""A verifier's key hashes the code that can change its result, and no other."""

import json
import shutil
import subprocess
import sys

import pytest

import orchestrator
from orchestrator import BadInput
from tests.support.keys import step_code
from tests.support.machine import CHECKOUT
from tests.support.simuverity import install_checkout

ORACLE = {"oracle": {"kind": "oracle"}}
MATLAB = {f"actors.matlab.{name}" for name in ("engines", "instance", "pooled")} | {"actors.licences.refusals"}
GAME = {"actors.games.console", "actors.games.game", "environments.worlds.building"}
WATCHING = {f"environments.worlds.{name}" for name in ("observation", "draws", "evidence")}
LUANTI = GAME | {"actors.games.luanti", "luanti_mod"}
SIMULATION = {"environments.simulink.simulation", "environments.simulink.signals", "benchgrid_simulate.m"}
NGSPICE = {"environments.circuits.design.simulation", "environments.circuits.ngspice"}
EVALUATION = {"environments.simuverity.evaluation", "environments.simuverity.program", "actors.licences.refusals"}
JUDGED = {"kind": "questions", "path": "questions.jsonl", "grader": "judge", "judge": {"model": "openai/m"}}


def world(game):
    return {"kind": "worlds", "games": {game: {"release": "1"}}, "limit": 1}


@pytest.mark.parametrize(
    ("environment", "step", "files"),
    [
        ({"kind": "simulink", "release": "1"}, "simulate", MATLAB | SIMULATION | {"bridge.py"}),
        ({"kind": "circuits", "bundled": "design"}, "simulate", NGSPICE),
        ({"kind": "circuits", "bundled": "design"}, "calibrate", NGSPICE),
        ({"kind": "simuverity", "path": "checkout", "sandbox": "none"}, "evaluate", EVALUATION),
        (world("luanti"), "build", LUANTI),
        (world("luanti"), "observe", LUANTI | WATCHING),
        (world("luanti"), "baseline", LUANTI | WATCHING),
        (world("minecraft"), "observe", GAME | WATCHING | {"actors.games.minecraft", "fabric_mod"}),
        (world("terraria"), "control", GAME | WATCHING | {"actors.games.terraria", "BenchgridEvaluator"}),
        (JUDGED, "judge", {"environments.graders.judge", "environments.graders.answers"}),
    ],
)
def test_the_files_of_each_costly_step(lab, environment, step, files):
    lab.questions(1)
    install_checkout(lab, {"XAERO-07": "good"})
    assert set(step_code({"environments": {"e": environment}, "agents": ORACLE})[step]) == files


def test_an_edit_to_benchgrid_changes_the_keys_that_it_bears_on(lab):
    for package in ("actors", "environments", "orchestrator"):
        shutil.copytree(CHECKOUT / package, lab.folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    environments = {"s": {"kind": "simulink", "release": "1", "limit": 1}, "c": {"kind": "circuits", "limit": 1}}
    lab.experiment(ORACLE, environments | {"w": world("luanti")})
    shutil.copy(CHECKOUT / "tests/support/keys.py", lab.folder / "step_keys.py")
    script = "import json, step_keys; print(json.dumps(step_keys.step_digests('exp.yaml')))"

    def changed_by(*edits):
        for name, text in edits:
            with open(lab.folder / name, "a") as file:
                file.write(text)
        digests.append(json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=lab.folder)))
        return {step for step in digests[-1] if digests[-1][step] != digests[-2][step]}

    digests = [json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=lab.folder))]
    assert not changed_by(
        ("orchestrator/api.py", "X = 1\n"),
        ("actors/licences/ledger.py", "X = 1\n"),
        ("actors/games/terraria.py", "X = 1\n"),
        ("environments/simulink/__init__.py", "X = 1\n"),
        ("environments/simulink/simulation.py", '\n\n# A comment.\n"""And a docstring."""\n'),
        ("environments/simulink/benchgrid_simulate.m", "% A comment.\n"),
        ("actors/games/luanti_mod/init.lua", "-- A comment.\n"),
    )
    scorers = [(f"environments/{name}.py", "X = 1\n") for name in ("simulink/scoring", "worlds/acceptance")]
    assert changed_by(*scorers, ("environments/worlds/checks.py", "X = 1\n")) == {"s score", "w score"}
    by_path = [(f"actors/{name}.py", "X = 1\n") for name in ("symbolic/equivalence/sympy_worker", "matlab/bridge")]
    assert changed_by(*by_path) == {"s simulate", "c check"}


BENCH = """
    from pathlib import Path
    from orchestrator import Environment, Outcome, Step, Task
    from checks import grade

    class Bench(Environment):
        def tasks(self):
            return [Task("t", "Say 1", solution="1")]

        def steps(self, task):
            return [Step(grade, sources=[Path(__file__).with_name("rules")])]
    """
CHECKS = '''
    """Grades a reply."""
    from pathlib import Path
    from orchestrator import Outcome
    from kit import units

    SCRIPT = Path(__file__).parent / "bin" / "check.py"

    def grade(given):
        """One of two."""
        return Outcome.scored(given.reply.text == f"{units.ONE}", 'fine')
    '''


@pytest.mark.parametrize(
    ("name", "old", "new", "reruns"),
    [
        ("checks.py", "One of two.", "Another docstring.", False),
        ("checks.py", ", 'fine')", ',\n  # A comment.\n  "fine",\n)', False),
        ("kit/__init__.py", "1", "2", False),
        ("rules/.DS_Store", "1", "2", False),
        ("bin/check.py", "import", "# A comment.\nimport", False),
        ("checks.py", "'fine'", "'good'", True),
        ("checks.py", "One of two.", ">>> 1 + 1", True),
        ("kit/units.py", "1", "1.0", True),
        ("rules/.limits", "1", "2", True),
        ("bin/check.py", "import", "X = 1\nimport", True),
        ("bin/helper.py", "1", "2", True),
    ],
)
def test_an_edit_to_a_plug_in_reruns_its_step_only_if_it_can_matter(lab, name, old, new, reruns):
    files = {"bench.py": BENCH, "checks.py": CHECKS, "bin/check.py": "import helper\n"}
    simple = ("kit/__init__.py", "kit/units.py", "rules/.limits", "rules/.DS_Store", "bin/helper.py")
    for file, text in (files | dict.fromkeys(simple, "ONE = 1\n")).items():
        lab.write(file, text)
    experiment = {"environments": {"e": {"kind": "./bench.py:Bench"}}, "agents": ORACLE}
    before = step_code(experiment)
    lab.edit(name, old, new)
    assert (step_code(experiment) != before) == reruns


def test_a_docstring_that_the_code_reads_is_code(lab):
    lab.write("bench.py", BENCH)
    lab.write("rules", "")
    lab.write("checks.py", 'def grade(given):\n    """Be strict."""\n    return grade.__doc__\n')
    experiment = {"environments": {"e": {"kind": "./bench.py:Bench"}}, "agents": ORACLE}
    before = step_code(experiment)
    lab.edit("checks.py", "strict", "kind")
    assert step_code(experiment) != before


def test_a_digest_is_the_same_on_every_python(lab):
    """Python 3.11 to 3.14 all gave this value."""
    lab.write("bench.py", BENCH)
    lab.write("rules", "")
    lab.write(
        "checks.py",
        """
        async def other(x: int = 0x10, *, y=(b"", None, ..., 1e3, 2j)):
            class A: ...

        def grade(given, width=3):
            return f"{given!r:>{width}} {width=} {{a}}" "é\\N{SNOWMAN}" u"" f"{width:}", {**{}, 1: lambda: 0}
        """,
    )
    digests = step_code({"environments": {"e": {"kind": "./bench.py:Bench"}}, "agents": ORACLE})
    assert digests["grade"]["checks"] == "68d6d515ef175fd509daa5d5d66805e7"


PAID = """
    from orchestrator import Outcome, Output, Usage

    def grade(given):
        print("bought", file=open(given.settings["log"], "a"))
        return Outcome.scored(1, output=Output(usage=Usage(cost_usd=2)))
    """
TWO_STEPS = """
    from orchestrator import Environment, Output, Step, Task
    import paid

    def tidy(given):
        return Output(given.reply.text.strip())

    class Bench(Environment):
        log: str

        def tasks(self):
            return [Task(name, "", solution=name) for name in "ab"]

        def steps(self, task):
            return [Step(tidy), Step(paid.grade, after=tidy, settings={"log": self.log})]
    """


@pytest.mark.parametrize(
    "edits",
    [
        [("paid.py", "scored(1", "scored(0.5")],
        [("bench.py", "strip()", "upper()")],
        [("paid.py", "def grade", "def mark"), ("bench.py", "paid.grade", "paid.mark")],
    ],
    ids=["its own code", "an earlier step", "its name"],
)
def test_a_verifier_step_that_cost_money_is_bought_again_only_when_the_user_agrees(lab, warm_ray, edits):
    lab.write("paid.py", PAID)
    lab.write("bench.py", TWO_STEPS)
    log = lab.write("log", "")
    lab.experiment(ORACLE, {"e": {"kind": "./bench.py:Bench", "log": str(log)}})
    orchestrator.run("exp.yaml")
    lab.edit("paid.py", "def grade", "# A comment.\ndef grade")
    assert orchestrator.plan("exp.yaml")["work"] == []
    for edit in edits:
        lab.edit(*edit)
    for command in (orchestrator.run, orchestrator.rescore):
        with pytest.raises(BadInput, match=r"(?s)of 2 trials that cost \$4\.00.*--regenerate"):
            command("exp.yaml")
    assert log.read_text().count("bought") == 2
    assert orchestrator.rescore("exp.yaml", regenerate=True)["status"].to_pylist() == ["scored"] * 2
    assert log.read_text().count("bought") == 4


def test_agreeing_to_a_judges_verdicts_is_no_agreement_to_buy_replies(lab, warm_ray, models):
    lab.questions(2)
    models.answer = lambda call: "VERDICT: CORRECT"
    judge = {name: value for name, value in models.agent().items() if name != "kind"}
    lab.experiment({"gpt": models.agent(), "other": models.agent(salt="x")}, {"e": JUDGED | {"judge": judge}})
    orchestrator.run("exp.yaml")
    changes = "environments.e.rubric=Be kind.", "agents.other.temperature=1"
    assert "the verification, from judge on" in lab.command("rescore", "exp.yaml", *changes, status=2).stderr
    orchestrator.rescore("exp.yaml", *changes, regenerate=True)
    with pytest.raises(BadInput, match="other on e: 2 trials"):
        orchestrator.run("exp.yaml", *changes)
    assert len(models.calls) == 4 + 2 + 2
