import re
import shlex
from pathlib import Path

import pytest

import orchestrator
from tests.support.lab import BENCHGRID

ROOT = Path(__file__).parents[1]


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w/-]+\.md)", page.read_text()):
            assert (page.parent / target).is_file(), f"{page.name} links to {target}"


def test_the_plug_in_examples_run(lab, warm_ray):
    agent, benchmark, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
    lab.write("agent.py", agent)
    lab.write("benchmark.py", benchmark)
    lab.experiment({"last": {"kind": "./agent.py:LastWord"}}, {"lengths": {"kind": "./benchmark.py:Lengths"}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1, 1]


@pytest.mark.slow
def test_the_walk_through_of_a_verifier_fix_prints_what_it_shows(lab):
    page = (ROOT / "docs/rescoring.md").read_text()
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", page, re.DOTALL):
        lab.write(name, text)
    lab.edit("sweep.yaml", "agents:", "mlflow: {enabled: false}\nagents:")
    sessions = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    commands = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE)
    assert len(commands) == 8
    for command, shown in commands:
        program, *words = shlex.split(command)
        printed = lab.command(*words, program=BENCHGRID if program == "benchgrid" else program).stdout
        assert [line for line in shown.splitlines() if line not in printed] == [], printed
