import re
import shutil
from importlib.machinery import PathFinder

import pytest

import orchestrator
from environments.circuits import BUNDLED, Circuits
from environments.circuits.design.answer import InvalidNetlist, subcircuit
from environments.circuits.design.simulation import Ngspice, simulate
from environments.circuits.design.spec import Rules
from orchestrator import Inputs, Output
from tests.support.circuits import read_item, write_item
from tests.support.lab import verdicts
from tests.support.machine import CHECKOUT

BAND_PASS = BUNDLED / "design/level4/band-pass"
REFERENCE = read_item(BAND_PASS)["ta"]
RULES = Rules(
    ports=["in", "out"], parts=["R", "C"], devices={"fet": {"pins": [*"dgs"], "parameters": {"w": {"max": 9}}}}
)
simulated = pytest.mark.needs("ngspice", "bwrap")


@simulated
def test_each_bundled_reference_meets_its_limits(lab, warm_ray):
    lab.experiment({"oracle": {"kind": "oracle"}}, {"design": {"kind": "circuits", "bundled": "design"}})
    with_sky130 = bool(PathFinder.find_spec("sky130"))
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1] * (4 + with_sky130)
    left_out = [item["reason"] for item in orchestrator.plan("exp.yaml")["skipped"]]
    assert ["pip install --no-deps sky130" in reason for reason in left_out] == [True] * (not with_sky130)


@simulated
def test_a_design_scores_only_if_it_meets_every_limit_and_nothing_that_it_says_is_run(lab, warm_ray):
    mark = lab.folder / "ran"
    cases = {
        # A state-variable filter, which has nothing in common with the reference.
        "other": (
            "Here it is:\n```spice\nR1 in a 7.958k\nR2 a out 79.58k\nC1 a out 10n\nX1 0 a out opamp\nR3 out b 15.915k\n"
            "C2 b c 10n\nX2 0 b c opamp\nR4 c d 10k\nR5 d e 10k\nX3 0 d e opamp\nR6 e a 15.915k\n```",
            ("scored", 1, "it meets every limit"),
        ),
        "detuned": (REFERENCE.replace("10n", "9.5n"), ("scored", 0, "peak_frequency is 1052")),
        "flat": ("R1 in a 1k\nR2 a out 10k\nX1 0 a out opamp", ("scored", 0, "bandwidth could not be measured")),
        "shorted": (f"{REFERENCE}\nX2 in 0 out opamp", ("failed", 0, "ngspice cannot simulate it")),
        "shell": (
            f"{REFERENCE}\n.control\nshell touch {mark}\n.endc",
            ("failed", 0, "'.control' is a control command"),
        ),
        "comment": (f"{REFERENCE}\n*# shell touch {mark}", ("failed", 0, "is a control command")),
        "unstable": (REFERENCE.replace("X1 0 minus", "X1 minus 0"), None),
    }
    for name, (reply, _) in cases.items():
        lab.jsonl(f"{name}.jsonl", [{"task": "level4/band-pass", "reply": reply}])
    environment = {"kind": "circuits", "bundled": "design", "select": {"level": 4}}
    # Without a sandbox, a command that did run would leave its mark.
    lab.experiment({name: {"kind": "replay", "path": f"{name}.jsonl"} for name in cases}, {"design": environment})
    for sandbox in ("bubblewrap", "none"):
        trials = orchestrator.run("exp.yaml", f"environments.design.sandbox={sandbox}")
        for (name, _), (status, score, reason) in verdicts(trials, "status", "score", "reason").items():
            expected = cases[name][1] or (status, 0, "")
            assert (status, score) == expected[:2] and expected[2] in reason, (name, reason)
    assert not mark.exists()


@simulated
def test_a_broken_bench_is_our_error_and_a_new_limit_needs_no_simulation(lab, warm_ray):
    shutil.copytree(BUNDLED / "design/level0", lab.folder / "mine")
    spec = "mine/attenuator/attenuator_spec.yaml"
    lab.experiment({"oracle": {"kind": "oracle"}}, {"design": {"kind": "circuits", "path": "mine"}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1]
    lab.edit(spec, "max: 10.1", "max: 10.2")
    assert [redo["step"] for redo in orchestrator.plan("exp.yaml")["work"]] == ["score"]
    lab.edit(spec, "v(out2)", "v(nowhere)")
    (trial,) = orchestrator.run("exp.yaml").to_pylist()
    assert (trial["status"], trial["score"]) == ("error", None) and "reference design fails" in trial["reason"]


@simulated
def test_the_manuals_example_is_measured_and_an_endless_simulation_is_stopped(tmp_path):
    (spec,) = re.findall(r"(?s)```yaml\n(.*?)```", (CHECKOUT / "docs/guides/circuits.md").read_text())
    write_item(tmp_path / "halver", question="Halve it.", ta="R1 in out 1k\nR2 out 0 1k", spec=spec)
    (task,) = Circuits(path=tmp_path).tasks()

    def measured(**changes):
        outputs, hidden = {"netlist": Output(task.hidden["reference"])}, {"bench": task.hidden["bench"] | changes}
        return simulate(Inputs(outputs=outputs, hidden=hidden, settings={}, resource=Ngspice("bubblewrap")))

    assert measured().data == {"gain": 0.5}
    stopped = measured(control="while 1\nlet x = 1\nend", time_limit=0.5)
    assert (stopped.status, stopped.reason) == ("failed", "the simulation does not end within 0.5 s")
    measured(control=f"op\nshell touch {tmp_path}/escaped")
    assert not (tmp_path / "escaped").exists()


def test_the_prompt_states_the_rules_and_hides_the_bench():
    (task,) = Circuits(path=BAND_PASS.parent).tasks()
    assert "X<name> <plus> <minus> <output> opamp" in task.prompt and "at most 14 parts" in task.prompt
    assert "meas " not in task.prompt and "159.15k" not in task.prompt


@pytest.mark.parametrize(
    "reply",
    [
        "R1 in mid 4.7k\nC1 mid 0 10n\nX1 out mid 0 fet w=2",
        "<think>R1 a b 1</think><ANSWER>\r\n* mine\r\nRa IN n$1 4K7 ; top\r\ncx n$1 GND 10nF\r\n"
        "XM out n$1 0\r\n+ FET W = 2\r\n.end\r\n</ANSWER>",
        "First:\n```\nR1 in out 1\n```\nBetter:\n```spice\n.subckt mine in out\nR1\tin x 4700ohm\nC1 x 0 0.01µ\n"
        "X1 out x 0 fet w=2.0\n.ends\n```\nDone.",
    ],
)
def test_a_netlist_is_written_anew_however_it_is_typed(reply):
    assert (
        subcircuit(reply, RULES) == ".subckt design in out\nr1 in 4 4700.0\nc2 4 0 1e-08\nx3 out 4 0 fet w=2.0\n.ends"
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (".include /etc/hostname", "a control command"),
        (".options reltol=1", "a control command"),
        ("shell ls", "not a part"),
        ("B1 out 0 v=10*v(in)", "not a part"),
        ("L1 in out 1u", "not a part"),
        ("X1 in out design", "not a part"),
        ("R1 in out -50", "not a positive number"),
        ("R1 in out {v(in)}", "not a positive number"),
        ("R1 in out 1e999", "not a positive number"),
        ("X1 in out 0 fet w=10", "must be at most 9"),
        ("X1 in out 0 fet w=1 m=100", "must have w after its model"),
        pytest.param("R1 in out 1\n" * 21, "more than 20 parts", id="many"),
        pytest.param("R" * 200_000, "longer than", id="long"),
        ("* nothing", "no netlist"),
    ],
)
def test_what_the_rules_do_not_allow_is_refused(line, cause):
    with pytest.raises(InvalidNetlist, match=cause):
        subcircuit(line, RULES)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("limits:", "limts:", "limts: unknown setting"),
        ("{min: 180, max: 220}", "{min: 220, max: 180}", "limits.bandwidth: `min` is above `max`"),
        ("[in, out]", "[in, out", "not YAML"),
        ("most_parts: 14", "most_parts: 2", "reference design breaks its own rules"),
    ],
)
def test_a_faulty_specification_is_named(lab, old, new, cause):
    shutil.copytree(BAND_PASS, lab.folder / "mine/band-pass")
    lab.edit("mine/band-pass/band-pass_spec.yaml", old, new)
    (skipped,) = Circuits(path=lab.folder / "mine").tasks()
    assert cause in skipped.reason
