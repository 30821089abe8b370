"""Every grader finds the final answer in the same way. In a reply, RIGHT and WRONG stand for its kind of answer."""

import pytest

from tests.support.graders import outcome, score

ANSWERS = {
    "math": ("18", "17"),
    "symbolic": ("18", "17"),
    "quantity": ("18 m", "17 m"),
    "choice": ("B", "C"),
    "exact": ("18", "17"),
    "contains": ("18", "17"),
    "regex": ("18", "17"),
}
pytestmark = pytest.mark.parametrize("grader", ANSWERS)


def filled(grader, reply):
    right, wrong = ANSWERS[grader]
    return reply.replace("RIGHT", right).replace("WRONG", wrong)


@pytest.mark.parametrize(
    "reply",
    [
        "RIGHT",
        "<think>Maybe \\boxed{WRONG}.</think>\nRIGHT",
        "The answer is WRONG.\n</think>\nThe answer is RIGHT.",
        "The answer is RIGHT.\n<think>Or is the answer \\boxed{WRONG}",
        "\\boxed{WRONG} is a first guess. <answer>RIGHT</answer>",
        "<answer>RIGHT",
        "For multiples of 2 or 5, that is not hard: \\boxed{RIGHT} is possible.",
        "\\boxed{RIGHT}\n\nActually, the order does not matter, so there are no other cases with 3 baskets.",
        "\\boxed{RIGHT}\n\nWait, let me double-check. Yes, that is correct.",
        "\\boxed{RIGHT}\n\nHmm, checking once more, it is indeed correct.",
        "It must be \\boxed{RIGHT} (or else 16 would divide it).",
        "\\boxed{WRONG} No, that is not right. \\boxed{RIGHT}",
        "\\boxed{WRONG}. Wait, it should be RIGHT.",
        "One step gives WRONG\n#### RIGHT",
        "One step gives WRONG\nA: RIGHT",
        "**Final answer:** RIGHT",
        '{"answer": "RIGHT"}',
        "The answer is RIGHT.\n\nQuestion: And the next one?\nAnswer: WRONG",
        "Here is my work.\nQuestion: Which is it?\nAnswer: RIGHT",
    ],
)
def test_the_final_answer_counts_and_no_other(grader, reply):
    assert [score(grader, truth, filled(grader, reply)) for truth in ANSWERS[grader]] == [1, 0]


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "<think>So the answer is \\boxed{RIGHT}. But",
        "One step gives RIGHT, and so the",
        "One step gives RIGHT. The answer is",
        "One step gives RIGHT, so \\boxed{",
        "\\boxed{RIGHT}. No, that is wrong.",
        "\\boxed{RIGHT}. Scratch that.",
        "\\boxed{RIGHT}. I made a mistake.",
        "<answer>RIGHT</answer> My answer is incorrect.",
    ],
)
def test_a_reply_that_is_cut_off_or_withdraws_its_answer_has_none(grader, reply):
    assert score(grader, ANSWERS[grader][0], filled(grader, reply)) == "failed"


def test_two_answers_on_offer_are_wrong(grader):
    reply = filled(grader, "\\boxed{WRONG} or \\boxed{RIGHT}")
    assert [score(grader, truth, reply) for truth in ANSWERS[grader]] == [0, 0]


def test_any_one_of_several_truths_is_right(grader):
    right, wrong = ANSWERS[grader]
    other = "A" if grader == "choice" else right.replace("18", "50")
    assert [score(grader, [other, right], f"\\boxed{{{given}}}") for given in (right, other, wrong)] == [1, 1, 0]


def test_the_reason_shows_the_truth_and_the_answer_as_read(grader):
    right, wrong = ANSWERS[grader]
    found = outcome(grader, right, f"After much work, \\boxed{{{wrong}}}.")
    assert found.reason.startswith(f"expected {right}, got {wrong}")
    assert found.output.data["extracted"] == wrong
