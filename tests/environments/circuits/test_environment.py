import functools
import json
import shutil
from collections import Counter

import pandas as pd
import PIL.Image
import pytest
import sympy

import orchestrator
from environments.circuits import Circuits
from orchestrator import keys
from tests.support.circuits import BUNDLED, evaluated, read_item, write_item
from tests.support.lab import verdicts
from tests.support.machine import outside_data

JUDGE = {"model": "openai/judge"}
OPTIONS = "A) 1 V\nB) 2 V\nC) 3 V"


@functools.cache
def as_fraction(truth):
    formula = evaluated(truth, lambda word: sympy.Symbol(word) if isinstance(word, str) else sympy.Integer(word))
    return sympy.together(formula).as_numer_denom()


def rewritten(truth, repeat, *, wrong):
    """Over one denominator, in another notation for each repeat. Wrong by one small term if asked."""
    top, bottom = as_fraction(truth)
    if wrong:
        top += [sympy.Symbol("s"), sympy.Symbol("R1"), sympy.Symbol("s") ** 2 / 10**12][repeat]
    if repeat == 0:
        return f"First H(s) = V2/V1.\n<answer>H(s) = ({top})/({bottom})</answer>"
    if repeat == 1:
        return f"So we get $$\\boxed{{H(s) = \\dfrac{{{sympy.latex(top)}}}{{{sympy.latex(bottom)}}}}}$$"
    return f"<answer>({-top})/({-bottom})</answer>".replace("**", "^")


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
    """The bundled items, of which some have a JPEG under the name of a PNG, as in a download."""
    root = shutil.copytree(BUNDLED, lab.folder / "CircuitSense")
    for path in sorted(root.rglob("*.png"))[::2]:
        PIL.Image.open(path).convert("RGB").save(path, "JPEG")
    return root


def test_a_download_with_its_pictures(lab, models, warm_ray, tree):
    paths = {"all": tree / "Analysis/synthetic"}
    assert sweep_with_pictures(lab, models, paths) == {("right", "scored", 1): 45, ("wrong", "scored", 0): 45}
    assert {call.images[0][0] for call in models.calls} == {"image/png", "image/jpeg"}


def test_ids_tags_and_selection_follow_the_folders(lab, tree):
    lab.experiment({"oracle": {"kind": "oracle"}}, {"some": {"kind": "circuits", "path": "CircuitSense"}})
    assert orchestrator.plan("exp.yaml", "environments.some.select={level: [0, 2], format: choice}")["trials"] == 4
    first = next(Circuits(path=tree / "Analysis/synthetic/level5_bd").tasks())
    assert (first.id, first.tags) == (
        "q1",
        {
            "task": "analysis",
            "source": "synthetic",
            "level": 5,
            "subcategory": "transfer_function",
            "format": "symbolic",
        },
    )


def test_the_input_is_swept_and_the_baselines_solve_from_the_netlist(lab, warm_ray):
    environment = {"kind": "circuits", "input": {"sweep": ["netlist", "both"]}}
    lab.experiment({"nodal": {"kind": "nodal"}}, {"all": environment})
    trials = orchestrator.run("exp.yaml").to_pylist()
    assert Counter((trial["environment"], trial["score"]) for trial in trials) == {
        ("all[input=netlist]", 1): 25,
        ("all[input=both]", 1): 25,
    }
    tasks = [next(Circuits(input=shown).tasks()) for shown in ("image", "netlist", "both")]
    assert [(bool(task.files), "```netlist" in task.prompt) for task in tasks] == [(1, 0), (0, 1), (1, 1)]


def test_the_prompt_states_the_step_source_and_hides_the_truth():
    tasks = [task for task in Circuits().tasks() if task.tags["format"] == "symbolic"]
    assert ["V1/s" in task.prompt and task.hidden["answer"] not in task.prompt for task in tasks] == [True] * 15


def test_a_picture_in_svg_is_sent_as_a_png(tmp_path):
    folder = write_item(tmp_path / "level5_bd/q1", question="Transfer function?", ta_exact="1/s", ta_high="G1")
    (folder / "q1_image.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"><text y="15">G1</text></svg>'
    )
    (task,) = Circuits(path=tmp_path).tasks()
    (folder / "sent.png").write_bytes(task.files["circuit.png"].read_bytes())
    assert (PIL.Image.open(folder / "sent.png").convert("L").getextrema(), task.hidden) == ((0, 255), {"answer": "1/s"})


@pytest.mark.parametrize(
    ("form", "truths"),
    [
        ("quantity", ["4.7 kΩ", "V_o = 2.5 V", r"$-3.2\,\text{mA}$", "20 dB", "3", "1/2 A", "1.5e3 rad/s", "100 µA"]),
        ("symbolic", ["R1/(R1+R2)", "A_v = -g_m R_D", "-gm1*(ro1||ro2)", "2R", r"\frac{1}{1+sRC}", "1/(2*pi*R*C)"]),
        ("judge", ["low-pass filter", "No", "CMOS", "5∠36.9° V", "4 + j3 Ω", "4 nV/√Hz", "I1 = 2 A, I2 = 3 A", "10 k"]),
    ],
)
def test_the_form_of_a_truth_chooses_its_grader(tmp_path, form, truths):
    for number, truth in enumerate(truths):
        write_item(tmp_path / f"curated/q{number}", question="Find it.", netlist="R1 1 0", a=truth)
    tasks = Circuits(path=tmp_path, input="netlist", judge=JUDGE).tasks()
    assert {truth: task.tags["format"] for truth, task in zip(truths, tasks, strict=True)} == dict.fromkeys(
        truths, form
    )


@pytest.mark.parametrize(
    "files",
    [
        {"mc": OPTIONS, "a": "B"},
        {"mc": "Options:\r\n\r\n(a) 1 V\r\n(b) 2 V\r\n(c) 3 V\r\n", "a": "\ufeffAnswer: (b)"},
        {"mc": "A. 1 V  B. 2 V  C. 3 V", "a": "2 V"},
        {"mc": "1 V\n2 V\n3 V", "a": "2V", "ta": "b"},
        {"mc": OPTIONS, "ta": "B) 2 V"},
    ],
)
def test_options_and_their_key_are_read_as_people_type_them(tmp_path, files):
    write_item(tmp_path / "q1", question="Find it.", netlist="R1 1 0", **files)
    (task,) = Circuits(path=tmp_path, input="netlist").tasks()
    assert OPTIONS in task.prompt and task.hidden == {"answer": "B"}
    (task,) = Circuits(path=tmp_path, input="netlist", choices=False).tasks()
    assert "1 V" not in task.prompt and task.tags["format"] == "quantity"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"ta": "1/s"}, "it has no question"),
        ({"question": "Why?"}, "it has no truth"),
        ({"question": "Why?", "ta": ""}, "its truth is empty"),
        ({"question": "Transfer function?", "ta": "R1 + ("}, "not a formula"),
        ({"question": "Transfer function?", "ta": "1/s"}, "no PNG"),
        ({"question": "Why?", "a": "It is a buffer"}, "set `judge`"),
        ({"question": "Why?", "mc": OPTIONS, "a": "D"}, "not one of its options"),
        ({"question": "Why?", "mc": OPTIONS, "a": "A", "ta": "2 V"}, "answer files disagree"),
        ({"question": "Why?", "mc": "", "a": "A"}, "list of options is empty"),
        ({}, "its folder is empty"),
    ],
)
def test_an_item_that_cannot_be_graded_is_named_with_its_cause(tmp_path, files, cause):
    write_item(tmp_path / "level3/q1", **files)
    (skipped,) = Circuits(path=tmp_path).tasks()
    assert skipped.id == "level3/q1" and cause in skipped.reason


def test_the_real_numeric_items_are_graded_in_any_unit(lab, warm_ray):
    root, replies = outside_data("circuitsense") / "dc", {"right": [], "wrong": []}
    for folder in root.iterdir():
        value, unit, *_ = [*read_item(folder)["ta"].split(), "V"]
        value = round(float(value) * 1000, 6)
        replies["right"].append({"task": folder.name, "reply": f"So it is <answer>{value:.4g} m{unit}</answer>"})
        replies["wrong"].append({"task": folder.name, "reply": f"<answer>{value * 1.02 or 1} m{unit}</answer>"})
    agents = {name: {"kind": "replay", "path": lab.jsonl(f"{name}.jsonl", rows).name} for name, rows in replies.items()}
    lab.experiment(agents, {"dc": {"kind": "circuits", "path": str(root), "input": "netlist"}})
    scores = Counter(
        (trial["agent"], trial["status"], trial["score"]) for trial in orchestrator.run("exp.yaml").to_pylist()
    )
    assert scores == {("right", "scored", 1): 39, ("wrong", "scored", 0): 39}


@pytest.mark.slow
def test_every_format_in_one_tree_gives_the_papers_tables(lab, models):
    items = {
        "Analysis/synthetic/level0/q1": ({"question": "Transfer function?", "ta": "R2/(R1 + R2)"}, "-R2/(R1 + R2)"),
        "Analysis/synthetic/level0/q2": ({"question": "Vn2(s)?", "ta": "Vn2(s) = V1/s"}, ""),
        "Analysis/curated/level3/q1": ({"question": "Find it.", "a": "2 mA", "category": "CMR & PSRR"}, "-0.002 A"),
        "Analysis/curated/level3/q2": ({"question": "Find it.", "mc": OPTIONS, "a": "B", "category": "Noise"}, "(B)"),
        "Perception/Function/q1": ({"question": "What is it?", "a": "a voltage follower"}, "A buffer."),
    }
    for name, (files, _) in items.items():
        write_item(lab.folder / "tree" / name, netlist="R1 1 0", **files)
    write_item(lab.folder / "tree/Design/q1", question="Design it.")
    lab.jsonl("replies.jsonl", [{"task": name, "reply": reply} for name, (_, reply) in items.items()])
    models.answer = lambda call: f"VERDICT: {'CORRECT' if 'follower' in call.prompt else 'INCORRECT'}"
    judge = {name: value for name, value in models.agent().items() if name != "kind"}
    environment = {"kind": "circuits", "path": "tree", "input": "netlist", "judge": judge, "accept": ["sign"]}
    lab.experiment({"saved": {"kind": "replay", "path": "replies.jsonl"}}, {"all": environment})
    ran = lab.command("run", "exp.yaml", "--json")
    assert "1 item left out (Design/q1): it has no truth" in ran.stderr
    (cell,) = json.loads(ran.stdout)["cells"]
    tables = {
        "level_0": (0, 0.5),
        "level_3": (0.5, 1),
        "task_analysis": (0.25, 0.75),
        "task_perception": (1, 1),
        "subcategory_transfer_function": (0, 1),
        "subcategory_transient_response": (0, 0),
        "subcategory_cmr_psrr": (0, 1),
        "subcategory_noise": (1, 1),
        "subcategory_function": (1, 1),
        "format_symbolic": (0, 0.5),
        "format_quantity": (0, 1),
        "format_choice": (1, 1),
        "format_judge": (1, 1),
    }
    assert (cell["score"], cell["skipped_items"]) == (0.8, 1)
    assert cell["headline"] == {
        "strict": 0.4,
        "sign_tolerant": 0.8,
        **{name: strict for name, (strict, _) in tables.items()},
        **{f"sign_tolerant_{name}": tolerant for name, (_, tolerant) in tables.items()},
    }


def test_accept_changes_the_score_and_both_results_are_recorded(lab, warm_ray):
    write_item(lab.folder / "tree/q1", question="Transfer function?", netlist="R1 1 0", ta="R2/(R1 + R2)")
    lab.jsonl("replies.jsonl", [{"task": "q1", "reply": "-R2/(R1 + R2)"}])
    environment = {"kind": "circuits", "path": "tree", "input": "netlist"}
    lab.experiment({"saved": {"kind": "replay", "path": "replies.jsonl"}}, {"one": environment})
    both = [("strict", 0), ("sign_tolerant", 1), ("lenient", 1)]
    for accept, score in (("[]", 0), ("[rounding]", 0), ("[sign]", 1)):
        rows = verdicts(orchestrator.run("exp.yaml", f"environments.one.accept={accept}"), "status", "score", "metrics")
        assert rows["saved", "q1"] == ("scored", score, both)
