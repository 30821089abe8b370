import json
import signal
from collections import Counter
from random import Random

import PIL.Image
import pytest

import orchestrator
from actors.symbolic import check
from environments.circuits import audit, truths
from environments.circuits.exact.algebra import RationalFunction
from environments.circuits.exact.netlist import read_netlist
from environments.circuits.exact.nodal import Circuit
from environments.circuits.exact.questions import asked
from environments.circuits.synthesis import Rejected, blocks, grid, problems
from environments.circuits.synthesis.checks import Lcapy, check_with_ngspice
from environments.circuits.synthesis.generation import Generation
from tests.support.circuits import BUNDLED, read_item, truth_and_simulation
from tests.support.lab import wait_until

pytestmark = pytest.mark.needs("ngspice")
TRAP = read_netlist("V1 1 0 step V1\nR1 1 2 R1\nL1 2 0 L1\nR2 2 0 R2\nC1 2 0 C1\nC2 2 0 C2\nC3 2 1 C3")
TO_R2 = "What is the transfer function from V1 to R2 in this circuit?"


@pytest.fixture(scope="module")
def lcapy():
    resource = Lcapy()
    yield resource
    resource.close()


def in_this_process(out, count, seed, lcapy, **settings):
    generation = Generation(out, count, seed, **settings)
    generation.run(lambda orders: (order(lcapy) for order in orders), lambda _: None)
    return generation


@pytest.fixture(scope="module")
def fresh(tmp_path_factory, lcapy):
    return in_this_process(tmp_path_factory.mktemp("fresh"), 60, 41, lcapy).out


def items_of(root, pattern="*/*/*/q*"):
    return {folder.relative_to(root).as_posix(): read_item(folder) for folder in sorted(root.glob(pattern))}


def require_sound(root, count):
    assert Counter(finding.verdict for finding in audit.findings(root)) == {"agrees": count}
    analysis, random = items_of(root, "Analysis/*/*/q*"), Random(0)
    assert {name.split("/")[2] for name in analysis} == {"level0", "level1", "level2", "level4", "level5_bd"}
    for name, item in analysis.items():
        truth, simulated = truth_and_simulation(item, random)
        assert truth == pytest.approx(simulated, rel=1e-4), name


def test_truths_pass_the_audit_and_agree_with_a_simulation_at_random_values(fresh):
    require_sound(fresh, 60)


@pytest.mark.lengthy
def test_five_hundred_questions_are_sound_and_the_oracle_gets_them_all(lab):
    lab.command("circuits", "generate", "new", "--count", 500, "--seed", 2027)
    require_sound(lab.folder / "new", 500)
    lab.experiment({"oracle": {"kind": "oracle"}}, {"new": {"kind": "circuits", "path": "new"}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1] * 500


def test_no_circuit_repeats_and_no_truth_is_trivial(fresh):
    items = items_of(fresh, "Analysis/synthetic/*/q*")
    assert (
        len({item["netlist"] for item in items.values()}) == len({item["ta"] for item in items.values()}) == len(items)
    )
    for name, item in items.items():
        marks = {"level0": "R", "level1": "LC", "level2": "xykz", "level4": ["Rint", "Cint", "Rf"], "level5_bd": "sG"}
        assert any(mark in item["ta"] for mark in marks[name.split("/")[2]])


def test_each_distractor_differs_from_the_truth_by_more_than_its_sign(fresh):
    items = items_of(fresh, "Analysis/synthetic_mc/*/q*").values()
    for item in items:
        options = truths.options_in(item["mc"])
        assert (options.pop("E"), options.pop(item["a"]), len(options)) == ("None of the above", item["ta"], 3)
        for distractor in options.values():
            verdict = check(item["ta"], distractor)
            assert (verdict.verdict, verdict.only) == ("different", set())
    assert len({item["a"] for item in items}) > 2


@pytest.mark.slow
def test_the_command_makes_the_bundled_set_again_on_two_workers(lab):
    ran = lab.command("circuits", "generate", "new", "--count", 25, "--seed", 0, "--workers", 2, "--json")
    assert "25/25 questions" in ran.stderr
    assert json.loads(ran.stdout) == json.loads((BUNDLED / "generation.json").read_text())
    assert items_of(lab.folder / "new") == items_of(BUNDLED)
    assert [PIL.Image.open(path).format for path in lab.folder.glob("new/*/*/*/q*/q*_image.png")] == ["PNG"] * 25
    lab.require_no_process_left()


def test_a_smaller_set_is_part_of_a_larger_one_and_another_seed_is_new(tmp_path, fresh, lcapy):
    for seed in (41, 42):
        in_this_process(tmp_path / str(seed), 3, seed, lcapy, levels=[2], kinds=["symbolic"])
    same, other, large = (items_of(root).items() for root in (tmp_path / "41", tmp_path / "42", fresh))
    assert [item in large for item in (*same, *other)] == [True] * 3 + [False] * 3


@pytest.mark.slow
def test_an_interrupted_run_leaves_whole_items_and_no_process(lab):
    process = lab.start("circuits", "generate", "new", "--count", 5000, "--workers", 1)
    wait_until(lambda: list(lab.folder.glob("new/*/*/*/q*")), process=process)
    process.send_signal(signal.SIGTERM)
    assert "whole and verified" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert {finding.verdict for finding in audit.findings(lab.folder / "new")} == {"agrees"}
    lab.require_no_process_left()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["new", "--count", 5, "--level", 3], "Choose from: 0, 1, 2, 4, 5"),
        (["new", "--count", 10**6], "20000"),
        (["mine", "--count", 5], "mine is not empty"),
        (["mine/notes.txt", "--count", 5], "cannot be made a folder"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(lab, words, message):
    notes = lab.write("mine/notes.txt", "keep")
    assert message in lab.command("circuits", "generate", *words, status=2).stderr
    assert (sorted(lab.folder.rglob("*")), notes.read_text()) == ([notes.parent, notes], "keep")


def test_the_circuit_that_lcapys_transfer_gets_wrong_has_the_right_truth(lcapy):
    truth = problems.verified(Random(0), TRAP, TO_R2, 1, lcapy)
    by_hand = "(1/R1 + s*C3)/(1/R1 + s*C3 + 1/(s*L1) + 1/R2 + s*C1 + s*C2)"
    assert check(by_hand, str(truth)).verdict == "equivalent"


@pytest.mark.parametrize("fault", ["sign", "part"])
def test_ngspice_and_lcapy_each_reject_a_wrong_truth(lcapy, fault):
    wanted = asked(TO_R2, TRAP)
    right = wanted.of(Circuit(TRAP)).value
    wrong = -right if fault == "sign" else RationalFunction.of(right.top.subs({"C3": 0}), right.bottom.subs({"C3": 0}))
    for name, opinion in (("ngspice", check_with_ngspice), ("Lcapy", lcapy.check)):
        with pytest.raises(Rejected, match=f"{name}: another value"):
            opinion(Random(0), TRAP, wanted, wrong)


def test_lcapy_is_stopped_at_its_time_limit_and_starts_again(lcapy, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Rejected, match="Lcapy: out of time"):
        patch.setattr(lcapy, "seconds_a_part", 1e-5)
        problems.verified(Random(0), TRAP, TO_R2, 1, lcapy)
    assert "R1" in problems.verified(Random(0), TRAP, TO_R2, 1, lcapy).value.names


@pytest.mark.parametrize(
    ("netlist", "cause"),
    [
        ("V1 1 0 step V1\nR1 1 0 R1\nR2 1 0 R2", "trivial truth"),
        ("V1 1 0 step V1\nC1 1 2 C1\nC2 2 3 C2\nR2 3 0 R2", "ngspice: no operating point"),
        ("V1 1 0 step V1\nE1 1 0 2 0 x1\nR2 2 0 R2", "no unique solution"),
    ],
)
def test_a_useless_circuit_is_rejected_with_its_cause(lcapy, netlist, cause):
    with pytest.raises(Rejected, match=cause):
        problems.verified(Random(0), read_netlist(netlist), TO_R2, 1, lcapy)


def test_every_kind_of_part_gets_past_all_three_checks(lcapy):
    kinds, causes = set(), set()
    for seed in range(200):
        if kinds == set("RLCVIEFGH"):
            break
        try:
            parts = grid.sample(Random(seed), 2).parts()
            problems.verified(Random(seed), parts, "iv1(s)", 2, lcapy)
            kinds |= {part.kind for part in parts.values()}
        except Rejected as cause:
            causes.add(str(cause))
    assert kinds == set("RLCVIEFGH")
    assert not {cause for cause in causes if "Lcapy" in cause or "another value" in cause}


def test_masons_formula_counts_loops_that_do_not_touch():
    stages = [blocks.Stage(), blocks.Stage("G1"), blocks.Stage(), blocks.Stage("G2")]
    paths = [
        blocks.SignalPath(2, 1, -1, "H1", False),
        blocks.SignalPath(4, 3, 1, "", False),
        blocks.SignalPath(0, 3, -1, "H2", True),
    ]
    truth = blocks.mason(blocks.Diagram(stages, paths, {}))
    assert check("(G1/(1 + G1*H1) - H2)*G2/(1 - G2)", str(truth)).verdict == "equivalent"
