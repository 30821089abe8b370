"""The graders that compare text: `exact`, `contains` and `regex`."""

import pytest

from tests.support.graders import score


@pytest.mark.parametrize(
    ("grader", "truth", "right", "wrong"),
    [
        ("exact", "Oslo", "The answer is **Oslo**.", "The answer is oslo."),
        ("exact", "St. Louis", "Answer: St. Louis", "Answer: St. Paul"),
        ("exact", "Oslo", "The answer is Oslo. It lies on a fjord.", "The answer is Oslo. Or maybe Bergen."),
        ("exact", "Answer: 4", "Answer: 4", "4"),
        ("contains", "Paris", "I would say paris, France.", "He is a Parisian."),
        ("contains", "Paris", "Not Lyon. The answer is Paris.", "Not Paris. The answer is Lyon."),
        ("contains", "18", "There are 18.", "There are 180, 18.5 or -18."),
        ("contains", "C++", "It is written in c++.", "It is written in C."),
        ("contains", "北京", "首都是北京。", "首都是南京。"),
        ("regex", r"^\d{4}$", "The answer is 1969.", "The answer is 69."),
        ("regex", "(?i)colou?r", "COLOR", "collar"),
        ("regex", "Oslo", "It is Oslo", "It is oslo"),
    ],
)
def test_texts_are_compared_by_the_graders_rule(grader, truth, right, wrong):
    assert (score(grader, truth, right), score(grader, truth, wrong)) == (1, 0)


def test_a_pattern_that_would_backtrack_for_ever_gets_a_verdict():
    assert score("regex", r"^(\w+ ?)+$", "a" * 5000 + "!") == 0
