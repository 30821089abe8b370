"""Data sets as they are published, read into tasks."""

import datetime
import decimal
import fractions
import gzip
import io
import json

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from environments.questions import Questions
from orchestrator import BadInput, Skipped
from orchestrator.experiment import load
from tests.support.machine import CHECKOUT, outside_data

MMLU = {"header": ["question", "A", "B", "C", "D", "answer"], "columns": {"choices": list("ABCD")}, "grader": "choice"}
ROWS = [{"question": "One?", "answer": "1"}, {"question": "Two?", "answer": "2"}]
OPTIONS = ["red", "green", "blue"]


def tasks(**settings):
    return list(Questions(**settings).tasks())


def asked(found):
    return [(task.prompt, task.hidden["answer"]) for task in found]


def test_gsm8k_with_a_template_and_worked_examples():
    folder = outside_data("published")
    first, *rest = tasks(
        path=folder / "gsm8k_test.jsonl",
        answer_pattern="#### (.+)",
        template="Question: {{ question }}\nAnswer:",
        fewshot={"path": folder / "gsm8k_train.jsonl", "count": 4},
        grader="math",
    )
    example = json.loads((folder / "gsm8k_train.jsonl").read_text().splitlines()[0])
    assert first.prompt.startswith(f"Question: {example['question']}\nAnswer: {example['answer']}\n\nQuestion: ")
    assert (first.prompt.count("Question:"), first.prompt.endswith("market?\nAnswer:")) == (5, True)
    assert (first.hidden["answer"], any(isinstance(task, Skipped) for task in rest)) == ("18", False)


def test_math_500_with_renamed_columns():
    path = outside_data("published") / "math500_test.jsonl"
    first, *rest = tasks(path=path, columns={"id": "unique_id", "question": "problem"}, grader="math")
    assert (first.id, first.tags["level"], first.tags["subject"]) == ("test/precalculus/807.json", "2", "Precalculus")
    assert not [task for task in rest if isinstance(task, Skipped)]


def test_mmlu_without_a_header():
    first, *rest = tasks(path=outside_data("published") / "mmlu_high_school_geography_test.csv", **MMLU)
    assert "lack of\n\nA. a currency.\nB. a well-connected transportation infrastructure.\nC. gov" in first.prompt
    assert (first.hidden["answer"], first.tags, [task for task in rest if isinstance(task, Skipped)]) == ("B", {}, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.json", json.dumps(ROWS, indent=1).encode()),
        ("q.json.gz", gzip.compress(json.dumps(ROWS).encode())),
        ("q.JSONL.GZ", gzip.compress(b'{"Question": "One?", "ANSWER": 1}\n\n{"question": "Two?", "answer": 2}')),
        ("q.tsv", b"Our quiz\n\nanswer\tquestion\n1\tOne?\n\t\n2\tTwo?\n"),
        ("q.csv", pd.DataFrame(ROWS).to_csv().encode()),
        ("q.parquet", pd.DataFrame(ROWS).to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_format_gives_the_same_tasks(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert tasks(path=tmp_path / name) == tasks(rows=ROWS) == tasks(rows=pd.DataFrame(ROWS))


@pytest.mark.parametrize(
    "text", ["One?,1\nTwo?,2\n", "\ufeffOne?;1\r\n\r\nTwo?;2", "Question\tAnswer\nOne?\t1\nTwo?\t2"]
)
def test_a_file_without_a_header_may_have_any_separator_or_a_header_after_all(lab, text):
    assert tasks(path=lab.write("q.csv", text), header=["question", "answer"]) == tasks(rows=ROWS)


def test_an_id_comes_from_what_is_asked_and_never_changes():
    before = [task.id for task in tasks(rows=ROWS)]
    edited = [{"question": "Zero?", "answer": "0"}, ROWS[0] | {"answer": "one", "topic": "x"}, ROWS[1], ROWS[1]]
    assert [task.id for task in tasks(rows=edited, template="Q: {{ question }}")][1:] == [*before, f"{before[1]}-2"]
    assert before == ["5bb0a4a59013", "381c2379dc82"]


def test_the_built_in_wording_never_changes():
    (task,) = tasks(rows=[{"question": "Sky?", "choices": OPTIONS, "answer": 2}], grader="choice")
    assert task.prompt == (
        'Sky?\n\nA. red\nB. green\nC. blue\n\nEnd your reply with "Answer:" and the letter of the right option.'
    )


def test_a_glob_reads_every_file_and_tags_its_rows(lab):
    lab.jsonl("data [1]/a.jsonl", ROWS[:1])
    lab.jsonl("data [1]/deep/b.jsonl", ROWS[1:])
    found = Questions.model_validate({"path": "**/*.jsonl"}, context={"folder": lab.folder / "data [1]"}).tasks()
    assert [(task.prompt, task.tags) for task in found] == [
        ("One?", {"file": "a.jsonl"}),
        ("Two?", {"file": "b.jsonl"}),
    ]
    with pytest.raises(ValueError, match="no file matches"):
        Questions(path="*.csv")


@pytest.mark.parametrize(
    ("options", "truths", "letters"),
    [
        (OPTIONS, ["c", "(A)"], ["C", "A"]),
        (OPTIONS, [2, 0], ["C", "A"]),
        (OPTIONS, ["2", "0"], ["C", "A"]),
        (OPTIONS, [3, 1], ["C", "A"]),
        (OPTIONS, ["blue", "red"], ["C", "A"]),
        (OPTIONS, ["A, C", "BC"], ["A, C", "B, C"]),
        (["2", "1", "0"], [2, 0], ["C", "A"]),
        (["B", "A", "O"], ["A", "B"], ["A", "B"]),
        (str(OPTIONS), ["C", "A"], ["C", "A"]),
    ],
)
def test_a_choice_may_be_a_letter_a_position_or_the_options_text(options, truths, letters):
    rows = [{"question": f"{n}?", "options": options, "answer": truth} for n, truth in enumerate(truths)]
    found = tasks(rows=rows, columns={"choices": "options"}, grader="choice")
    assert [task.hidden["answer"] for task in found] == letters


def test_options_are_shuffled_where_one_column_always_holds_the_right_one():
    rows = [{"question": f"{n}?", "right": "yes", "wrong": "no", "worse": "never"} for n in range(30)]
    settings = {
        "rows": rows,
        "columns": {"answer": "right", "choices": ["right", "wrong", "worse"]},
        "grader": "choice",
    }
    found = tasks(**settings)
    assert {task.hidden["answer"] for task in found} == set("ABC")
    assert all(f"{task.hidden['answer']}. yes" in task.prompt and not task.tags for task in found)
    with pytest.raises(BadInput, match="the options are shuffled"):
        tasks(**settings, template="{{ question }} A. {{ right }} B. {{ wrong }}")


def test_options_that_the_question_lists_already_are_not_listed_again():
    row = {"id": "a", "question": "Sky? A) red B) green C) blue", "choices": OPTIONS, "answer": "C"}
    assert asked(tasks(rows=[row], grader="choice")) == [(row["question"], "C")]


def test_several_truths_come_from_a_list_a_field_or_several_columns():
    row = {"question": "Who?", "answers": {"text": ["Ann", "Anne"]}, "alias": "Annie", "none": ""}
    (task,) = tasks(rows=[row], columns={"answer": ["answers.text", "alias", "none"]})
    assert (task.hidden["answer"], task.solution, task.tags) == (["Ann", "Anne", "Annie"], "Ann", {})


def test_pictures_come_from_files_or_from_the_cells(lab):
    PIL.Image.new("RGB", (4, 4)).save(stream := io.BytesIO(), "JPEG")
    (lab.folder / "dot.png").write_bytes(stream.getvalue())
    cells = ["dot.png", {"bytes": stream.getvalue(), "path": "the answer is 1.png"}, None, "absent.png"]
    rows = [{"id": n, **ROWS[0], "image": cell} for n, cell in enumerate(cells)]
    named, held, without, absent = tasks(rows=rows, columns={"images": "image"})
    assert named.files == held.files and named.files["image-1.jpg"].read_bytes() == stream.getvalue()
    assert (without.files, "its picture cannot be read" in absent.reason) == ({}, True)


def test_examples_agree_in_a_column_and_never_give_the_question_away(lab):
    rows = [{"question": f"{topic}{n}?", "answer": n, "topic": topic} for topic in "ab" for n in (1, 2)]
    path = lab.jsonl("q.jsonl", rows)
    found = tasks(path=path, fewshot={"path": path, "count": 1, "same": "topic"})
    assert [task.prompt for task in found][1:3] == ["a1?\nAnswer: 1\n\na2?", "b2?\nAnswer: 2\n\nb1?"]
    with pytest.raises(BadInput, match="has 3 usable examples, not 4"):
        tasks(path=path, fewshot={"path": path, "count": 4})


def test_rows_that_cannot_be_used_are_each_listed(lab):
    good = "".join(json.dumps({"id": n, "question": "?", "answer": n}) + "\n" for n in range(4))
    bad = '{"id": "a", "question": "?"}\n{oops\n{"id": "b", "question": "?", "answer": "1/("}\n7\n'
    left_out = tasks(path=lab.write("q.jsonl", good + bad), grader="symbolic")[4:]
    assert [each.id for each in left_out] == ["a", "q.jsonl, line 6", "b", "q.jsonl, line 8"]
    assert left_out[0].reason == 'q.jsonl, line 5: "answer" is empty'
    with pytest.raises(BadInput, match="3 of its 4 rows cannot be used"):
        tasks(rows=[ROWS[0], *[{"question": "?"}] * 3])


@pytest.mark.parametrize(
    ("name", "text", "settings", "message"),
    [
        ("q.jsonl", '{"problem": "?", "answer": 1}', {}, 'no column "question". Its columns are: problem, answer'),
        ("q.csv", "problem,answer\n?,1", {}, "Its first row has: problem, answer"),
        ("q.jsonl", json.dumps(ROWS[0]), {"template": "{{ qestion }}"}, 'no column "qestion"'),
        ("q.jsonl", json.dumps(ROWS[0]), {"answer_pattern": "#### (.+)"}, "answer_pattern finds nothing"),
        ("q.jsonl", json.dumps(ROWS[0]), {"template": "{{ question.__class__.__mro__ }}"}, "unsafe"),
        ("q.jsonl", json.dumps(ROWS[0]) + '\n{"question": "Tw', {}, "seems to be cut off"),
        ("q.json", '{\n"data": []\n}', {}, "expected a list of objects"),
        ("q.jsonl.gz", "text", {}, "not a whole gzip file"),
    ],
)
def test_a_file_that_does_not_fit_the_settings_gets_a_message_with_the_cause(lab, name, text, settings, message):
    with pytest.raises(BadInput, match=message):
        tasks(path=lab.write(name, text), **settings)


def test_a_rows_text_is_never_read_as_a_template():
    row = {"question": "{{ 7 * 7 }} ${x} \\frac{#1}{2}", "answer": "1", "price": 1.5}
    (task,) = tasks(rows=[row], template="{{ question }} {#1} {{ row['price'] }}")
    assert task.prompt == f"{row['question']} {{#1}} 1.5"
    with pytest.raises(ValueError, match="raw"):
        Questions(rows=[row], template="Use \\boxed{{}}")


GPQA_ROW = {"Record ID": "r", "Question": "Sky?", "Correct Answer": "blue", "High-level domain": "P", "Subdomain": "O"}
HUB_ROWS = {
    "gsm8k": {"question": "Two and two?", "answer": "2+2=4\n#### 4"},
    "math-500": {"unique_id": "a", "problem": "Half?", "answer": "\\frac12", "subject": "Algebra", "level": 1},
    "mmlu": {"question": "Sky?", "subject": "optics", "choices": OPTIONS, "answer": 2},
    "mmlu-pro": {"question_id": 7, "question": "Sky?", "options": OPTIONS, "answer": "C", "category": "physics"},
    "gpqa": GPQA_ROW | {f"Incorrect Answer {n}": f"wrong {n}" for n in (1, 2, 3)},
    "humaneval": dict.fromkeys(["task_id", "prompt", "canonical_solution", "test", "entry_point"], "x"),
}


@pytest.mark.parametrize("name", HUB_ROWS)
def test_each_starter_experiment_reads_rows_with_the_hubs_columns(lab, name):
    pd.DataFrame([HUB_ROWS[name]]).to_parquet("test.parquet")
    pd.DataFrame([HUB_ROWS[name] | {"question": f"{n}?"} for n in range(5)]).to_parquet("train.parquet")
    overrides = [f"environments.{name}.path={lab.folder}/test.parquet"]
    if name in ("gsm8k", "mmlu"):
        overrides.append(f"environments.{name}.fewshot.path={lab.folder}/train.parquet")
    (task,) = load(CHECKOUT / f"experiments/{name}.yaml", overrides).environments[0].value.tasks()
    assert task.solution and "\b" not in task.prompt


@pytest.mark.parametrize("settings", [{}, {"instructions": "Be brief."}, {"template": "Q: {{ question }} {{ id }}"}])
def test_the_short_way_for_the_usual_columns_gives_the_same_tasks_as_the_long_one(lab, settings):
    cells = [(1, " One? ", 1.10), (" b", "Two?", " 2 "), ("c", "Three?", ["3", "III"]), ("d", "Four?", " ")]
    cells += [("e\nf", "Five?", "5"), ("g", 6, True), ("h", "Seven?", None), ("i", "Eight?", "8")]
    rows = [dict(zip(("id", "question", "answer"), row, strict=True)) for row in cells]
    usual = tasks(path=lab.jsonl("q.jsonl", rows), **settings)
    assert usual == tasks(path=lab.jsonl("q.jsonl", [row | {"unused": None} for row in rows]), **settings)


def test_a_column_may_first_appear_in_a_later_row():
    rows = [ROWS[0], ROWS[1] | {"id": "b"}, ROWS[1] | {"id": "c", "topic": "x"}]
    first, *rest = tasks(rows=rows, tags=["topic"])
    assert (first.reason, [task.tags for task in rest]) == ('"id" is empty', [{}, {"topic": "x"}])


def test_a_value_of_another_type_is_a_truth_or_an_option_without_quotes():
    truths = [np.int64(5), decimal.Decimal("1.10"), fractions.Fraction(1, 2), datetime.date(2020, 1, 2), np.array([7])]
    found = tasks(rows=[{"question": "?", "answer": truth} for truth in truths])
    assert [task.hidden["answer"] for task in found] == ["5", "1.10", "1/2", "2020-01-02", "7"]
    (task,) = tasks(rows=[{"question": "?", "choices": np.arange(5, 8), "answer": np.int64(0)}], grader="choice")
    assert (task.hidden["choices"], task.hidden["answer"]) == (["5", "6", "7"], "A")


def test_a_date_from_parquet_keeps_its_released_id(tmp_path):
    pd.DataFrame([ROWS[0] | {"id": datetime.date(2020, 1, 2)}]).to_parquet(tmp_path / "q.parquet")
    assert tasks(path=tmp_path / "q.parquet")[0].id == '"2020-01-02"'


def test_a_decimal_is_a_number_in_a_template_and_in_a_program(lab):
    path = lab.write("q.jsonl", '{"question": "?", "price": 1.10, "expected": [0.5, 2]}\n')
    template, program = "{{ price }} {{ price * 2 }} {{ expected }}", "{{ code }} == {{ expected }}"
    (task,) = tasks(path=path, template=template, grader="code", program=program)
    assert (task.prompt, repr(task.hidden["row"])) == ("1.10 2.2 [0.5, 2]", "{'expected': [0.5, 2]}")


def test_a_template_may_ask_whether_a_row_has_a_value_but_not_show_a_null():
    rows = [ROWS[0] | {"hint": "Count."}, ROWS[1] | {"hint": None}]
    found = tasks(rows=rows, template="{% if hint %}{{ hint }} {% endif %}{{ question }}")
    assert [task.prompt for task in found] == ["Count. One?", "Two?"]
    assert "'hint' is undefined" in tasks(rows=rows, template="{{ hint }} {{ question }}")[1].reason


def test_a_template_that_takes_a_column_from_row_still_gets_its_options_and_an_id_from_its_content():
    rows = [{"The text": text, "options": OPTIONS, "answer": "A"} for text in ("Blood?", "Rust?")]
    settings = {"template": "{{ row['The text'] }}", "grader": "choice"}
    _, second = tasks(rows=rows, **settings)
    assert (second.prompt, [second]) == ("Rust?\n\nA. red\nB. green\nC. blue", tasks(rows=rows[1:], **settings))
    for template in ("{{ row['options'] }}", "{% for name in row %}{{ row[name] }}{% endfor %}"):
        assert "A. red" not in tasks(rows=rows, template=template, grader="choice")[0].prompt


@pytest.mark.parametrize(
    ("question", "options", "are_added"),
    [
        ("How many pairs (a, b) from 0, 1, 2 and 3 add up to 6?", ["0", "1", "2", "3"], True),
        ("Half?\nA. $1/2$\nB. $1/3$", ["one half", "one third"], False),
        ("Sky? [A] red [B] green [C] blue", OPTIONS, False),
    ],
)
def test_options_are_added_unless_the_question_has_all_their_letters(question, options, are_added):
    (task,) = tasks(rows=[{"question": question, "options": options, "answer": "B"}], grader="choice")
    assert (task.prompt != question) == are_added


def test_options_in_an_object_are_not_left_out_of_the_prompt_in_silence():
    rows = [{"question": "Sky?", "choices": {"text": OPTIONS, "label": list("ABC")}, "answer": "C"}]
    with pytest.raises(BadInput, match="its options are in an object"):
        tasks(rows=rows, grader="choice")
    assert "C. blue" in tasks(rows=rows, grader="choice", columns={"choices": "choices.text"})[0].prompt


def test_the_examples_truths_count_as_the_questions_do(lab):
    examples = lab.jsonl("dev.jsonl", [{"question": "Blood?", "options": OPTIONS, "answer": 1}])
    rows = [{"question": "Sky?", "options": OPTIONS, "answer": 3}]
    (task,) = tasks(rows=rows, fewshot={"path": examples, "count": 1}, grader="choice")
    assert "C. blue\nAnswer: A\n" in task.prompt


def test_a_grader_that_would_get_the_wrong_letter_is_refused():
    settings = {"rows": [{"question": "Sky?", "options": OPTIONS, "answer": "C"}], "columns": {"choices": "options"}}
    with pytest.raises(BadInput, match="only `grader: choice` moves"):
        tasks(**settings, shuffle_choices=True)
    with pytest.raises(ValueError, match="`answer_is: index` needs `grader: choice`"):
        tasks(**settings, answer_is="index")


def test_a_pattern_whose_group_is_empty_gives_no_truth():
    rows = [{"question": "One?", "answer": "#### 1"}, {"question": "Two?", "answer": "####"}]
    assert "finds nothing" in tasks(rows=rows, answer_pattern="####(.*)")[1].reason


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"answer_pattern": "a{99999999999}"}, "not a regular expression"),
        ({"template": "{{" + "(" * 3000 + "1" + ")" * 3000 + "}}"}, "nested too deeply"),
        ({"columns": {"answer": []}}, "at least 1 item"),
        ({"fewshot": {"path": "a" * 400, "count": 1}}, "does not exist"),
    ],
)
def test_an_impossible_setting_is_refused_with_a_message(settings, message):
    with pytest.raises(ValueError, match=message):
        Questions(rows=ROWS, **settings)


def test_digits_that_could_count_from_0_or_from_1_are_refused():
    rows = [{"question": "Sky?", "choices": OPTIONS, "answer": "2"}]
    with pytest.raises(BadInput, match="Set `answer_is`"):
        tasks(rows=rows, grader="choice")
    assert tasks(rows=rows, grader="choice", answer_is="number")[0].hidden["answer"] == "B"


def test_options_in_lettered_columns_are_shown_unless_the_prompt_has_them_or_the_user_says_not_to():
    settings = {"rows": [{"question": "Sky?", "A": "red", "B": "blue", "answer": "B"}], "grader": "choice"}
    assert "A. red\nB. blue" in tasks(**settings)[0].prompt
    assert tasks(**settings, instructions="A) red B) blue")[0].prompt == "Sky?\n\nA) red B) blue"
    assert tasks(**settings, columns={"choices": []})[0].prompt == "Sky?"


def test_a_link_to_a_file_without_a_suffix_is_read_by_its_own_name(lab):
    (lab.folder / "q.jsonl").symlink_to(lab.jsonl("blobs/abc", ROWS))
    assert tasks(path="q.jsonl") == tasks(rows=ROWS)
