"""Whole sweeps on the real server, through Ray."""

import json
import shutil
from pathlib import Path

import pytest

import orchestrator
from environments.worlds import BUNDLED
from tests.support import docker_engine
from tests.support.worlds import LUANTI, LUANTI_DATA

pytestmark = [pytest.mark.slow, pytest.mark.needs(LUANTI, "bwrap")]
# Equal mods are verified once, so each repeat signs its copy.
SIGNED = f"""
from pathlib import Path
from orchestrator import Agent, File, Output

class Signed(Agent):
    async def solve(self, task):
        folder = Path("{BUNDLED}/luanti", task.id, "reference")
        files = {{str(p.relative_to(folder)): File.at(p) for p in folder.rglob("*.*")}}
        return Output(files=files | {{"signature.txt": File.of(str(task.repeat).encode())}})
"""


@pytest.fixture(scope="module")
def luanti_image(docker_client):
    with docker_engine.image(docker_client, [*docker_engine.PROGRAMS, LUANTI], LUANTI_DATA) as name:
        yield name


@pytest.fixture(params=["bubblewrap", "docker"])
def place(request):
    yield {"image": request.getfixturevalue("luanti_image")} if request.param == "docker" else {}
    if request.param == "docker":
        ours = {"ancestor": request.getfixturevalue("luanti_image")}
        assert request.getfixturevalue("docker_client").containers.list(all=True, filters=ours) == []


def test_the_starter_gives_the_oracle_everything_and_leaves_nothing_running(lab):
    lab.command("init")
    cells = json.loads(lab.command("run", "worlds.yaml", "mlflow.enabled=false", "--json").stdout)["cells"]
    figures = {cell["agent"]: [cell["headline"][name] for name in ("WSR", "CPR", "BSR")] for cell in cells}
    assert figures == {"oracle": [1, 1, 1], "nothing": [0, 0, 0]}
    assert len(lab.trials("worlds")) == 32
    lab.require_no_process_left()


@pytest.mark.parametrize(("tasks", "repeats"), [(1, 3), pytest.param(16, 10, marks=pytest.mark.lengthy)])
def test_every_repeat_observes_the_same(lab, warm_ray, place, tasks, repeats):
    lab.write("signed.py", SIGNED)
    agents = {"signed": {"kind": "./signed.py:Signed"}, "nothing": {"kind": "nothing"}}
    lab.experiment(agents, {"mods": {"kind": "worlds", "limit": tasks, **place}}, repeats=repeats)
    rows = orchestrator.run("exp.yaml").to_pylist()
    assert len(rows) == 2 * tasks * repeats
    assert {(row["agent"], row["score"]) for row in rows} == {("signed", 1), ("nothing", 0)}
    observations = [path for path in Path("results/_data/blobs").glob("*/*") if b'{"criteria"' in path.read_bytes()]
    assert len(observations) == tasks


def test_a_changed_rule_is_judged_without_a_server(lab, warm_ray):
    shutil.copytree(BUNDLED / "luanti/slow_burn", lab.folder / "tasks/burn")
    lab.experiment({"oracle": {"kind": "oracle"}}, {"mods": {"kind": "worlds", "path": "tasks"}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1]
    lab.edit("tasks/burn/hidden/checks.yaml", "{equals: 80}", "{equals: 81}")
    (row,) = orchestrator.rescore("exp.yaml").to_pylist()
    assert (row["stage"], row["reason"][:33]) == ("behaviour", "lump burns: got 80, expected 81 (")
    assert stored_steps() == ["baseline", "behaviour", "build", "control", "generate", "observe", "score"]


def stored_steps():
    from orchestrator.store.steps import Store

    return sorted(record.result.stage for record in Store(Path("results").absolute(), "exp").done.values())


def test_an_agent_can_run_the_build_script_in_its_sandbox(lab, warm_ray):
    script = "sh build* >/dev/null && echo good; echo 'local = 1' >init.lua; sh build* || echo bad"
    agents = {"tries": {"kind": "command", "run": ["sh", "-c", script]}}
    lab.experiment(agents, {"mods": {"kind": "worlds", "limit": 1}})
    (row,) = orchestrator.run("exp.yaml").to_pylist()
    told = json.dumps(orchestrator.show("exp.yaml", "tries", row["task"])[0]["steps"][0])
    assert [word for word in ("good\\n", "ModError", "bad\\n") if word not in told] == []
    assert row["stage"] == "load"
