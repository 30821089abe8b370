"""Every bundled task and each of its solutions, on real Octave and without Ray."""

import re
import typing

import pytest

from environments.simulink import BUNDLED, Simulink, files_in
from environments.simulink.delivery import delivered
from environments.simulink.folder import Family, SimulinkFolder
from environments.simulink.scoring import score
from environments.simulink.simulation import simulate
from orchestrator import Inputs, Outcome, Output
from orchestrator.api import AGENT

pytestmark = [pytest.mark.slow, pytest.mark.needs("octave-cli", "bwrap")]
# For each task: the variant that fails the gate G, the one that passes it, and that one's weak dimension.
FLAWS = {
    "aerospace-pitch": ("still-air", "no-trim", "D"),
    "automotive-cruise": ("flat-road", "no-drag", "M"),
    "battery-charger": ("endless-supply", "overcharges", "C"),
    "communications-pll": ("no-phase-input", "first-order", "A"),
    "fluids-tanks": ("watertight", "foresight", "C"),
    "mechanics-suspension": ("weightless-cargo", "undamped", "R"),
    "medical-infusion": ("never-blocked", "no-ceiling", "C"),
    "power-electronics-buck": ("fixed-load", "no-current-limit", "C"),
    "robotics-joint": ("untouchable", "small-angle", "M"),
    "thermal-oven": ("sealed-door", "foresight", "C"),
}


@pytest.fixture(scope="module")
def verify():
    environment = Simulink(engine="octave", reuse="reset")
    tasks = {task.id: task for task in environment.tasks()}
    matlab = environment.steps(tasks["thermal-oven"])[1].needs
    matlab.start()

    def verdict(name, solution):
        outputs = {AGENT: Output(files=files_in(BUNDLED / name / solution))}
        for step in (delivered, simulate, score):
            result = step(Inputs(outputs=outputs, hidden=tasks[name].hidden, settings={}, resource=matlab))
            if isinstance(result, Outcome):
                break
            outputs[step.__name__] = result
        return result

    yield verdict
    matlab.close()


def test_there_is_a_task_for_each_domain_with_all_four_families():
    folders = {path.parent.name: SimulinkFolder.read(path.parent) for path in BUNDLED.rglob("task.yaml")}
    assert folders.keys() == FLAWS.keys()
    assert len({folder.public.domain for folder in folders.values()}) == 10
    for name, folder in folders.items():
        assert folder.public.domain == name.rpartition("-")[0]
        assert {each.family for each in folder.hidden.scenarios.values()} == set(typing.get_args(Family))
        assert {path.name for path in (folder.path / "flawed").iterdir()} == set(FLAWS[name][:2])


def test_no_model_uses_syntax_that_only_octave_has():
    only_octave = re.compile(r'[-+*/]=|[!#"]|\+\+|\*\*|\bend(if|for|while|function)\b')
    assert [path for path in BUNDLED.rglob("*.m") if only_octave.search(path.read_text())] == []


@pytest.mark.parametrize("name", FLAWS)
@pytest.mark.parametrize(("solution", "floor"), [("reference", 0.9), ("alternative", 0.8)])
def test_a_valid_design_scores_well(verify, name, solution, floor):
    outcome = verify(name, solution)
    assert outcome.status == "scored", outcome.reason
    assert outcome.score >= floor, outcome.output.transcript


@pytest.mark.parametrize("name", FLAWS)
def test_a_missing_signal_path_fails_one_of_the_tasks_own_gate_checks(verify, name):
    outcome = verify(name, f"flawed/{FLAWS[name][0]}")
    assert (outcome.status, outcome.stage) == ("failed", "G")
    assert outcome.reason.startswith(tuple(SimulinkFolder.read(BUNDLED / name).scoring.gate))


@pytest.mark.parametrize("name", FLAWS)
def test_a_flawed_design_passes_the_gates_and_loses_in_its_weak_dimension(verify, name):
    _, variant, weak = FLAWS[name]
    outcome = verify(name, f"flawed/{variant}")
    assert outcome.status == "scored", outcome.reason
    assert outcome.score < 0.6
    assert outcome.metrics[weak] == min(outcome.metrics.values())
