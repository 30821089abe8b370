import shutil

import psutil
import pytest

import orchestrator
from tests.support.lab import verdicts

pytestmark = pytest.mark.usefixtures("warm_ray")


def prepare(lab, tasks, script, **settings):
    lab.questions(tasks)
    lab.write("solve.sh", f"#!/bin/sh\nread -r _ n\n{script}\n", executable=True)
    lab.experiment(
        {"tool": {"kind": "command", "run": ["./solve.sh"], "sandbox": "none", **settings}}, limits={"attempts": 1}
    )


def test_the_reply_files_and_complaints_are_kept_and_rows_are_marked(lab):
    prepare(lab, 1, 'echo "$n"; echo "$BENCHGRID_TASK" > made.txt; ln -s /etc/hostname link; echo hmm >&2')
    assert verdicts(orchestrator.run("exp.yaml"), "score", "sandbox") == {("tool", "t0"): (1, "none")}
    reply = orchestrator.show("exp.yaml", "tool", "t0")[0]["steps"][0]
    assert (reply["text"], list(reply["files"])) == ("0\n", ["made.txt"])
    assert reply["transcript"] == "hmm\n\nNot collected (outward links and special files): link"
    assert (lab.folder / reply["files"]["made.txt"]).read_text() == "t0\n"


def test_each_way_of_ending_is_blamed_on_the_right_party(lab):
    script = f"""case $n in
        0) echo gave up >&2; exit 3;;
        1) exit 75;;
        2) echo 2; sleep 600;;
        3) setsid sleep 600 & echo $! > {lab.folder}/orphan; sleep 600;;
        4) yes;;
    esac"""
    prepare(lab, 5, script, time_limit=3)
    assert list(verdicts(orchestrator.run("exp.yaml"), "status", "score", "reason").values()) == [
        ("failed", 0, "exit status 3: gave up"),
        ("error", None, "exit status 75"),
        ("scored", 1, "expected 2, got 2"),
        ("failed", 0, "out of time after 3 s"),
        ("failed", 0, "its reply is longer than 16 MiB"),
    ]
    assert not psutil.pid_exists(int((lab.folder / "orphan").read_text()))


def test_an_edited_script_runs_again_and_a_moved_one_does_not(lab):
    prepare(lab, 1, 'echo "$n"')
    orchestrator.run("exp.yaml")
    (lab.folder / "solve.sh").rename(lab.folder / "moved.sh")
    lab.edit("exp.yaml", "solve.sh", "moved.sh")
    assert orchestrator.plan("exp.yaml")["work"] == []
    lab.edit("moved.sh", 'echo "$n"', "echo wrong")
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [0]


def test_a_prompt_is_never_run_by_a_shell(lab):
    prompt = f"$(touch {lab.folder}/ran); `touch {lab.folder}/ran` ${{oc.env:HOME}}"
    lab.jsonl("questions.jsonl", [{"id": "$(x)", "question": prompt, "answer": prompt}])
    lab.experiment({"cat": {"kind": "command", "run": ["cat"], "sandbox": "none"}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1]
    assert not (lab.folder / "ran").exists()


def test_a_compiled_program_and_a_file_named_in_an_option_are_keyed(lab):
    lab.questions(1)
    program = shutil.copy(shutil.which("grep"), lab.folder / "tool")
    lab.write("patterns.txt", "0\n")
    lab.experiment({"tool": {"kind": "command", "run": [str(program), "-o", "--file=patterns.txt"], "sandbox": "none"}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1]
    lab.write("patterns.txt", "1\n")
    assert orchestrator.plan("exp.yaml")["to_generate"] == 1
    lab.write("patterns.txt", "0\n")
    shutil.copy(shutil.which("false"), program)
    assert orchestrator.plan("exp.yaml")["to_generate"] == 1


def test_a_file_edited_during_a_run_gives_errors_and_no_stale_reply(lab):
    data = lab.write("data.txt", "")
    prepare(lab, 2, f'echo edited > {data}; echo "$n"', files=["data.txt"], concurrency=1)
    assert sorted(orchestrator.run("exp.yaml")["status"].to_pylist()) == ["error", "scored"]
