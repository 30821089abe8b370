"""A stand-in for a checkout of SimuVerity."""

import json
from collections import Counter
from pathlib import Path

RULES = """
def score(evidence):
    level = 0.8 * evidence["valid"]
    return {"total": 100 * level, "groups": {"A": level, "R": level}}
"""


def install_checkout(lab, references):
    """`references` has, by task, the word that its reference model is."""
    root = "checkout/SimuVerity-benchmark"
    lab.write(f"{root}/pyproject.toml", "")
    lab.write(f"{root}/src/simuverity/__init__.py", "")
    lab.write(f"{root}/src/simuverity/adapters/base.py", "")
    lab.write(f"{root}/src/simuverity/cli.py", Path(__file__).with_name("simuverity_cli.py").read_text())
    for name, word in references.items():
        task = {
            "task_id": name,
            "required_model_file": "cand.slx",
            "public_spec": "public_spec.json",
            "extractor": {"path": "extractor/run.m"},
            "scorer": {"path": "scorer.py"},
            "reference": {"materialization": "bundled", "entrypoint": "reference/files/ref.slx"},
            "applicable_groups": ["G", "A", "R"],
        }
        files = {
            "task.json": json.dumps(task),
            "public_spec.json": json.dumps({"prompt": f"Build {name}"}),
            "official_scenarios.json": '{"scenarios": []}',
            "extractor/run.m": "% extracts",
            "scorer.py": "# loads the rules",
            "scorer/manifest.json": json.dumps({"source_modules": [{"path": "vendor/rules.py"}]}),
            "vendor/rules.py": RULES,
            "reference/files/ref.slx": word,
        }
        for file, text in files.items():
            lab.write(f"{root}/tasks/{name}/{file}", text)


def calls(lab):
    """How often each command has run."""
    return Counter(path.read_text() for path in lab.folder.glob("*/*/.simuverity/identities/*/*"))
