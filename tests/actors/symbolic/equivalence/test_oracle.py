"""Random trees, printed in every notation, against SymPy objects that are built from the trees and not from text."""

import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from actors.symbolic import check

NAMES = {
    "s": ("s", "s"),
    "R1": ("R_1", "R₁"),
    "R12": ("R_{12}", "R₁₂"),
    "C2": ("C_{2}", "C₂"),
    "E1": ("E_1", "E₁"),
    "gm": ("g_m", "gₘ"),
    "beta": (r"\beta ", "β"),
    "S": ("S", "S"),
    "j": (r"\mathrm{j}", "j"),
}
NOTATIONS = ("sympy", "plain", "tight", "latex", "unicode")
WRAPPERS = (
    "%s",
    "H(s) = %s",
    "The loop gives Z = 7 + s.\n<answer>%s</answer>",
    "So $x = 3$, and\n\\[ \\boxed{H(s) = %s} \\]\nThis has a pole.",
    "Working: H(s) = 5/s\n\n**Final answer:** $H(s) = %s$.",
    "Therefore the transfer function is\n```\nH(s) = %s\n```",
)
leaves = st.sampled_from(sorted(NAMES)) | st.integers(1, 12) | st.sampled_from([("num", "0.25"), ("num", "4.7e-9")])


def branches(inner):
    return st.tuples(st.sampled_from(["+", "-", "*", "*", "/", "||"]), inner, inner) | st.tuples(
        st.just("^"), inner, st.sampled_from([-2, -1, 2, 3])
    )


trees = st.recursive(leaves, branches, max_leaves=7)


def oracle(node):
    match node:
        case int():
            return sympy.Integer(node)
        case str():
            return sympy.I if node == "j" else sympy.Symbol(node)
        case ("num", digits):
            return sympy.Rational(digits)
        case ("^", base, exponent):
            return (nonzero(oracle(base)) if exponent < 0 else oracle(base)) ** exponent
        case ("exp" | "sin" | "cos" as name, inner):
            return getattr(sympy, name)(oracle(inner))
    a, b = oracle(node[1]), oracle(node[2])
    if node[0] == "||":
        return nonzero(a) * nonzero(b) / nonzero(a + b)
    return a / nonzero(b) if node[0] == "/" else {"+": a + b, "-": a - b, "*": a * b}[node[0]]


def is_zero(value):
    return sympy.expand(sympy.together(value).as_numer_denom()[0]) == 0


def nonzero(value):
    assume(not is_zero(value))
    return value


def show(node, notation, needs=0):
    """Brackets appear only where precedence needs them, so precedence is under test too."""
    text, binds = _show(node, notation)
    if binds >= needs:
        return text
    return rf"\left({text}\right)" if notation == "latex" else f"({text})"


def _show(node, notation):
    latex = notation == "latex"
    match node:
        case int():
            return str(node), 5
        case str():
            return NAMES.get(node, (node, node))[not latex] if latex or notation == "unicode" else node, 5
        case ("num", "4.7e-9") if latex:
            return r"4.7\times10^{-9}", 3
        case ("num", digits):
            return digits, 5
        case ("exp", inner) if notation != "sympy":
            return ("e^{%s}" if latex else "e^(%s)") % show(inner, notation), 4
        case ("exp" | "sin" | "cos" as name, inner):
            return "\\" * latex + f"{name}({show(inner, notation)})", 4
        case ("^", base, exponent):
            raised = str(exponent).translate(str.maketrans("-123", "⁻¹²³"))
            power = {"sympy": f"**({exponent})", "latex": f"^{{{exponent}}}", "unicode": raised}
            return show(base, notation, 5) + power.get(notation, f"^{exponent}"), 4
        case ("+" | "-" as sign, a, b):
            sign = "−" if sign == "-" and notation == "unicode" else sign
            return f"{show(a, notation, 1)} {sign} {show(b, notation, 2)}", 1
        case ("||", a, b):
            sign = {"latex": r"\parallel", "unicode": "∥"}.get(notation, "||")
            return f"{show(a, notation, 3)} {sign} {show(b, notation, 3)}", 2
        case ("/", a, b) if latex:
            return rf"\frac{{{show(a, notation)}}}{{{show(b, notation)}}}", 4
        case ("/", a, b):
            return f"{show(a, notation, 3)}/{show(b, notation, 4)}", 3
    left, right = show(node[1], notation, 3), show(node[2], notation, 4)
    sign = {"sympy": "*", "plain": " ", "tight": "", "latex": " ", "unicode": "·"}[notation]
    ambiguous = right[0].isdigit() or right.endswith(("(s)", r"(s\right)")) or (not sign and "/" in left)
    if sign.strip() == "" and (ambiguous or (not sign and right[0] in "Ee" and left[-1].isdigit())):
        sign = r" \cdot " if latex else "*"
    return left + sign + right, 3


def rewrite(node, draw):
    """An equal tree of another shape."""
    if not isinstance(node, tuple) or node[0] == "num":
        return ("/", ("*", node, "R1"), "R1") if draw(st.integers(0, 7)) == 7 else node
    if len(node) == 2 or node[0] == "^":
        inner = rewrite(node[1], draw)
        return ("*", inner, inner) if node[2:] == (2,) and draw(st.booleans()) else (node[0], inner, *node[2:])
    sign, a, b = node[0], rewrite(node[1], draw), rewrite(node[2], draw)
    if draw(st.booleans()):
        return (sign, a, b)
    if sign == "*" and isinstance(b, tuple) and b[0] in ("+", "-"):
        return (b[0], ("*", a, b[1]), ("*", a, b[2]))
    return {
        "-": ("-", ("+", a, 1), ("+", 1, b)),
        "/": ("*", ("^", b, -1), a),
        "||": ("/", ("*", a, b), ("+", a, b)),
    }.get(sign, (sign, b, a))


def mutate(node, draw):
    """A tree with one change, which now and then leaves its value alone."""
    if not isinstance(node, tuple) or node[0] == "num":
        return draw(leaves)
    place = draw(st.integers(0, 2))
    if node[0] == "^":
        return ("^", mutate(node[1], draw), node[2]) if place else node[1]
    if place == 0:
        return (draw(st.sampled_from("+-*/")), *node[1:])
    return (*node[:place], mutate(node[place], draw), *node[place + 1 :])


def with_every_name(node):
    """The reference's names decide how `gmS` splits, so it mentions them all."""
    return f"{show(node, 'sympy')} + 0*{'*'.join(NAMES)}"


@settings(max_examples=400, derandomize=True, deadline=None)
@given(trees, st.sampled_from(NOTATIONS), st.sampled_from(WRAPPERS), st.data())
def test_a_rewritten_tree_is_equivalent_in_every_notation(node, notation, wrapper, data):
    other = rewrite(node, data.draw)
    assert is_zero(oracle(node) - oracle(other))
    assert check(with_every_name(node), wrapper % show(other, notation)).verdict == "equivalent"


@settings(max_examples=400, derandomize=True, deadline=None)
@given(trees, st.sampled_from(NOTATIONS), st.sampled_from(WRAPPERS), st.sampled_from(["auto", "numeric"]), st.data())
def test_a_mutated_tree_gets_the_oracles_verdict(node, notation, wrapper, method, data):
    other = mutate(rewrite(node, data.draw), data.draw)
    wanted, given_ = oracle(node), oracle(other)
    verdict = check(with_every_name(node), wrapper % show(other, notation), method=method)
    assert verdict.verdict == ("equivalent" if is_zero(wanted - given_) else "different")
    assert (verdict.only == {"sign"}) == (is_zero(wanted + given_) and not is_zero(wanted))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from(["exp", "sin", "cos"]), trees, st.sampled_from(NOTATIONS), st.booleans(), st.data())
def test_functions_of_time_get_the_oracles_verdict(function, factor, notation, changed, data):
    rate = data.draw(st.sampled_from([2, "R1", ("num", "4.7e-9")]))
    node = ("*", factor, (function, ("*", rate, "t")))
    other = ("*", (function, ("*", "t", 3 if changed else rate)), rewrite(factor, data.draw))
    expected = "equivalent" if is_zero(oracle(node) - oracle(other)) else "different"
    assert check(with_every_name(node), show(other, notation)).verdict == expected
