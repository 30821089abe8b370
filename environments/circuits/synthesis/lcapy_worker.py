"""Solves Lcapy's own equations for a netlist, exactly, at one point. Runs as a script, a line of JSON each way.

Lcapy evaluates its netlists as Python, so it is only ever given those that the generator wrote.
"""

import json
import signal
import sys
from typing import Any


def solved(netlist: str, values: dict[str, int]) -> dict[str, str]:
    """Each node's voltage and each branch's current, as a fraction."""
    import flint
    import lcapy
    import sympy
    from lcapy.mna import MNA

    # Its symbolic solve can take minutes, and its `transfer` simplifies some circuits wrongly. Its stamps are sound.
    circuit = lcapy.Circuit(netlist)
    circuit.kind = "s"
    equations = MNA(circuit, circuit.solver_method)

    def at_point(matrix: Any) -> Any:
        point = {symbol: sympy.Integer(values[symbol.name]) for symbol in matrix.free_symbols}
        return flint.fmpq_mat(*matrix.shape, [flint.fmpq(each.p, each.q) for each in matrix.xreplace(point)])

    unknowns = [*circuit.node_list[1:], *(f"i {name}" for name in equations.unknown_branch_currents)]
    solution = at_point(equations._A).solve(at_point(equations._Z))
    return dict(zip(unknowns, map(str, solution.entries()), strict=True))


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    solved("V1 1 0 step V1\nR1 1 0 R1", {"V1": 1, "R1": 1, "s": 1})
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        netlist, values, seconds = json.loads(line)
        # Processor time, so that a busy machine makes the same set. With no handler, the signal ends this process.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            reply = solved(netlist, values)
        except (ValueError, ZeroDivisionError):
            reply = {}
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
