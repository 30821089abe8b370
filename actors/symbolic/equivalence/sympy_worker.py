"""The SymPy process: reads pairs of parsed trees as JSON lines, and writes how each pair compares.

It runs as a script and imports nothing of Benchgrid, so no other package named `actors` can get in its way.
"""

import contextlib
import json
import os
import resource
import sys
import threading
import time
from typing import Any

_MEMORY = 2 * 2**30
_CANNOT_TELL = "SymPy can neither reduce the difference to zero nor show that it is not zero"


def _build(node: Any) -> Any:
    """The SymPy expression for a parsed tree."""
    import sympy

    match node:
        case int():
            return sympy.Integer(node)
        case "j" | "pi" | "e":
            return {"j": sympy.I, "pi": sympy.pi, "e": sympy.E}[node]
        case "s":
            return sympy.Symbol(node)
        case "t":
            return sympy.Symbol(node, real=True)
        case str():
            return sympy.Symbol(node, positive=True)
        case ["decimal", digits, exponent]:
            return sympy.Integer(digits) * sympy.Integer(10) ** exponent
        case ["+", added, subtracted]:
            return sympy.Add(*map(_build, added), *(-_build(term) for term in subtracted))
        case ["*", over, under]:
            return sympy.Mul(*map(_build, over), *(1 / _build(factor) for factor in under))
        case ["^" | "pow", base, exponent]:
            return _build(base) ** _build(exponent)
        case ["call", name, argument]:
            spelled = {"abs": "Abs", "step": "Heaviside", "impulse": "DiracDelta"}.get(name, name)
            return getattr(sympy, spelled)(_build(argument))
    return sympy.Integer(1)


def _is_zero(expression: Any) -> bool | None:
    """Whether an expression is identically zero, or None if SymPy cannot tell."""
    import sympy

    symbols = sorted(expression.free_symbols, key=str)
    if not expression.atoms(sympy.Function) and all(power.exp.is_Integer for power in expression.atoms(sympy.Pow)):
        return bool(sympy.expand(sympy.together(expression).as_numer_denom()[0]) == 0)
    for shift in range(4):
        point = {symbol: sympy.Rational(3 + (7 * at + 5 * shift) % 23, 11) for at, symbol in enumerate(symbols)}
        with contextlib.suppress(ArithmeticError, TypeError, ValueError):
            value = expression.subs(point).evalf(30, strict=True)
            if value.is_number and value.is_finite and value.is_zero is False:
                return False
    if sympy.simplify(expression) == 0 or sympy.simplify(sympy.expand(expression.rewrite(sympy.exp))) == 0:
        return True
    return None


def _comparison(reference: Any, answer: Any, unknowns: list[str] | None) -> int | str:
    """The reply to one question, as `SympyProcess.ask` describes it."""
    import sympy

    wanted, given = _build(reference), _build(answer)
    if wanted.has(sympy.zoo, sympy.nan):
        return "the reference has no finite value"
    if given.has(sympy.zoo, sympy.nan):
        return 0
    if unknowns is None:
        equal = _is_zero(wanted - given)
        return _CANNOT_TELL if equal is None else 1 if equal else -1 if _is_zero(wanted + given) else 0
    variables = [_build(name) for name in unknowns]
    wanted, given = (sympy.cancel(sympy.together(side)).as_numer_denom()[0] for side in (wanted, given))
    if wanted == 0 or given == 0:
        return int(wanted == given)
    if wanted.has(*variables) and not sympy.simplify(wanted / given).has(*variables):
        return 1
    return 0 if wanted.is_polynomial(*variables) and given.is_polynomial(*variables) else _CANNOT_TELL


def _end_with(parent: int) -> None:
    """Ends this process when its parent has ended."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


def main() -> None:
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    sys.path.append(sys.argv[1])
    sys.setrecursionlimit(5000)
    _build(0)
    os.write(1, b"ready\n")
    for line in sys.stdin.buffer:
        try:
            finding = _comparison(*json.loads(line))
        except Exception as error:
            finding = f"SymPy raised {type(error).__name__}"
        os.write(1, json.dumps(finding).encode() + b"\n")


if __name__ == "__main__":
    main()
