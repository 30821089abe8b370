import re
from pathlib import Path

import orchestrator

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
