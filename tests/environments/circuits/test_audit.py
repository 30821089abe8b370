import json
import shutil
from collections import Counter

import pytest

from actors.symbolic import check
from environments.circuits.audit import findings
from environments.circuits.exact.questions import derive
from tests.support.circuits import BUNDLED, read_item, write_item
from tests.support.machine import outside_data

TO_R2 = "What is the transfer function from V1 to R2 in this circuit?"
DIVIDER = "V1 1 0 step\nR1 1 2 R1\nR2 2 0 R2"
DECK = """.title Divider
V1 1 0 10
I1 0 2 1m
R1 1 2 1k
R2 2 N1 2k
VI1 N1 0 0
.control
op
print -v(2) ; measurement of U0
print i(VI1) ; measurement of I1
.endc
.end"""


def verdicts_in(root):
    return Counter(finding.verdict for finding in findings(root))


def test_the_published_items_agree_until_their_truths_are_changed(tmp_path):
    root = shutil.copytree(outside_data("circuitsense") / "Analysis", tmp_path / "Analysis")
    assert verdicts_in(root) == {"agrees": 3}
    truths = {path: path.read_text() for path in root.rglob("*_ta.txt")}
    for planted in ("-({})", "2*({})", "({}) + s/10**12", "({})*R9", "0"):
        for path, truth in truths.items():
            path.write_text(planted.format(truth.strip()))
        assert verdicts_in(root) == {"disagrees": 3}


def test_the_real_numeric_items_agree_unless_their_circuits_have_no_unique_solution():
    found = Counter((each.verdict, each.reason) for each in findings(outside_data("circuitsense") / "dc"))
    assert found == {("agrees", ""): 35, ("unchecked", "its equations have no unique solution"): 4}


def test_our_conventions_are_those_of_the_authors_generator():
    for item in json.loads((outside_data("circuitsense") / "nodal_truths.json").read_text()):
        for truth in item["truths"]:
            question = "current iv1" if truth.startswith("I") else f"equation for node {truth[2]}"
            assert check(truth, str(derive(item["netlist"], question))).verdict == "equivalent"


def test_a_wrong_truth_is_caught_in_every_kind_of_generated_item(tmp_path):
    root = shutil.copytree(BUNDLED, tmp_path / "set")
    for folder in root.glob("*/*/*/q*"):
        item = read_item(folder)
        if "mc" in item:
            wrong = next(line for line in item["mc"].splitlines() if line[0] != item["a"])
            write_item(folder, a=wrong[0], ta=wrong[3:])
        else:
            write_item(folder, ta=item["ta"].replace(" + ", " - ", 1) if " + " in item["ta"] else f"{item['ta']}*2")
    assert (verdicts_in(BUNDLED), verdicts_in(root)) == ({"agrees": 25}, {"disagrees": 25})


@pytest.mark.parametrize(
    ("netlist", "question", "truth", "verdict", "reason"),
    [
        (DIVIDER, TO_R2, "-R2/(R1 + R2)*1", "disagrees", "the sign is wrong"),
        (DIVIDER, "Derive the nodal equation for node 2.", "Vn2(s) = V1*R2/(R1 + R2)", "disagrees", "formulas differ"),
        ("\ufeff# mine\r\n\r\nV1\t1 0 step ; down\r\nR1 1 2 1k\r\nR2 2 0 3k", TO_R2, "3/4", "agrees", ""),
        (
            "V1 1 0 step\nRint1 1 2 Rint1\nCint1 3 2 Cint1\nEint1 3 0 0 2 Ad 0",
            "What is the solution for the voltage source current ieint1 in s-domain?",
            "IEint1(s) = V1/(Rint1*s)",
            "agrees",
            "",
        ),
        (DECK, "What is the value of U0 in this circuit?", "-7.33333 ", "agrees", ""),
        (DECK, "What is the value of U0 in this circuit?", "-7.33433 ", "disagrees", "the values differ"),
        (DECK.lower(), "What is the current I1 in this circuit?", "3.667 mA", "agrees", ""),
        (DECK, "What is the current I1 in this circuit?", "3.667 A", "disagrees", "the values differ"),
        (DECK, "What is the current I7 in this circuit?", "1 A", "unchecked", "what the question measures"),
        (DIVIDER, "What is it for?", "Halving", "unchecked", "a kind that cannot be derived"),
        (DIVIDER, "Give Vn2(s).", "Vn2(s)/R2 + (Vn2(s) - Vn1(s))/R1 = 0", "unchecked", "not solved"),
        (DIVIDER + "\nQ1 1 2 0 npn", TO_R2, "1", "unchecked", "'Q1 1 2 0 npn'"),
        (DIVIDER + "\nR3 2 0 {open('x','w')}", TO_R2, "1", "unchecked", "neither a symbol nor a number"),
        ("x1 = R - C\nC = open(x1)", "What is the transfer function C(s)/R(s)?", "1", "unchecked", "cannot read"),
        (DIVIDER + "".join(f"\nC{n} 2 0" for n in range(80)), TO_R2, "1", "unchecked", "more than 80 parts"),
        (
            DIVIDER + "".join(f"\nC{a}{b} {a} {b}" for a in range(10) for b in range(a)),
            TO_R2,
            "1",
            "unchecked",
            "too large",
        ),
        ("", TO_R2, "1", "unchecked", "its netlist is empty"),
    ],
    ids=lambda value: value[-24:],
)
def test_one_item(tmp_path, netlist, question, truth, verdict, reason):
    write_item(tmp_path / "q1", netlist=netlist, question=question, ta=truth)
    (finding,) = findings(tmp_path)
    assert finding.verdict == verdict and reason in finding.reason


def test_the_command_lists_what_is_amiss_and_exits_with_1_only_for_a_disagreement(lab):
    write_item(lab.folder / "set/q1", netlist=DIVIDER, question=TO_R2, ta="R2/(R1 + R2)")
    write_item(lab.folder / "set/q2", question=TO_R2, ta="1")
    assert lab.command("circuits", "audit", "set").stdout.splitlines() == [
        "q2: cannot be checked: it has no netlist (*_netlist.txt)",
        "Truths: 1 agree, 0 disagree, 1 cannot be checked.",
    ]
    write_item(lab.folder / "set/q3", netlist=DIVIDER, question=TO_R2, ta="R1/(R1 + R2)")
    report = json.loads(lab.command("circuits", "audit", "set", "--json", status=1).stdout)
    assert (report["agree"], report["disagree"], report["unchecked"]) == (1, 1, 1)
    assert report["findings"][1]["derived"] == "H(s) = R2/(R1 + R2)"
    assert lab.command("circuits", "audit", "absent", status=2).stderr == "absent does not exist\n"
    assert "holds no items" in lab.command("circuits", "audit", lab.home, status=2).stderr
