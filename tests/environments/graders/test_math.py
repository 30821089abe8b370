import re

import pytest

from actors.symbolic import check_math
from tests.support.graders import outcome, score
from tests.support.machine import CHECKOUT

MANUAL = (CHECKOUT / "docs/reference/graders.md").read_text(encoding="utf-8")
DOCUMENTED = re.findall(r"^\| [^|]+ \| `(.+)` \| `(.+)` \| `(.+)` \|$", MANUAL, re.MULTILINE)


def vector(*cells):
    return r"\begin{pmatrix} " + r" \\ ".join(cells) + r" \end{pmatrix}"


def test_the_manual_gives_examples():
    assert len(DOCUMENTED) > 15


@pytest.mark.parametrize(
    ("truth", "right", "wrong"),
    [
        *DOCUMENTED,
        (r"10,\!080", "10{,}080", "10, 80"),
        (r"\$18.90", "18.9", "19"),
        ("2^{2005}", r"2 \cdot 2^{2004}", "2^{2005} + 1"),
        ("5000000", r"5 \text{ million}", "5"),
        (r"\frac{1}{6}", r"0.1\overline{6}", r"0.\overline{16}"),
        (r"\frac{\sqrt{3}}{3}", r"\frac{1}{\sqrt3}", "0.577"),
        (r"\log_2 3", r"\frac{\ln 3}{\ln 2}", r"\log 3"),
        ("-2", r"\sqrt[3]{-8}", "2"),
        ("|x|", r"|-x|", "x"),
        ("2k", "k + k", "2"),
        ("5", "x = 5", "2x + 3 = 5"),
        ("350", "a + 5d = -25 + 375 = 350", "a + 5d = 350"),
        ("4", "4 = x", "4 = 2x"),
        ("6", r"\color{red}{6}", r"\color{red}{7}"),
        (r"90^\circ", r"90 \text{ degrees}", r"90 \text{ radians}"),
        ("4210_{5}", "4210_5", "4210_6"),
        (r"(-\infty, 2) \cup (3, \infty)", r"x < 2 \text{ or } x > 3", r"x \le 2 \text{ or } x > 3"),
        ("1, -2", r"x = -2 \text{ or } x = 1", "1, -2, 3"),
        ("(1, 2), (3, 4)", "(3, 4), (1, 2)", "(1, 4), (3, 2)"),
        (vector("1/5", "-2/5"), r"\frac15" + vector("1", "-2"), r"\frac15" + vector("1", "2")),
        (vector("1", "2"), vector("1", "[6pt] 2"), vector("1 & 2")),
        (r"\text{(C)}", r"\textbf{(C)}\ \text{plane}", "D"),
        (r"\text{4:30 p.m.}", r"4:30 \text{ p.m.}", r"4:30 \text{ a.m.}"),
    ],
)
def test_boxed_answers_are_compared_by_value(truth, right, wrong):
    assert [score("math", truth, f"So $\\boxed{{{given}}}$.") for given in (truth, right, wrong)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("reply", "right", "wrong"),
    [
        ("Kylar needs to pay $64 for the 16 glasses.", "64", "16"),
        ("It takes **160 minutes** (2 hours and 40 minutes).\n\nLet me know if you need more!", "160", "40"),
        ("Jason has 250 minutes left if this month has 30 days.", "250", "30"),
        ("Each correct answer is worth 2 points. So he scores 18 points.", "18", "2"),
        ("The number that he did not answer is 20. So he scores 56 points.", "56", "20"),
        ("The answer is 18 million.", "18000000", "18"),
        ("The answer is 5!", "5", "120"),
        ("The answer is 2 * 3! * 3!", "72", "36"),
        ("The answer is two.", "2", "1"),
        (r"The answer is $\frac{x (1 + \cos x)}{2}$.", r"\frac{x + x \cos x}{2}", r"\frac{x}{2}"),
        ("The length is $2 + 3$.", r"5 \text{ cm}", r"3 \text{ cm}"),
        ("So we have\n\\begin{align*}\nx &= 3 \\\\\ny &= 2 + 5 \\\\\n&= 7.\n\\end{align*}", "7", "3"),
        ("The fastest is **Evelyn**.", r"\text{Evelyn}", r"\text{Carla}"),
        (r"The roots are $\boxed{3}$, $\boxed{5}$ and $\boxed{7}$.", "3, 5, 7", "7"),
        (r"That leaves $-\boxed{2}$.", "-2", "2"),
        (r"\boxed{5} Oops, I forgot the two spares, so there are 7 in all.", "7", "5"),
    ],
)
def test_the_value_that_a_reply_states_is_read(reply, right, wrong):
    assert (score("math", right, reply), score("math", wrong, reply)) == (1, 0)


@pytest.mark.parametrize(
    "reply", ["The answer is not 18.", "The answer is 18 or 19.", "He has 9 + 9. He buys 18 more and"]
)
def test_a_denied_hedged_or_unfinished_value_is_not_accepted(reply):
    assert outcome("math", "18", reply).score == 0


def test_the_reason_names_variables_as_they_were_written():
    assert outcome("math", "3", r"\boxed{s + t}").reason.endswith("the answer uses s, t")


@pytest.mark.parametrize(
    ("answer", "limit"),
    [("1" * 5000, "4,000 characters"), ("1, " * 200 + "1", "100 items"), ("(1, " * 20 + "1" + ")" * 20, "8 deep")],
)
def test_an_answer_past_a_limit_is_refused(answer, limit):
    verdict = check_math("1", f"\\boxed{{{answer}}}")
    assert (verdict.verdict, limit in verdict.reason) == ("unparseable", True)


@pytest.mark.parametrize("answer", ["9^{9^{9^{9}}}", "1000000!", "__import__('os').getpid()"])
def test_a_huge_number_or_a_program_is_never_worked_out(answer):
    assert outcome("math", "1", f"\\boxed{{{answer}}}").score == 0
