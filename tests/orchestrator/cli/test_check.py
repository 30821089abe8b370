import json

import pytest

LOW_PASS = "1/(1 + s*R1*C1)"
ANSWERS = {
    r"\boxed{\dfrac{1}{sR_1C_1 + 1}}": "equivalent",
    "H(s) = 1": "different",
    "-1/(1 + sR1C1)": "different",
    "1/(1 + ": "unparseable",
}


def printed(lab, *arguments):
    return [json.loads(line) for line in lab.command("check", *arguments).stdout.splitlines()]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_file_gets_a_verdict_for_each_pair_in_order(lab, workers):
    answers = [*ANSWERS] * 600
    lab.jsonl("pairs.jsonl", ({"id": n, "reference": LOW_PASS, "answer": text} for n, text in enumerate(answers)))
    rows = printed(lab, "pairs.jsonl", "--workers", workers)
    assert [(row["id"], row["verdict"]) for row in rows] == [(n, ANSWERS[text]) for n, text in enumerate(answers)]
    assert (rows[2]["method"], rows[2]["only"]) == ("exact", ["sign"])


def test_an_id_stays_as_it_was_written(lab):
    lab.jsonl("pairs.jsonl", ({"reference": "x", "answer": "x"} | name for name in ({"id": "007"}, {"id": 7}, {})))
    assert [row["id"] for row in printed(lab, "pairs.jsonl")] == ["007", 7, 3]


def test_a_pair_may_start_with_a_minus_sign(lab):
    assert lab.command("check", "-R2/R1", "-(R2/R1)").stdout.startswith("equivalent (exact)")
    (row,) = printed(lab, "-R2/R1", "-R1/R2", "--json", "--method", "numeric")
    assert (row["verdict"], row["method"]) == ("different", "numeric")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pairs.jsonl"], 'pairs.jsonl, line 2: no "answer"'),
        (["absent.jsonl"], "absent.jsonl does not exist"),
        (["x", "x", "+", "1"], "Put quotes round"),
        (["pairs.jsonl", "--metod"], "unknown option --metod"),
    ],
)
def test_bad_input_is_refused_before_any_verdict(lab, arguments, message):
    lab.jsonl("pairs.jsonl", [{"reference": "x", "answer": "x"}, {"reference": "x"}])
    ran = lab.command("check", *arguments, status=2)
    assert (message in ran.stderr, ran.stdout) == (True, "")
