"""The notation of physics, in which letters stand side by side and carry decorations."""

import pytest

from actors.symbolic import check


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        (r"\frac{\hbar \omega}{2}", r"\frac{h \omega}{4 \pi}", r"\frac{h \omega}{2}"),
        (r"2 \hat{x}", r"\hat x + \hat x", "2 x"),
        (r"m \vec{v}", "m v", "m u"),
        (r"2 \sigma_+", r"2 \sigma_{+}", r"2 \sigma_-"),
        (r"2 m_{\pi^0}", r"2 m_{\pi^{0}}", r"2 m_{\pi^+}"),
        (r"2 \langle x^2 \rangle", r"2 \left\langle x^2 \right\rangle", r"2 \langle x \rangle^2"),
        (r"4 \pi a^3", r"a^3 4\pi", r"a^3 2\pi"),
        (r"\frac{4 \pi m e k^2}{h^3}", r"\frac{4\pi me k^2}{h^3}", r"\frac{2\pi me k^2}{h^3}"),
        ("Mgh", "hMg", "Mg"),
        (r"\frac{3 e^2 R^2}{5}", "0.6e^2R^2", "0.6e^{2R^2}"),
        (r"\binom{n}{2}", "n(n-1)/2", "n(n+1)/2"),
        ("(n+1)!", "(n+1) n!", "n!"),
        (r"\frac{P_2}{P_1} = \frac{3}{4}", "0.75", "4/3"),
        (r"\frac{1}{\sqrt{1 - v^2/c^2}}", r"\sqrt{\frac{c^2}{c^2 - v^2}}", r"\sqrt{\frac{c^2}{v^2 - c^2}}"),
    ],
)
def test_formulas_of_physics_are_told_apart(reference, right, wrong):
    verdicts = [check(reference, f"\\boxed{{{answer}}}").verdict for answer in (reference, right, wrong)]
    assert verdicts == ["equivalent", "equivalent", "different"]
