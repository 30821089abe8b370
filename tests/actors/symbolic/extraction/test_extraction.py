import pytest

from actors.symbolic import check

RIGHT, WRONG = "1/(1 + s*R1*C1)", "s*R1*C1/(1 + s*R1*C1)"
LOW_PASS = "1/(C1*R1*s + 1)"

# In each, FINAL is the answer and OTHER is a formula that must not be taken for it.
REPLIES = [
    "H(s) = OTHER\n<answer>FINAL",
    "<ANSWER>\nH(s) = FINAL\n</ANSWER>\nCompare the other filter, OTHER.",
    "I will put it in <answer> tags.\nH(s) = OTHER?\n<answer>FINAL</answer>",
    "<answer>OTHER</answer>\nWait, I misread the diagram.\n<answer>FINAL</answer>",
    "<answer>OTHER</answer>\nActually, that is wrong: H(s) = FINAL",
    "<think>H(s) = OTHER, so <answer>OTHER</answer></think>H(s) = FINAL",
    "So it is OTHER.</think>\n\nFINAL",
    "\\boxed{OTHER}\n\nHmm, wait. The output is across the other part, so\n\\boxed{FINAL}",
    "$\\boxed{OTHER}$ Oops, that should be $FINAL$.",
    "\\boxed{H(s) = FINAL}\n\nThe other output would give OTHER.",
    "\\boxed{H(s) = FINAL} and \\boxed{Z(s) = OTHER}",
    "First \\boxed{Z_1 = OTHER}. Then $$H(s) = \\boxed{FINAL}$$",
    "H(s) = OTHER\nH(s) = FINAL",
    "H(s) = OTHER\n     = FINAL",
    "H(s) = OTHER. This simplifies to FINAL.",
    "H(s) = OTHER. No, sorry: it is FINAL.",
    "H(s) = FINAL, not OTHER.",
    "It is not OTHER but FINAL.",
    "H(s) = FINAL (rather than OTHER)",
    "The answer is FINAL. Many write OTHER, which is wrong.",
    "H(s) = FINAL\n\nCheck: with R1 = 0, H(s) = OTHER.",
    "H(s) = FINAL\n\nAs s → ∞, H(s) ≈ OTHER.",
    "H(s) = FINAL\nThe DC gain is OTHER.",
    "H(s) = FINAL\n- Pole: s = OTHER\n- H(0) = OTHER",
    "Z = OTHER\n\n**Final Answer**\n\n$$\nFINAL\n$$",
    "Z = OTHER\n```python\nH = FINAL\n```",
    "Using `OTHER` we find `H(s) = FINAL`.",
    "\\begin{align*}\nZ &= OTHER \\\\\nH(s) &= \\frac{V_o}{V_i} \\\\[2pt]\n&= FINAL\n\\end{align*}",
    "$$Z = OTHER \\quad\\Rightarrow\\quad H(s) = FINAL \\tag{2}$$",
    "1. Z = OTHER\n2. **H(s)** = FINAL (a first-order filter)",
    "* Z = OTHER\n* **Transfer function:** FINAL",
    "Z = OTHER\n\n**H(s) = FINAL**",
    "V_out/V_in = FINAL; Z_in = OTHER",
    "FINAL = H(s)",
    "I think FINAL describes this circuit.",
    "传递函数为 H(s) = FINAL。",
    "✅ H(s) = FINAL",
]


@pytest.mark.parametrize("reply", REPLIES)
def test_the_final_answer_counts_and_no_other_formula_does(reply):
    assert check(LOW_PASS, reply.replace("FINAL", RIGHT).replace("OTHER", WRONG)).verdict == "equivalent"
    assert check(LOW_PASS, reply.replace("FINAL", WRONG).replace("OTHER", RIGHT)).verdict == "different"


@pytest.mark.parametrize(
    "reply",
    [
        "ONE or TWO",
        "<answer>H(s) = ONE or H(s) = TWO</answer>",
        "<answer>ONE, TWO</answer>",
        "<answer>\nONE\nTWO\n</answer>",
        "<answer>ONE</answer> or <answer>TWO</answer>",
        "<answer>ONE</answer><answer>TWO</answer>",
        "\\boxed{ONE} or \\boxed{TWO}",
        "$\\boxed{ONE}$, $\\boxed{TWO}$",
        "\\boxed{ONE \\quad\\text{or}\\quad TWO}",
        "\\boxed{ONE} (or possibly TWO)",
        "The answer is either $ONE$ or $TWO$.",
        "H(s) = ONE. Alternatively, with the output on the other part, H(s) = TWO.",
        "If the output is across C1, H(s) = ONE. If it is across R1, H(s) = TWO.",
        "H(s) = ONE if the output is the upper node, and H(s) = TWO if it is the lower.",
        "Option A: \\boxed{ONE}\n\nOption B: \\boxed{TWO}",
    ],
)
def test_alternatives_are_right_only_if_all_of_them_are(reply):
    def verdict(one, two):
        return check(LOW_PASS, reply.replace("ONE", one).replace("TWO", two)).verdict

    assert verdict(RIGHT, WRONG) == verdict(WRONG, RIGHT) == "different"
    assert verdict(RIGHT, "(1/(R1*C1))/(s + 1/(R1*C1))") == "equivalent"


@pytest.mark.parametrize(
    "reply",
    [
        "H(s) = 1/(1 + s*tau), where tau = R1*C1",
        "<answer>H(s) = 1/(1 + sτ)</answer> with τ = R1C1.",
        "\\boxed{H(s) = \\frac{\\omega_c}{s+\\omega_c}, \\quad \\omega_c = \\frac{1}{R_1C_1}}",
        "\\boxed{\\frac{Z_2}{Z_1+Z_2} \\text{ where } Z_1 = R_1 \\text{ and } Z_2 = 1/(sC_1)}",
        "H(s) = N(s)/D(s)\nwhere\n- N(s) = 1\n- D(s) = 1 + a s\n- a = R1 C1",
        "Let Zc = 1/(s*C1). Then the divider gives\n<answer>Zc/(R1 + Zc)</answer>",
        "num = 1\nden = 1 + s*R1*C1\nH = num/den",
        "H(s) = 1/(1 + s*tau) (tau = R1*C1 = 1 ms)",
    ],
)
def test_helper_definitions_are_written_out(reply):
    assert check(LOW_PASS, reply).verdict == "equivalent"
    assert check("1/(2*C1*R1*s + 1)", reply).verdict == "different"


@pytest.mark.parametrize(
    ("reference", "reply"),
    [
        ("1", "H(s) = 1/(1 + s*R1*C1). At DC, s = 0, so H = 1."),
        ("1", "H(s) = 1/(1 + s*R1*C1), where s = 0 gives unity gain"),
        ("1/2", "H = R2/(R1 + R2). If R1 = R2, H = 1/2."),
        (LOW_PASS, "1/(1 + s*R2*C1), where R1 = R2"),
        (LOW_PASS, "H = A, where A = B, B = A"),
        (LOW_PASS, f"2 H(s) = {RIGHT}"),
        (LOW_PASS, f"1/H(s) = {RIGHT}"),
        (LOW_PASS, f"-H(s) = {RIGHT}"),
        (LOW_PASS, f"Vin/Vout = {RIGHT}"),
        (LOW_PASS, f"H(s) = ±{RIGHT}"),
        (LOW_PASS, f"H(s) = {RIGHT} Rload"),
        (LOW_PASS, f"H(s) = {RIGHT} times two"),
        (LOW_PASS, f"The answer is minus {RIGHT}"),
        (LOW_PASS, f"H(s) = {RIGHT}\n  + 1/s"),
        (LOW_PASS, f"H(s) = -\\boxed{{{RIGHT}}}"),
        (LOW_PASS, f"H(s) ≠ {RIGHT}"),
        (LOW_PASS, f"H(s) = {RIGHT} = "),
        (LOW_PASS, f"The answer is not {RIGHT}."),
        (LOW_PASS, f"<answer>{RIGHT}</answer> No, that is wrong."),
        (LOW_PASS, f"H(s) = {RIGHT}\n<answer>I cannot tell</answer>"),
        (LOW_PASS, f"<think>H(s) = {RIGHT}, but let me"),
        (LOW_PASS, f"H(s) = {RIGHT}. Let me redo that.\n\\boxed{{\\frac{{1}}{{1+"),
        ("R1", "I cannot see whether R1 is connected."),
        ("R1 + R2", "  R2\n-------\nR1 + R2"),
        ("0", "s + 1 = 0"),
    ],
)
def test_a_reply_that_only_contains_the_truth_is_not_right(reference, reply):
    assert check(reference, reply).verdict in ("different", "unparseable")


@pytest.mark.parametrize(
    ("label", "verdict"),
    [
        *[(label, "equivalent") for label in ("Vn3(s)", "V_{n3}(s)", "V_3(s)", "vn3", "V_{C1}(s)", "H(s)", "V_out")],
        *[(label, "different") for label in ("Vn2(s)", "V_2(s)", "IV1(s)")],
    ],
)
def test_a_label_matters_only_when_it_names_another_quantity(label, verdict):
    assert check("Vn3(s) = V1/(s*(C1*R1*s + 1))", f"{label} = (V1/s)/(1 + s*R1*C1)").verdict == verdict


def test_the_quantity_that_was_asked_for_is_picked_from_a_list():
    reply = "iv1(s) = -C1*V1/(1 + s*R1*C1)\nVn2(s) = V1/s"
    verdict = check("IV1(s) = -C1*V1/(C1*R1*s + 1)", reply)
    assert (verdict.verdict, verdict.extracted) == ("equivalent", "iv1(s) = -C1*V1/(1 + s*R1*C1)")


def test_a_fraction_drawn_over_three_lines_is_one_formula():
    assert check("R2/(R1 + R2)", "         R2\nH(s) = -------\n       R1 + R2").verdict == "equivalent"


def test_an_approximation_does_not_displace_the_exact_form_before_it():
    assert check("-A*R2/(R1 + R2 + A*R1)", "H = -A*R2/(R1 + R2 + A*R1) ≈ -R2/R1").verdict == "equivalent"
    assert check("-R2/R1", "H = -A*R2/(R1 + R2 + A*R1) ≈ -R2/R1").verdict == "equivalent"
    assert check("1/3", "x = 1/3 ≈ 0.333").verdict == "equivalent"
    assert check("1/3", "x = 1/3 = 0.5").verdict == "different"


def test_an_answer_stated_for_positive_time_needs_no_step():
    assert check("exp(-t)*u(t)", "v(t) = e^{-t} for t ≥ 0").verdict == "equivalent"
    assert check("exp(-t)*u(t)", "v(t) = e^{-t}").verdict == "different"
