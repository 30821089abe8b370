import pytest

from actors.symbolic import check, reference_problem

LOW_PASS = "1/(C1*R1*s + 1)"


@pytest.mark.parametrize(
    ("meant", "written"),
    [
        ("1/(s*C)", "1/sC"),
        ("1/(j*omega*C)", r"1/j\omega C"),
        ("1/(2*pi*R*C)", "1/2πRC"),
        ("1/(s*(s + 1))", "1/s(s+1)"),
        ("1/((s + 1)*(s + 2))", "1/(s+1)(s+2)"),
        ("C/s", "1/s*C"),
        ("m*v**2/2", "1/2 m v^2"),
        ("R2*V1/(R1 + R2)", "R2/(R1+R2) V1"),
        ("R2*V1/(R1 + R2)", "R2/(R1+R2)V1"),
        ("1/(2*pi*sqrt(L*C))", r"1/2\pi\sqrt{LC}"),
        ("exp(-t)/2", "1/2e^{-t}"),
        ("R1 + R2*R3/(R2 + R3)", "R1 + R2 || R3"),
        ("R1/(1 + s*R1*C1)", "R1 // 1/sC1"),
        ("R1/(1 + s*R1*C1)", r"R_1 \| \frac{1}{sC_1}"),
        ("-s**2", "-s^2"),
        ("s**8", "s^2^3"),
        ("exp(-2*t)", "e^-2t"),
        ("R1**2*C1", "R^2_1 C_1"),
        ("a/b", r"{a \over b}"),
        ("s/2", r"\frac12 s"),
        ("1/s", r"\frac1s"),
        ("sin(2*t)", r"\sin 2t"),
        ("sin(2*t)", "sin2t"),
        ("sin(omega*t)*cos(t)", r"\sin\omega t \cos t"),
        ("1 - cos(t)**2", r"\sin^2 t"),
        ("atan(x)", r"\tan^{-1}(x)"),
        ("x**(1/3)", r"\sqrt[3]{x}"),
        ("sqrt(2)*R", "√2 R"),
        ("20*log(A)/log(10)", r"20\log_{10} A"),
        ("Abs(R1 - R2)", "|R1 - R2|"),
        ("Abs(R1 - R2)", r"\left| R_2 - R_1 \right|"),
        ("omega0/(s + omega0)", r"\frac{\omega_0}{s+ω₀}"),
        ("omega_n**2/(s**2 + 2*zeta*omega_n*s + omega_n**2)", "ωₙ²/(s² + 2ζωₙs + ωₙ²)"),
        ("omega_n**2/(s**2 + 2*zeta*omega_n*s + omega_n**2)", r"\frac{\omega_n^2}{s^2+2\zeta\omega_ns+\omega_n^2}"),
        ("gm*ro", "g_mr_o"),
        ("gm1*ro2*RD", "g_{m1}r_{o2}R_D"),
        ("beta*RC/rpi", r"\beta R_C/r_\pi"),
        ("1/(Cint1*Rint1*s)", r"\frac{1}{sR_{\text{int},1}C_{int1}}"),
        ("1/(1 + j*omega*R*C)", "1/(1+iwRC)"),
        ("3 + 4*j", "5∠atan(4/3)"),
        ("5*j", r"5\angle 90^\circ"),
        ("1000000", "1,000,000"),
        ("4.7e-6", "4.7 x 10^-6"),
        ("1/4", "25%"),
        ("s/2", "Rational(1, 2)*s"),
        ("G1*G2/(1 + G1*G2*H1)", "G1(s)G2(s)/(1 + G1(s)G2(s)H1(s))"),
        ("R1*s", "R1(s)"),
        ("u*(a + b)**2", "u(a+b)^2"),
        ("Heaviside(t - 1) + DiracDelta(t)", r"u(t-1) + \delta(t)"),
        ("lambda*N", "λN"),
        (LOW_PASS, "1/(1 + 𝑠𝑅₁𝐶₁)"),
        (LOW_PASS, "1/(1 + sR<sub>1</sub>C<sub>1</sub>)"),
        (LOW_PASS, r"\frac{1}{1+\mathrm{s}\mathrm{R}_1\text{C1}}"),
    ],
)
def test_notation_is_read_as_an_engineer_reads_it(meant, written):
    assert check(meant, written).verdict == "equivalent"
    assert check(f"2*({meant})", written).verdict == "different"


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        (r"\frac{1}{1+sR_1C_1}", LOW_PASS),
        (r"$H(s) = \dfrac{1}{1+sRC}$", "1/(1 + s*C*R)"),
        ("1/(LCs^2 + RCs + 1)", "1/(L*C*s**2 + R*C*s + 1)"),
        ("1/(1+sR1C1)", LOW_PASS),
        ("RC/RE", "R_C/R_E"),
        (r"-\frac{R_f}{R_{in}}", "-Rf/Rin"),
        ("4.7k", "4700"),
        ("-5.5356 A", "-5535.6 mA"),
        ("5V", "5"),
        ("2 ms", "0.002 s"),
        ("2s", "s + s"),
        ("v(t) = 5(1 - e^{-2t}) V", "5 - 5*exp(-2*t)"),
        ("Eq(y, 2*x + 1)", "y - 1 = 2x"),
        ("((-y_1/C1)/s)*1", "-y1/sC1"),
        ("0*1", "H(s) = 0"),
    ],
)
def test_a_reference_can_be_in_any_notation(reference, answer):
    assert reference_problem(reference) is None
    assert check(reference, answer).verdict == "equivalent"


@pytest.mark.parametrize(
    ("reference", "answer", "verdict"),
    [
        ("4700", "4.7k", "equivalent"),
        ("4700", "4k7", "equivalent"),
        ("4700", r"R = 4.7\,\text{k}\Omega", "equivalent"),
        ("4700", "4.7 kilohms", "equivalent"),
        ("1e-5", r"10\,\mu\mathrm{F}", "equivalent"),
        ("1e-5", "10uF", "equivalent"),
        ("0.0005", "1/2 mA", "equivalent"),
        ("5 mA", "10 V / 2 kΩ", "equivalent"),
        ("1 ms", "(1 kΩ)(1 µF)", "equivalent"),
        ("1/(1 + 4.7e-8*s)", "1/(1 + s*4.7kΩ*10pF)", "equivalent"),
        ("1/(1 + 4.7e-8*s)", "1/(1 + s(4.7k)(10p))", "equivalent"),
        ("1/(1 + 4.7e-8*s)", r"\frac{1}{1 + s\,(4.7\,\text{k}\Omega)(10\,\text{pF})}", "equivalent"),
        ("R1*I1", r"I_1 R_1\ \text{V}", "equivalent"),
        ("0.005*exp(-t)", "i(t) = 5e^{-t} mA", "equivalent"),
        ("2*k", "2k", "equivalent"),
        ("5 mA", "5", "different"),
        ("20 Hz", "20 rad/s", "different"),
        ("2", "H(s) = 2 s", "different"),
        ("2", "2s", "different"),
        ("1/2", "1/(2s)", "different"),
        ("2000*R1", "2k R1", "different"),
        ("5/(s + 1)", "5A/(s + 1)", "different"),
        ("R2/(R1 + R2)", "R2/(R1 + R2) V", "different"),
    ],
)
def test_units_scale_a_value_but_never_swallow_a_symbol(reference, answer, verdict):
    assert check(reference, answer).verdict == verdict


@pytest.mark.parametrize(
    ("answer", "where"),
    [
        ("1 2", 'character 3, "2"'),
        ("1/(1 + s*R1*C1", "at the end"),
        ("1/(1 + s*R1*C1]", '"]"'),
        ("<answer>1/(1 + s*R1*C1) +</answer>", "at the end"),
        ("1/(1 + s*R1*C1) @ 2", '"@ 2"'),
        (r"\int 1/(1 + s*R1*C1)", r"\int"),
        ("1/(1 + s*R1*C1)!!", '"!"'),
        (r"1/(1 + s*R1*C1) + \cdots", r"\cdots"),
        ("1/(1 + s*R1*C1) + ...", "a value is missing"),
        ("1/(1 + s*R1*C1) + something", "something"),
    ],
)
def test_a_formula_that_cannot_be_consumed_says_where(answer, where):
    verdict = check(LOW_PASS, answer)
    assert verdict.verdict == "unparseable"
    assert where in verdict.reason


@pytest.mark.parametrize(
    ("answer", "limit"),
    [
        ("a " * 500_001, "1,000,000"),
        ("s+" * 50_001 + "s", "100,000"),
        ("(" * 101 + "s" + ")" * 101, "100 deep"),
        ("s" + "^s" * 200, "100 deep"),
        ("s*" + "-" * 200 + "s", "100 deep"),
        ("s^10001", "10,000"),
        ("((s^99)^99)^99", "10,000"),
        ("(s^9999)^9", "10,000"),
        ("2^(2^20)", "10,000"),
        ("1" * 1001, "1,000 digits"),
        ("H = A0, where " + ", ".join(f"A{n} = A{n + 1}*A{n + 1}" for n in range(40)), "written out"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_beyond_a_limit_is_refused_by_name(answer, limit):
    verdict = check("s", answer)
    assert verdict.verdict == "unparseable"
    assert limit in verdict.reason


@pytest.mark.parametrize("method", ["exact", "numeric"])
def test_a_formula_at_the_limit_of_depth_is_compared(method):
    ladder = "1/(s + " * 99 + "1" + ")" * 99
    assert check(ladder, ladder.replace("s +", "s + 0.0 +"), method=method).verdict == "equivalent"


@pytest.mark.parametrize("reference", ["", "1/(s + ", "1/0", "the output is inverted", "x ± 1"])
def test_a_reference_that_cannot_be_read_decides_nothing(reference):
    assert reference_problem(reference)
    assert check(reference, "1").verdict == "undecided"


@pytest.mark.parametrize(
    ("dotted", "meant"),
    [
        ("(s+1).(s+2)", "s^2 + 3*s + 2"),
        ("(s+1) . (s+2)", "s^2 + 3*s + 2"),
        ("1/(s+1).(s+2)", "1/(s^2 + 3*s + 2)"),
        ("R1.(s+1).C1", "R1*C1*(s + 1)"),
        (r"\frac{s}{\left(s+1\right).\left(s+2\right)}", "s/(s^2 + 3*s + 2)"),
    ],
)
def test_a_dot_beside_a_bracket_multiplies(dotted, meant):
    assert check(dotted, meant).verdict == check(meant, dotted).verdict == "equivalent"
