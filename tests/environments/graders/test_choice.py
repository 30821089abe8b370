import pytest

from environments.graders.choice import choose
from orchestrator import AGENT, Inputs, Output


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
    "reply", ["", "I do not know.", "The answer is a capacitor.", "A capacitor would do.", "It is not option B."]
)
def test_a_reply_without_a_choice_fails(reply):
    assert {graded(reply, truth) for truth in "ABI"} == {"failed"}
