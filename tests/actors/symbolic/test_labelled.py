"""The model-labelled sets in data/, and the authors' own truths where they are at hand."""

import json
import random
import re
from fractions import Fraction
from pathlib import Path

import pytest

from actors.symbolic import check, reference_problem

DATA = Path(__file__).with_name("data")
CIRCUITSENSE = Path(__file__).resolve().parents[4] / "shared" / "data" / "circuitsense"
needs_circuitsense = pytest.mark.skipif(
    not CIRCUITSENSE.is_dir(), reason="the CircuitSense samples are outside data, and are not beside this checkout"
)
PART = re.compile(r"[RLCGEFH][0-9]+")
PARTS = {"R": (3, "kΩ"), "L": (-9, "nH"), "C": (-12, "pF")}


def rows(name):
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("*.jsonl")))
def test_every_labelled_pair_gets_its_label(name):
    assert [row["id"] for row in rows(name) if check(row["reference"], row["answer"]).verdict != row["expected"]] == []


def test_the_numeric_method_alone_agrees_with_the_labels():
    sample = rows("speed_pairs.jsonl")[::15]
    found = [check(row["reference"], row["answer"], method="numeric").verdict for row in sample]
    assert found == [row["expected"] for row in sample]


def with_values(formula, seed, *, units):
    def value(match):
        digits = random.Random(f"{seed} {match[0]}").randrange(1001, 9999)
        decade, unit = PARTS.get(match[0][0], (0, ""))
        number = float(Fraction(digits, 100))
        return f"({number} {unit})" if units else f"({number}e{decade})"

    return PART.sub(value, formula)


@pytest.mark.parametrize(("method", "units", "step"), [("auto", False, 1), ("auto", True, 5), ("numeric", False, 25)])
def test_labels_hold_with_component_values_written_in(method, units, step):
    wrong = []
    for row in rows("speed_pairs.jsonl")[::step]:
        reference = with_values(row["reference"], row["id"], units=False)
        answer = with_values(row["answer_sympy"], row["id"], units=units)
        if check(reference, answer, method=method).verdict != row["expected"]:
            wrong.append(row["id"])
    assert wrong == []


@needs_circuitsense
def test_verdicts_are_mathematically_right_where_the_authors_grader_was_tried():
    tried = json.loads((CIRCUITSENSE / "upstream_verdicts.json").read_text())
    labelled = [row for row in tried if row["mathematically_equal"] is not None]
    assert labelled
    for row in labelled:
        expected = "equivalent" if row["mathematically_equal"] else "different"
        assert check(row["truth"], row["answer"]).verdict == expected, row["case"]


@needs_circuitsense
def test_every_circuitsense_truth_is_readable_and_equals_itself():
    truths = [path.read_text() for path in CIRCUITSENSE.rglob("*_ta.txt")]
    truths += [truth for row in json.loads((CIRCUITSENSE / "nodal_truths.json").read_text()) for truth in row["truths"]]
    assert truths
    for truth in truths:
        assert reference_problem(truth) is None, truth[:80]
        assert check(truth, f"<answer>{truth}</answer>").verdict == "equivalent", truth[:80]
