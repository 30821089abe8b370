import shutil

import numpy as np
import pytest

from environments.simulink import BUNDLED, Simulink, formulas, signals
from orchestrator import BadInput


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("task.yaml", "outputs:", "output:", 'task.yaml: output: unknown setting. Did you mean "outputs"'),
        ("task.yaml", "step: 1", "step: 1e-9", "stop / step must lie between"),
        ("task.yaml", "ambient: 20", "chamber: 20", 'gives "chamber" two meanings'),
        ("hidden/scenarios.yaml", "Cc: 4200", "Cx: 4200", "scenarios.heavy.parameters.Cx: task.yaml has no such one"),
        ("hidden/scenarios.yaml", "[720, 0]", "[70, 0]", "door_open.inputs.door: an input is a number"),
        ("hidden/scenarios.yaml", "  heavy:", "  hot:", "duplicate key hot"),
        ("hidden/scoring.yaml", "heater - chamber, s", "heater - chambr, s", 'no "chambr". Did you mean "chamber"'),
        ("hidden/scoring.yaml", "heater - chamber, s", "__import__('os'), s", "is not allowed in a formula"),
        ("hidden/scoring.yaml", "scenarios: [hot]", "scenarios: [hat]", 'there is no "hat"'),
        ("hidden/scoring.yaml", "[750, 900]", "[950, 990]", "it holds no sample"),
        ("hidden/scoring.yaml", "C: 0.1, ", "", "the dimension C needs both a weight and a metric"),
    ],
)
def test_a_mistake_in_a_task_is_named(lab, file, old, new, message):
    shutil.copytree(BUNDLED / "thermal-oven", lab.folder / "oven")
    lab.edit(f"oven/{file}", old, new)
    with pytest.raises(BadInput, match=message):
        list(Simulink(path=lab.folder / "oven").tasks())


def test_inputs_are_steps_ramps_and_sines():
    t = signals.times({"stop": 0.6, "step": 0.1})
    assert signals.sampled([[0.1, 0], [0.3, 2], [0.3, 5]], t) == pytest.approx([0, 0, 1, 5, 5, 5, 5])
    assert signals.sampled({"offset": 1, "sines": [[2, 2.5, 0]]}, t) == pytest.approx([1, 3, 1, -1, 1, 3, 1])


def test_formulas_see_time_parameters_and_other_scenarios():
    t = np.linspace(0, 2, 5)
    values = {"a": {"t": t, "k": 2.0, "x": 3 * t}, "b": {"t": t[::2], "x": t[::2]}}
    assert formulas.evaluate("ddt(x) * k^2 - max(b.x, 1) + integral(k)", "a", values) == pytest.approx(
        [11, 12, 13, 13.5, 14]
    )


def test_a_signal_may_have_the_name_of_a_python_keyword():
    t = np.arange(3.0)
    values = {"nominal": {"t": t, "in": t}, "wet": {"t": t, "lambda": 2.0, "in": 10 * t}}
    formula = "lambda * in - nominal.in"
    assert formulas.names(formula) == {(None, "lambda"), (None, "in"), ("nominal", "in")}
    assert formulas.evaluate(formula, "wet", values).tolist() == [0, 19, 38]
