"""The real Apptainer, with an image made of this machine's own programs."""

import io
import os
import tarfile
from pathlib import Path

import pytest

import orchestrator
from tests.support import docker_engine
from tests.support.lab import running
from tests.support.machine import from_conda

pytestmark = pytest.mark.slow
SCRIPT = """
cat >prompt.txt; echo "$GREETING"; echo "$HOME $PWD"
env | grep -c OUTSIDE
grep -c : /proc/net/dev
grep CapEff /proc/self/status
cat {folder}/questions.jsonl {folder}/results/* "{folder}/a, b.txt" 2>/dev/null
touch /usr/new {folder}/new 2>/dev/null || echo read-only
setsid sleep 4321 >/dev/null 2>&1 &
"""


def test_an_agent_sees_only_its_own_files_and_leaves_nothing_running(lab):
    lab.environment |= {"OUTSIDE": "1", "APPTAINERENV_OUTSIDE": "1", "APPTAINER_BIND": str(lab.folder)}
    lab.environment["PATH"] += os.pathsep + str(Path(from_conda("apptainer")).parent)
    with tarfile.open(fileobj=io.BytesIO(docker_engine.root_archive(docker_engine.PROGRAMS))) as archive:
        archive.extractall(lab.home / "root", filter="tar")
    lab.command("--silent", "build", "tools.sif", lab.home / "root", program=from_conda("apptainer"))
    lab.questions(1)
    lab.write("a, b.txt", "shown\n")
    agent = {"kind": "command", "image": "tools.sif", "mounts": ["."], "env": {"GREETING": "$(ls) 'a', \"b\""}}
    agents = {
        "looks": agent | {"run": ["sh", "-c", SCRIPT.format(folder=lab.folder)]},
        "hangs": agent | {"run": ["sleep", "4321"], "time_limit": 1},
    }
    lab.experiment(agents)
    lab.command("run", "exp.yaml")
    (trial,) = orchestrator.show("exp.yaml", "looks", "t0")
    assert trial["sandbox"] == "apptainer"
    assert trial["steps"][0]["text"].splitlines() == [
        "$(ls) 'a', \"b\"",
        "/sandbox/home /sandbox/workspace",
        "0",
        "1",
        "CapEff:\t0000000000000000",
        "shown",
        "read-only",
    ]
    assert list(trial["steps"][0]["files"]) == ["prompt.txt"]
    assert orchestrator.show("exp.yaml", "hangs", "t0")[0]["reason"] == "out of time after 1 s"
    assert running("4321") == []
    assert "no image" in lab.command("run", "exp.yaml", "agents.looks.image=other.sif", status=2).stderr
