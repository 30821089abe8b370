import pytest

from environments.graders.quantity import measure, truth_problem
from orchestrator import AGENT, Inputs, Output


def graded(truth, reply, tolerance=0.01, absolute_tolerance=0):
    settings = {"tolerance": tolerance, "absolute_tolerance": absolute_tolerance}
    outcome = measure(Inputs(outputs={AGENT: Output(reply)}, hidden={"answer": truth}, settings=settings))
    return outcome.score if outcome.status == "scored" else outcome.status


RIGHT = {
    "4.7 kΩ": [
        *(
            "4700 ohm",
            "4,700 Ohms",
            "4.7kΩ",
            "4.7 KΩ",
            "0.0047 MΩ",
            "4.7e3 Ω",
            "4.7 × 10³ Ω",
            "4.7 kilo-ohms",
            "4.69 kohm",
        ),
        r"So $R_1 = \boxed{4.7\,\text{k}\Omega}$.",
        r"\[ R \approx 4.7 \times 10^{3}\ \Omega \]",
        "With 2 mA through it, R2 = 9.4/0.002 = **4700 Ω**.",
        "The answer is 4.7 kΩ (4700 Ω), since 2 mA flows.",
        "The answer is 3 kΩ. No, wait.\nFinal answer: 4.7 kΩ",
        "The resistance is about 4.7 kΩ at 25 °C.",
    ],
    "9.81 m/s^2": ["9.8 m/s²", "981 cm/s**2", "9.81 m s^-2", r"9.81 \frac{m}{s^2}", "<answer>9.81 N/kg</answer>"],
    "-2.5 mA": ["−0.0025 A", "-2500 µA", "-2500 uA", r"-2500 \mu A", "I = -2.5 mA in the loop", "-2.5 milliamps"],
    "25 °C": ["298.15 K", "77 °F", "25 degrees Celsius", r"25^\circ C"],
    "5 V": [r"\boxed{5}\text{ V}", "5 V ± 0.1 V", "(5.0 ± 0.1) V", "Result:\n- 5 V", "5 Vrms", "About 5 V, not 50 V."],
    "2 A": [
        "2 amps",
        "The answer is approx. 2 A",
        "Answer: 2 A\n\nThis answer is as in step 3.",
        "2 A (the drop is 9 V)",
    ],
    "3.14": ["The answer is 3.14, rounded to 2 decimal places.", "3.14 (3 s.f.)"],
    "5 N·m": ["5 Nm", "5 N-m"],
    "5 m^2": ["5 square meters", "5 m2", r"5~\mathrm{m^{2}}"],
    "5000000": ["5 million"],
    "50%": ["0.5", "50 percent", "1/2", r"50\%"],
    "45 degrees": ["45°", "0.785 rad"],
    "12": ["12", "There are 12 apples.", "12 days", "1.2e1"],
    "3 in": ["3 in", "7.62 cm"],
    "4186 J/(kg K)": ["4.186 kJ/(kg·K)", "4.186 J/g/K", "4.186 J/(g·°C)", "4.186 J/g·K"],
}
WRONG = {
    "4.7 kΩ": ["4.7 Ω", "4.7 mΩ", "4.7", "4700", "4.7 kV", "4.8 kΩ", "-4.7 kΩ", "4.7 kΩ or 5 kΩ", "5 kΩ or 4.7 kΩ"],
    "-2.5 mA": ["2.5 mA", "-2.5 MA", "- 2.6 mA"],
    "1 kHz": ["1000 rad/s", "1e999 Hz"],
    "12": ["12%", "1.2", "120"],
    "25 °C": ["25 K", "25 °F"],
    "2": [r"2\sqrt{2}", "2π", "2 1/2"],
    "5": ["5 million", r"\boxed{5} or 6"],
    "5 N": ["5 N-m"],
    "5 m": ["5 meters squared"],
    "3 dB": ["3 V", "6 dB"],
}


@pytest.mark.parametrize(("truth", "reply"), [(truth, reply) for truth in RIGHT for reply in [truth, *RIGHT[truth]]])
def test_the_same_quantity_in_any_unit_is_right(truth, reply):
    assert (truth_problem(truth), graded(truth, reply)) == (None, 1)


@pytest.mark.parametrize(("truth", "reply"), [(truth, reply) for truth in WRONG for reply in WRONG[truth]])
def test_another_size_sign_or_kind_is_wrong(truth, reply):
    assert graded(truth, reply) == 0


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "No idea.",
        "2 + 3",
        "The answer is not 2.",
        "less than 2",
        "2^9^9^9",
        "2/0",
        "2,5",
        "__import__('os')",
    ],
)
def test_a_reply_without_a_finished_number_fails(reply):
    assert graded("2", reply) == "failed"


def test_tolerances_are_relative_and_absolute():
    assert [graded("100 V", f"{volts} V", 0.05) for volts in (94.9, 95, 105, 105.1)] == [0, 1, 1, 0]
    assert [graded("0 V", "1 mV", absolute_tolerance=volts) for volts in (0, 0.002)] == [0, 1]


@pytest.mark.parametrize("truth", ["about five", "5 florps", "4,7 V", "1 V or 2 V"])
def test_a_truth_that_is_no_quantity_is_refused(truth):
    assert truth_problem(truth)
