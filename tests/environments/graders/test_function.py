import numpy as np
import pytest

import orchestrator
from environments.graders.function import grade
from orchestrator import AGENT, BadInput, Inputs, Outcome, Output


@pytest.mark.parametrize(
    ("returned", "status", "score"),
    [
        (True, "scored", 1),
        (np.bool_(False), "scored", 0),
        (0.25, "scored", 0.25),
        (Outcome.failed("no"), "failed", 0),
        (None, "error", None),
        ("False", "error", None),
        (7, "error", None),
        (float("nan"), "error", None),
    ],
)
def test_what_a_grader_returns_is_a_score_or_an_error(returned, status, score):
    settings = {"grader": lambda reply, truth, row: returned}
    outcome = grade(Inputs(outputs={AGENT: Output("1")}, hidden={"answer": "1", "row": {}}, settings=settings))
    assert (outcome.status, outcome.score) == (status, score)


def test_a_grader_in_a_file_gets_the_row_and_is_keyed_by_its_code(lab, warm_ray):
    lab.jsonl("q.jsonl", [{"question": "?", "answer": ["0", "10"], "slack": 2}])
    lab.write("near.py", "def gap(a, b):\n    return abs(int(a) - int(b))\n")
    lab.write(
        "grade.py",
        "from near import gap\ndef grade(reply, truth, row):\n    return gap(reply, truth) <= row['slack']\n",
    )
    lab.jsonl("replies.jsonl", [{"asked": "?", "said": "12"}])
    saved = {"kind": "replay", "path": "replies.jsonl", "columns": {"question": "asked", "reply": "said"}}
    lab.experiment({"saved": saved}, {"mine": {"kind": "questions", "path": "q.jsonl", "grader": "./grade.py:grade"}})
    (row,) = orchestrator.run("exp.yaml").to_pylist()
    assert (row["score"], row["reason"]) == (1, "expected 0 or 10, got 12")
    lab.edit("grade.py", "def grade", "# A comment.\ndef grade")
    assert orchestrator.plan("exp.yaml")["reused"] == 1
    lab.edit("near.py", "abs(", "2 * abs(")
    assert orchestrator.rescore("exp.yaml")["score"].to_pylist() == [0]
    lab.edit("grade.py", ", row)", ")")
    with pytest.raises(BadInput, match="must take three arguments"):
        orchestrator.plan("exp.yaml")
