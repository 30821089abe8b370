import pytest

from actors.symbolic import check
from actors.symbolic.equivalence import exact

NODE = "(V2 - V1)/R1 + V2/R2 + C1*s*V2 = 0"


@pytest.mark.parametrize("method", ["exact", "numeric", "sympy"])
@pytest.mark.parametrize(
    ("reference", "answer", "verdict"),
    [
        ("1/(C1*R1*s + 1)", "(1/sC1)/(R1 + 1/sC1)", "equivalent"),
        ("1/(C1*R1*s + 1)", "1/(1 + sR1C2)", "different"),
        ("1/(s + 1)", "(1e40 + 1/(s + 1)) - 1e40", "equivalent"),
        ("s + 1", "s + 1 + 1e-300", "different"),
        ("0", "1/(s + 1) - 1/(1 + s)", "equivalent"),
        ("s", "s/(R1 - R1)", "different"),
        ("1", "0/0", "different"),
        (NODE, "V2/V1 = R2/(R1 + R2 + s*C1*R1*R2)", "equivalent"),
        (NODE, "R2*(V2 - V1) + R1*V2 + s*C1*R1*R2*V2 = 0", "equivalent"),
        (NODE, "V2*((V2 - V1)/R1 + V2/R2 + C1*s*V2) = 0", "different"),
        (NODE, "V1 = V1", "different"),
        ("V2 = V1*R2/(R1 + R2)", "(V2 - V1)/R1 + V2/R2 = 0", "equivalent"),
        ("R1*R4 = R2*R3", "R1/R2 = R3/R4", "equivalent"),
        ("x**2 = 4", "x = 3", "different"),
    ],
)
def test_each_method_settles_rational_pairs_alone(method, reference, answer, verdict):
    found = check(reference, answer, method=method)
    assert (found.verdict, found.method) == (verdict, method)


@pytest.mark.parametrize(
    ("reference", "answer", "verdict"),
    [
        ("sin(t)**2 + cos(t)**2 - 1", "0", "equivalent"),
        ("exp(-1e9*t)", "exp(-5e8*t)^2", "equivalent"),
        ("exp(-s*T)/s", "1/(s e^{sT})", "equivalent"),
        ("u(t)*u(t - 1)", "u(t - 1)", "equivalent"),
        ("exp(-t)*DiracDelta(t)", "δ(t)", "equivalent"),
        ("DiracDelta(2*t - 2)", "δ(t - 1)/2", "equivalent"),
        ("1/sqrt(1 + omega**2*R**2*C**2)", "|1/(1 + jωRC)|", "equivalent"),
        ("I1 = Is*(exp(V1/VT) - 1)", "I1 + Is = Is*exp(V1/VT)", "equivalent"),
        ("I1 - Is*exp(V1/VT) = 0", "V1 = VT*ln(I1/Is)", "equivalent"),
        ("I1 - Is*exp(V1/VT) = 0", "V1 = 2*VT*ln(I1/Is)", "different"),
        ("exp(-t)", "exp(-t) + 1e-200*sin(t)", "different"),
        ("exp(-t)", "exp(-t) + exp(-1000)", "different"),
        ("1", "1 + exp(-1e6*(t - 5)^2)", "different"),
        ("u(t)", "u(t) + u(t - 7) - u(t - 7.000000001)", "different"),
        ("u(t)", "u(t) - u(t - 1e15)", "different"),
        ("u(t - R*C)", "u(t - 1.0001*R*C)", "different"),
        ("DiracDelta(t - 1)", "δ(t - 2)", "different"),
        ("DiracDelta(t)", "2δ(t)", "different"),
        ("s", "sqrt(s^2)", "different"),
        ("t", "|t|", "different"),
        ("t", "asin(sin(t))", "different"),
        ("exp(t)", "exp(t)/0", "different"),
    ],
)
def test_the_numeric_method_is_not_misled_where_doubles_are(reference, answer, verdict):
    found = check(reference, answer)
    assert (found.verdict, found.method) == (verdict, "numeric")


def test_one_of_two_solutions_is_not_the_equation():
    assert check("x**2 = 4", "x = 2").verdict == "different"
    assert check("x**2 = 4", "x = 2", method="numeric").verdict == "undecided"


def test_the_exact_method_alone_leaves_other_functions_undecided():
    assert check("sin(t)", "sin(t)", method="exact").verdict == "undecided"


def test_sympy_decides_what_no_sample_point_can():
    tower = "exp(exp(exp(exp(exp(9 + R)))))"
    assert check(tower, f"{tower}*1", method="numeric").verdict == "undecided"
    found = check(tower, f"{tower}*1")
    assert (found.verdict, found.method) == ("equivalent", "sympy")


@pytest.mark.parametrize("multiple", [f"{exact.PRIME}", f"{exact.PRIME}*s", f"({exact.PRIME - 1} + 1)", "(2^61 - 1)"])
def test_a_multiple_of_the_prime_is_not_zero(multiple):
    assert check("s + 1", f"s + 1 + {multiple}").verdict == "different"
    assert check("s", f"s*{multiple}/({multiple})").verdict == "equivalent"


@pytest.mark.parametrize(
    ("reference", "answer", "only"),
    [
        ("-R2/R1", "R2/R1", {"sign"}),
        ("exp(-t)", "-e^{-t}", {"sign"}),
        ("1/3", "0.333", {"rounding"}),
        ("1/3", "-0.33", {"sign", "rounding"}),
        ("-5.5356 A", "-5.54 A", {"rounding"}),
        ("0.6667", "2/3", {"rounding"}),
        ("10000/(2*pi)", "1592 Hz", {"rounding"}),
        ("10000/(2*pi)", "1.59 kHz", {"rounding"}),
        ("1/(s**2 + sqrt(2)*s + 1)", "1/(s^2 + 1.414s + 1)", {"rounding"}),
        ("2/(3*s + 7)", "0.667/(s + 2.33)", {"rounding"}),
        ("exp(-t/3)*cos(sqrt(2)*t)", "e^{-0.333t} cos(1.414t)", {"rounding"}),
        ("1/3", "0.3", set()),
        ("1/3", "0.334", set()),
        ("4.7e-6*s", "4.8e-6*s", set()),
        ("1/(1e-12*s**2 + s/3 + 1)", "1/(0.333*s + 1)", set()),
        ("DiracDelta(t) + exp(-t/3)", "2δ(t) + exp(-0.333t)", set()),
        ("1/(s + 1)", "1/(s - 1)", set()),
        ("5 mA", "-5 mV", set()),
    ],
)
def test_different_says_when_only_sign_or_rounding_is_at_fault(reference, answer, only):
    found = check(reference, answer)
    assert (found.verdict, found.only) == ("different", only)


def test_an_unknown_method_is_the_callers_error():
    with pytest.raises(ValueError, match="auto, exact, numeric, sympy"):
        check("1", "1", method="fast")
