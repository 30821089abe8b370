import ast
import json
import operator
import shutil
from collections import Counter

import pandas as pd
import PIL.Image
import pytest
import sympy

import orchestrator
from actors.symbolic import check
from environments import circuits
from environments.circuits import Circuits
from environments.circuits.nodal import Circuit, read_netlist
from orchestrator import Task, keys
from tests.support.lab import verdicts
from tests.support.machine import outside_data

BUNDLED = circuits._BUNDLED
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


def formula(node):
    match node:
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](formula(left), formula(right))
        case ast.UnaryOp(ast.USub(), operand):
            return -formula(operand)
        case ast.Name(name):
            return sympy.Symbol(name)
    return sympy.Integer(node.value)


def rewritten(truth, repeat, *, wrong):
    """Over one denominator, in another notation for each repeat. Wrong by one small term if asked."""
    top, bottom = sympy.together(
        formula(ast.parse(truth.rpartition("=")[2].strip(), mode="eval").body)
    ).as_numer_denom()
    if wrong:
        top += [sympy.Symbol("s"), sympy.Symbol("R1"), sympy.Symbol("s") ** 2 / 10**12][repeat]
    return [
        f"First H(s) = V2/V1.\n<answer>H(s) = ({top})/({bottom})</answer>",
        f"So we get $$\\boxed{{H(s) = \\dfrac{{{sympy.latex(top)}}}{{{sympy.latex(bottom)}}}}}$$",
        f"<answer>({-top})/({-bottom})</answer>".replace("**", "^"),
    ][repeat]


def sweep_with_pictures(lab, models, paths):
    """The server knows an item only by the picture and the question that it is sent."""
    items = [
        (
            picture.read_bytes(),
            *(next(picture.parent.glob(f"*_{n}.txt")).read_text().strip() for n in ("question", "ta")),
        )
        for path in paths.values()
        for picture in path.rglob("*_image.*")
    ]
    replies = {
        (model, item): [rewritten(item[2], repeat, wrong=model == "wrong") for repeat in range(3)]
        for model in ("right", "wrong")
        for item in items
    }

    def answer(call):
        ((_, picture),) = call.images
        (item,) = (item for item in items if item[0] == picture and item[1] in call.prompt)
        return replies[call.body["model"], item].pop()

    models.answer = answer
    before = [keys.path_digest(path) for path in paths.values()]
    environments = {name: {"kind": "circuits", "path": str(path)} for name, path in paths.items()}
    agents = {"right": models.agent("openai/right"), "wrong": models.agent("anthropic/wrong")}
    lab.experiment(agents, environments, repeats=3)
    orchestrator.run("exp.yaml")
    assert [keys.path_digest(path) for path in paths.values()] == before
    frame = pd.read_feather(lab.folder / "results/exp/trials.arrow")
    assert len(models.calls) == len(frame) == lab.trials().num_rows
    return Counter(zip(frame.agent, frame.status, frame.score, strict=True))


def test_the_real_items_with_their_pictures(lab, models, warm_ray):
    data = outside_data("circuitsense")
    paths = {"transfer": data / "transfer", "published": data / "Analysis"}
    assert sweep_with_pictures(lab, models, paths) == {("right", "scored", 1): 129, ("wrong", "scored", 0): 129}


@pytest.fixture
def tree(lab):
    """The bundled items, laid out and pictured like a download."""
    root = lab.folder / "CircuitSense"
    shutil.copytree(BUNDLED, root / "Analysis/synthetic")
    for number, folder in enumerate(sorted(root.glob("*/*/*/q*"))):
        PIL.Image.new("RGB", (8 + number, 8)).save(folder / f"{folder.name}_image.png", ["PNG", "JPEG"][number % 2])
    return root


def test_a_download_with_its_pictures(lab, models, warm_ray, tree):
    assert sweep_with_pictures(lab, models, {"all": tree}) == {("right", "scored", 1): 54, ("wrong", "scored", 0): 54}
    assert {call.images[0][0] for call in models.calls} == {"image/png", "image/jpeg"}


def test_ids_tags_and_selection_follow_the_folders(lab, tree):
    lab.experiment({"oracle": {"kind": "oracle"}}, {"some": {"kind": "circuits", "path": "CircuitSense"}})
    assert orchestrator.plan("exp.yaml", "environments.some.select={level: [0, 2]}")["trials"] == 10
    first = next(Circuits(path=tree / "Analysis/synthetic").tasks())
    assert first.id == "level0/q1"
    assert first.tags == {"task": "analysis", "source": "synthetic", "level": 0, "question": "transfer_function"}


def test_items_that_cannot_be_graded_are_named_and_never_scored(tree):
    level = tree / "Analysis/synthetic/level0"
    (level / "q1/q1_image.png").unlink()
    (level / "q2/q2_ta.txt").write_text("")
    (level / "q3/q3_mc.txt").write_text("A) 1")
    (level / "q4/q4_question.txt").write_text("What is the value of U4?")
    (level / "q4/q4_ta.txt").write_text("0.0151793 ")
    (level / "q5/q5_ta.txt").write_text("R1 + (")
    causes = ["no PNG", "truth is empty", "multiple choice", "rounded number", "not a formula"]
    for skipped, cause in zip(Circuits(path=level).tasks(), causes, strict=True):
        assert cause in skipped.reason


def test_the_prompt_states_the_step_source_and_hides_the_truth():
    for task in Circuits().tasks():
        assert "V1/s" in task.prompt
        assert task.hidden["answer"] not in task.prompt


def test_accept_changes_the_score_and_both_results_are_recorded(lab, warm_ray):
    lab.jsonl("replies.jsonl", [{"task": "level0/q1", "reply": "-R2/(R1 + R2)"}, {"task": "level0/q2", "reply": ""}])
    environment = {"kind": "circuits", "select": {"id": ["level0/q1", "level0/q2"]}}
    lab.experiment({"saved": {"kind": "replay", "path": "replies.jsonl"}}, {"two": environment})
    both = [("strict", 0), ("sign_tolerant", 1), ("lenient", 1)]
    for accept, score in (("[]", 0), ("[rounding]", 0), ("[sign]", 1)):
        rows = verdicts(orchestrator.run("exp.yaml", f"environments.two.accept={accept}"), "status", "score", "metrics")
        assert rows["saved", "level0/q1"] == ("scored", score, both)
        assert rows["saved", "level0/q2"][:2] == ("failed", 0)


@pytest.mark.parametrize("source", ["bundled", "published"])
def test_nodal_analysis_agrees_with_the_truths_that_lcapy_gave(source):
    root = BUNDLED if source == "bundled" else outside_data("circuitsense") / "Analysis"
    tasks = list(Circuits(path=root, input="netlist").tasks())
    assert tasks and all(isinstance(task, Task) for task in tasks)
    for task in tasks:
        netlist, question = (next((root / task.id).glob(f"*_{n}.txt")).read_text() for n in ("netlist", "question"))
        assert check(task.hidden["answer"], Circuit(read_netlist(netlist)).answer(question)).verdict == "equivalent"


def test_our_conventions_are_those_of_the_authors_generator():
    for item in json.loads((outside_data("circuitsense") / "nodal_truths.json").read_text()):
        for truth in item["truths"]:
            question = "current iv1" if truth.startswith("I") else f"node {truth[2]}"
            assert check(truth, Circuit(read_netlist(item["netlist"])).answer(question)).verdict == "equivalent"
