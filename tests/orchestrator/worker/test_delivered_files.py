"""What verifiers get of an agent's files: deletions and modes, and code fences where it has no workspace."""

import shutil

import pytest

import orchestrator
from environments import simulink, worlds
from orchestrator import BadInput
from tests.support.lab import verdicts
from tests.support.worlds import LUANTI

CHORES = """
    from pathlib import Path
    from orchestrator import Environment, File, Outcome, Step, Task

    def check(given):
        left = given.reply.applied_to(given.hidden["files"])
        return Outcome.scored(1, " ".join(name + "*" * file.executable for name, file in sorted(left.items())))

    class Chores(Environment):
        def tasks(self):
            files = {"tool.sh": File.at(Path(__file__).with_name("tool.sh")), "old.txt": File.of(b"x")}
            files["node_modules/x.js"] = File.of(b"")
            return [Task("t", "", files=files, hidden={"files": files})]

        def steps(self, task):
            return [Step(check, reads=["files"])]
    """


def test_verifiers_get_deletions_and_modes_and_agents_get_modes(lab, warm_ray, confined):
    lab.write("chores.py", CHORES)
    tool = lab.write("tool.sh", "#!/bin/sh\n: >ran\n", executable=True)
    work = {
        "mv old.txt new.txt": "new.txt node_modules/x.js tool.sh*",
        "rm old.txt": "node_modules/x.js tool.sh*",
        "chmod +x old.txt": "node_modules/x.js old.txt* tool.sh*",
        "chmod -x tool.sh": "node_modules/x.js old.txt tool.sh",
        "./tool.sh": "node_modules/x.js old.txt ran tool.sh*",
    }
    agents = {script: {"kind": "command", "run": ["sh", "-c", f"true; {script}"], **confined} for script in work}
    lab.experiment(agents, {"chores": {"kind": "./chores.py:Chores"}})
    assert verdicts(orchestrator.run("exp.yaml"), "reason") == {(script, "t"): (work[script],) for script in work}
    tool.chmod(0o644)
    assert {redo["why"] for redo in orchestrator.plan("exp.yaml")["work"]} == {
        "the task's prompt, files or time limit changed"
    }


@pytest.mark.needs("bwrap", "octave-cli", LUANTI)
def test_a_reply_with_the_solution_in_a_code_fence_scores_where_there_is_no_workspace(lab, warm_ray, models):
    model = (simulink.BUNDLED / "thermal-oven/reference/oven.m").read_text()
    mod = (worlds.BUNDLED / "luanti/slow_burn/reference/init.lua").read_text()
    replies = {
        "oven.m": f"Here it is.\n\n```matlab\n{model}```\n\nTry it:\n\n```matlab\ny = oven(t, u, p);\n```",
        "slow_burn": f"**init.lua**\n```lua\n{mod}```\nThen run:\n```sh\nsh build-and-load.sh\n```",
    }
    models.answer = lambda call: next(reply for word, reply in replies.items() if word in call.prompt)
    talker = {"kind": "command", "run": ["sh", "-c", 'printf %s "$REPLY"'], "env": {"REPLY": replies["oven.m"]}}
    environments = {
        "oven": {"kind": "simulink", "engine": "octave", "access": "none", "select": {"id": "thermal-oven"}},
        "mod": {"kind": "worlds", "select": {"id": "slow_burn"}},
    }
    lab.experiment({"chat": models.agent(), "talker": talker | {"environments": ["oven"]}}, environments)
    assert verdicts(orchestrator.run("exp.yaml"), "score") == {
        ("chat", "thermal-oven"): (1,),
        ("chat", "slow_burn"): (1,),
        ("talker", "thermal-oven"): (0,),
    }


@pytest.mark.needs("bwrap", LUANTI)
def test_a_mod_is_built_without_the_files_that_its_agent_removed(lab, warm_ray):
    lab.experiment(
        {"mover": {"kind": "command", "run": ["sh", "-c", "mv mod.conf mod.old"]}},
        {"mod": {"kind": "worlds", "select": {"id": "slow_burn"}}},
    )
    assert orchestrator.run("exp.yaml")["reason"].to_pylist() == ["it removed mod.conf, which it must keep"]


@pytest.mark.parametrize(
    "environment",
    [
        {"kind": "simulink", "path": "tasks", "access": "none", "release": "1"},
        {"kind": "questions", "path": "questions.jsonl", "answer_file": "a.txt"},
    ],
)
def test_chat_without_tools_is_refused_where_the_answer_cannot_be_in_a_reply(lab, models, environment):
    lab.questions(1)
    shutil.copytree(simulink.BUNDLED / "thermal-oven", lab.folder / "tasks/oven")
    lab.edit("tasks/oven/task.yaml", "oven.m", "oven.slx")
    lab.experiment({"chat": models.agent()}, {"e": environment})
    with pytest.raises(BadInput, match=r"agents\.chat: the answer to .* is a file that a reply cannot hold"):
        orchestrator.run("exp.yaml")
    assert not models.calls
