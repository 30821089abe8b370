"""Comparing prompts and graders, and splitting scores by a tag."""

import json

import pytest

import orchestrator
from orchestrator import BadInput


def test_two_graders_are_paired_by_task_and_scores_are_split_by_a_tag(lab, warm_ray):
    rows = [{"question": f"Say {n}", "answer": n, **({"Level": 2 + 8 * (n % 2)} if n else {})} for n in range(12)]
    lab.jsonl("q.jsonl", rows)
    lab.jsonl("r.jsonl", ({"question": f"Say {n}", "reply": f"It is {n}" if n % 2 else n} for n in range(12)))
    graders = {"sweep": {"strict": "exact", "lenient": "contains"}}
    lab.experiment(
        {"me@home": {"kind": "replay", "path": "r.jsonl", "columns": {"question": "question"}}},
        {"sums": {"kind": "questions", "path": "q.jsonl", "grader": graders}},
    )
    orchestrator.run("exp.yaml")
    lenient, strict = "me@home@sums[grader=lenient]", "me@home@sums[grader=strict]"
    found = orchestrator.compare("exp.yaml", lenient, strict)
    assert (found["tasks"], found["difference"], found["wins"], found["losses"]) == (12, 0.5, 6, 0)
    assert f"{lenient} is better than {strict}" in lab.command("compare", "exp.yaml", lenient, strict).stdout
    with pytest.raises(BadInput, match="Did you mean"):
        orchestrator.compare("exp.yaml", lenient, "me@home@sums[grader=strikt]")

    groups = json.loads(lab.command("scores", "exp.yaml", "--by", "level", "--json").stdout)
    assert [(each["value"], each["tasks"], each["score"]) for each in groups[:3]] == [
        ("2", 5, 1),
        ("10", 6, 0),
        (None, 1, 1),
    ]
    assert 'Did you mean "Level"' in lab.command("scores", "exp.yaml", "--by", "levl", status=2).stderr
