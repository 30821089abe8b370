import json
import os
import pty
import sys

import pytest


def test_help_imports_neither_ray_nor_mlflow(lab):
    lab.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    helped = lab.command("--help")
    imported = {line.rpartition("|")[2].strip() for line in helped.stderr.splitlines()}
    assert "rescore" in helped.stdout and "typer" in imported
    assert imported.isdisjoint({"ray", "mlflow", "pyarrow", "sympy"})


def test_bad_input_exits_with_2_and_starts_nothing(lab):
    lab.questions(1)
    lab.experiment({"gpt": {"kind": "chat", "model": "openai/m", "temprature": 0}})
    refusal = 'exp.yaml: agents.gpt.temprature: unknown setting. Did you mean "temperature"?\n'
    assert lab.command("run", "exp.yaml", status=2).stderr == refusal
    assert lab.command("run", "absent.yaml", status=2).stderr == "absent.yaml: No such file or directory\n"
    assert sorted(os.listdir()) == ["exp.yaml", "questions.jsonl"]


def test_init_keeps_the_users_files_and_doctor_says_what_is_missing(lab):
    lab.write("quickstart.yaml", "mine")
    lab.write("data/Analysis/synthetic/q1/q1_question.txt", "Transfer function?")
    lab.write("data/Analysis/synthetic/q1/q1_ta.txt", "1/s")
    lab.write("data/Analysis/synthetic/q1/q1_image.png", "x")
    lab.command("init")
    assert (lab.folder / "quickstart.yaml").read_text() == "mine"
    lab.environment |= {"CIRCUITSENSE": "data", "OPENAI_API_KEY": "dummy"}
    findings = json.loads(lab.command("doctor", "circuitsense.yaml", "--json", status=1).stdout)
    (problem,) = (finding["detail"] for finding in findings if not finding["ok"])
    assert "Set ANTHROPIC_API_KEY" in problem


@pytest.mark.slow
def test_a_sweep_from_plan_to_rescore(lab):
    lab.questions(3)
    lab.jsonl("replies.jsonl", [{"task": "t0", "reply": "0"}, {"task": "t1", "reply": "[red]\x1b[2Jone"}])
    lab.experiment({"[bold]saved": {"kind": "replay", "path": "replies.jsonl"}})
    assert "[bold]saved on sums: generate 3 trials: first run" in lab.command("plan", "exp.yaml").stdout

    ran = lab.command("run", "exp.yaml", status=1)
    assert "2/3 done, 0 failed, 1 error, cost $0.00" in ran.stderr
    assert "\x1b" not in ran.stderr + ran.stdout
    assert "66.7% of trials have a score; with the rest, the score lies between 33.3 and 66.7" in ran.stdout
    assert "Trials: results/exp/trials.arrow" in ran.stdout
    assert "[red]\\x1b[2Jone" in lab.command("show", "exp.yaml", "[bold]saved", "t1").stdout
    assert 'Did you mean "t1"?' in lab.command("show", "exp.yaml", "[bold]saved", "T1", status=2).stderr

    lab.edit("questions.jsonl", '"answer": "0"', '"answer": "zero"')
    rescored = lab.command("rescore", "exp.yaml", status=1).stdout
    assert "1 trial changed" in rescored and "50.0 -> 0.0" in rescored


@pytest.mark.slow
def test_on_a_terminal_it_asks_before_buying_again_and_shows_a_bar(lab, models):
    lab.questions(2)
    lab.experiment({"gpt": models.agent()})
    lab.command("run", "exp.yaml")
    assert "--regenerate" in lab.command("run", "exp.yaml", "agents.gpt.salt=x", status=2).stderr

    lab.environment["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    driver = lab.start("run", "exp.yaml", "agents.gpt.salt=x", forked=True, stdin=theirs, stderr=theirs)
    os.close(theirs)
    os.write(ours, b"y\n")
    shown = b""
    with open(ours, "rb", buffering=0) as screen:
        while b"2/2 done" not in shown:
            shown += screen.read(4096)
        driver.communicate()
    assert "Buy them again?" in shown.decode(errors="replace") and "━" in shown.decode(errors="replace")
    assert (driver.returncode, len(models.calls)) == (0, 4)


def test_the_vocabulary_imports_no_ray(lab):
    script = "import sys; from orchestrator import Agent, Step; print({'ray', 'mlflow', 'pyarrow'} & set(sys.modules))"
    assert lab.command("-c", script, program=sys.executable).stdout == "set()\n"


@pytest.mark.slow
def test_rescore_takes_many_experiments_and_bad_input_in_one_starts_none(lab, models):
    lab.questions(3)
    lab.experiment({"gpt": models.agent()}, file="a.yaml")
    lab.experiment({"gpt": models.agent()}, file="b.yaml", repeats=2)
    for name in ("b.yaml", "a.yaml"):
        lab.command("run", name)
    lab.edit("questions.jsonl", '"answer": "0"', '"answer": "=1\\u001b[2J"')
    judged = {"kind": "questions", "path": "questions.jsonl", "grader": "judge", "judge": {"model": "openai/judge"}}
    lab.experiment({"gpt": models.agent()}, {"sums": judged}, file="keyless.yaml")
    assert "OPENAI_API_KEY" in lab.command("rescore", "a.yaml", "keyless.yaml", status=2).stderr
    assert "no revision before 1" in lab.command("diff", "a.yaml", status=2).stderr

    first, second = json.loads(lab.command("rescore", "a.yaml", "b.yaml", "--json").stdout)
    assert [(len(each["changes"]), each["revisions"]) for each in (first, second)] == [(1, [1, 2]), (2, [1, 2])]
    assert second["reused_trials"] == 6 and len(models.calls) == 6
    lab.require_no_process_left()
