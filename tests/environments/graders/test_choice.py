import pytest

from environments.graders.choice import choose
from orchestrator import AGENT, Inputs, Output
from tests.support.graders import score


def graded(reply, truth="B"):
    outcome = choose(Inputs(outputs={AGENT: Output(reply)}, hidden={"answer": truth}, settings={}))
    return outcome.score if outcome.status == "scored" else outcome.status


@pytest.mark.parametrize(
    "reply",
    [
        *("B", "b", "(B)", "B.", "**B**", "B) 4.7 kΩ", "Option B", "<answer>b</answer>", r"$\boxed{\text{B}}$"),
        "A is tempting, but the answer is B.",
        "The answer is (B), a low-pass filter.",
        "The correct answer is **B. A resistor and a capacitor**",
        "Answer: A\nWait, I misread it.\n**Final answer:** B",
        "**Answer:**\n\nB",
        "The answer is B because A and C ignore the load.",
        "B\n\nA capacitor blocks direct current, so option A fails.",
        "A) too small\nB) fits\nC) too large\n\nI choose B.",
        "A) too small\nC) too large\n\nB",
        "Comparing them all, option B is the best.",
    ],
)
def test_the_stated_choice_counts(reply):
    assert (graded(reply), graded(reply, "A"), graded(reply, "c")) == (1, 0, 0)


@pytest.mark.parametrize(
    "reply",
    ["B or C", "Answer: B, C", "The answer is (B) or (D).", "B/C", r"\boxed{B} or \boxed{A}", "Answer: B) red or C"],
)
def test_several_choices_are_wrong(reply):
    assert graded(reply) == 0


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I do not know.",
        "The answer is a capacitor.",
        "A capacitor would do.",
        "It is not option B.",
        "Let me eliminate option B.",
    ],
)
def test_a_reply_without_a_choice_fails(reply):
    assert {graded(reply, truth) for truth in "ABI"} == {"failed"}


@pytest.mark.parametrize(
    "reply",
    [
        *("<ANSWER>The answer is B</ANSWER>", '{"answer": "B"}', "The answer is most likely 'B'.", "Answer: ✅ **B**"),
        *(
            "## Answer\nB) Paris",
            "The correct answer is Paris (B).",
            "The answer is B, i.e. Paris.",
            "I'd go with B. Bye!",
        ),
        "Answer: B\n\nThis answer is correct because the other answer is not.",
        "The answer is B.\n\nA tempting answer is C, but it is wrong.",
        "<think>Maybe the answer is A.</think>\nB",
        "The answer is A. Wait, no, it's B.",
        "A is tempting, but B is correct.",
        "Option C is a common trap; the right one is B.",
        "A is incorrect. B is correct. C is incorrect.",
    ],
)
def test_remarks_and_other_options_do_not_displace_it(reply):
    assert (graded(reply), graded(reply, "A"), graded(reply, "C")) == (1, 0, 0)


@pytest.mark.parametrize("letter", "ABCDEFGHIJ")
@pytest.mark.parametrize(
    "form", ["The answer is (#).", "ANSWER: #", "Answer: $#$", "The answer is #.", " #\n\nQ: Next?"]
)
def test_each_of_ten_options_can_be_chosen(form, letter):
    assert [truth for truth in "ABCDEFGHIJ" if graded(form.replace("#", letter), truth) == 1] == [letter]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("The answer is C and A.", 1), ("<answer>AC</answer>", 1), ("A", 0), ("Answer: A, B, C", 0), ("A or C", 0)],
)
def test_letters_that_are_right_together_must_all_be_given(reply, expected):
    assert graded(reply, "A, C") == expected


@pytest.mark.parametrize(
    ("reply", "letters"),
    [
        ("The answer is **Paris**.", ["A"]),
        ("paris", ["A"]),
        ("The answer is B cells.", ["C"]),
        ("The answer is B.", ["B"]),
        (r"\boxed{\text{Co}}", ["E"]),
        ("The answer is co.", []),
        ("The answer is not Paris.", []),
        (r"\boxed{Paris} or \boxed{Co}", []),
    ],
)
def test_an_options_whole_text_counts_as_its_letter(reply, letters):
    choices = ["Paris", "CO", "B cells", "B", "Co"]
    assert [truth for truth in "ABCDE" if score("choice", truth, reply, choices) == 1] == letters
