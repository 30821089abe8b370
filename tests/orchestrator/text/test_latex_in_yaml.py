import pytest

from orchestrator import BadInput
from orchestrator.experiment import written


def read(lab, value):
    return written(lab.write("exp.yaml", f"system: {value}\n"), [], resolve=True)["system"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (r"Use \boxed{}", r"Use \boxed{}"),
        (r"'$\frac{a}{b}$'", r"$\frac{a}{b}$"),
        (r'"\\boxed{}\nnext\tthen"', "\\boxed{}\nnext\tthen"),
        (r"'\${a \over b}$'", r"${a \over b}$"),
    ],
)
def test_latex_that_is_quoted_rightly_stays_as_it_is(lab, value, text):
    assert read(lab, value) == text


@pytest.mark.parametrize(
    "command", ["boxed{}", "frac12", "text{m}", "times", "neq", "right)", "sqrt2", "underline{a}", "to 0", "_"]
)
def test_latex_between_double_quotes_is_refused_with_the_way_out(lab, command):
    with pytest.raises(BadInput, match=r"line 1: .*single quotes"):
        read(lab, f'"Use \\{command}"')


@pytest.mark.parametrize("value", [r"'${a \over b}$'", "'${x}^2$'"])
def test_latex_that_looks_like_a_variable_is_refused_with_the_way_out(lab, value):
    with pytest.raises(BadInput, match="as in LaTeX"):
        read(lab, value)
