import pytest

from environments.graders.exact import match
from environments.questions import Questions
from orchestrator import AGENT, BadInput, Inputs, Output


def test_other_columns_become_tags(lab):
    path = lab.write("q.csv", "id,question,answer,Topic\na,Why?,So.,logic\n")
    (task,) = Questions(path=path, instructions="Be brief.").tasks()
    assert (task.id, task.prompt, task.tags) == ("a", "Why?\n\nBe brief.", {"Topic": "logic"})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,q,1\nb,q,1\n a ,q,2", 'line 4: duplicate id "a"; it is also at line 2'),
        ("a,q,", 'line 2: "answer" is empty'),
        ("a,q,1/(", "line 2: the answer cannot be read as a formula"),
    ],
)
def test_a_bad_row_is_named(lab, rows, message):
    with pytest.raises(BadInput, match=message):
        list(Questions(path=lab.write("q.csv", f"id,question,answer\n{rows}"), grader="symbolic").tasks())


@pytest.mark.parametrize(
    ("reply", "status", "score"),
    [
        (" São  Paulo\n", "scored", 1),
        ("Sa\u0303o Paulo", "scored", 1),
        ("<answer>Rio</answer> No: <answer> São Paulo </answer>.", "scored", 1),
        ("são paulo", "scored", 0),
        ("Not São Paulo", "scored", 0),
        ("\n", "failed", 0),
    ],
)
def test_exact_match(reply, status, score):
    outcome = match(Inputs(outputs={AGENT: Output(reply)}, hidden={"answer": "São Paulo"}, settings={}))
    assert (outcome.status, outcome.score) == (status, score)
