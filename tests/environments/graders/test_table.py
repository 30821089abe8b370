import pytest
from pydantic import ValidationError

import orchestrator
from environments.graders.table import GRADERS
from environments.questions import Questions


@pytest.mark.parametrize(
    ("grader", "answer", "choices", "message"),
    [
        ("exact", " ", (), "the answer is empty"),
        ("contains", [], (), "the answer is empty"),
        ("math", ["1", "(1, 2"], (), "cannot be read as mathematics: '(1, 2': a bracket is not closed"),
        ("math", "1/0", (), "it divides by zero"),
        ("symbolic", "1/(", (), "cannot be read as a formula"),
        ("quantity", "tall", (), "a quantity is one number"),
        ("regex", "(a", (), "unclosed group"),
        ("regex", "a(?=b)", (), "look-around"),
        ("choice", "Paris", (), "a choice is one letter"),
        ("choice", "E", "wxyz", "the options run from A to D"),
        ("choice", "A", "x" * 27, "27 options"),
    ],
)
def test_a_truth_that_cannot_be_used_is_refused_with_the_reason(grader, answer, choices, message):
    assert message in GRADERS[grader].problem_with(answer, list(choices))


def test_an_unknown_grader_gets_a_suggestion(lab):
    with pytest.raises(ValidationError, match='Did you mean "math"'):
        Questions(path=lab.write("q.csv", "id,question,answer\n"), grader="maths")


@pytest.mark.usefixtures("warm_ray")
def test_graders_run_in_a_sweep(lab):
    lab.write("q.csv", "id,question,answer\na,Which?,B\n")
    names = ("math", "choice", "contains", "regex")
    environments = {name: {"kind": "questions", "path": "q.csv", "grader": name} for name in names}
    lab.experiment({"oracle": {"kind": "oracle"}}, environments)
    rows = orchestrator.run("exp.yaml").to_pylist()
    assert {row["environment"]: row["score"] for row in rows} == dict.fromkeys(names, 1)
