"""Verified questions a second against plain Lcapy, one core each, by circuit size. See docs/reference/benchmarks.md."""

import argparse
import contextlib
import itertools
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import lcapy
import psutil
import sympy

from environments.circuits.exact.netlist import OP_AMP_GAIN, read_netlist
from environments.circuits.exact.nodal import Circuit
from environments.circuits.exact.questions import asked
from environments.circuits.synthesis import Rejected, grid
from environments.circuits.synthesis.checks import Lcapy
from environments.circuits.synthesis.generation import Made, Order

TARGET, FROM_PARTS = 5, 8
Clock = Callable[[], float]


class OutOfTime(BaseException):
    pass


def _processor_seconds() -> float:
    """The processor time of this process, of the ngspice runs that have ended, and of the live Lcapy worker."""
    return sum(sum(process.cpu_times()[:4]) for process in [psutil.Process(), *psutil.Process().children()])


def _orders(size: int, seed: int) -> Iterator[Order]:
    """The generator's own samples that have `size` parts, from each level in turn."""
    for number, level in enumerate(itertools.cycle([0, 1, 2, 4])):
        name = f"benchmark {seed} {size} {number}"
        with contextlib.suppress(Rejected):
            schematic = grid.sample(Random(name), level)
            if sum(bool(part.value) for part in schematic.parts().values()) == size:
                yield Order(level, name, schematic, schematic.fingerprint())


def _ours(orders: Iterator[Order], count: int, checker: Lcapy, clock: Clock) -> tuple[list[Made], float, float]:
    """Generates `count` circuits.

    Gives them, the seconds with rejected samples included, and the share that timed out.
    """
    made, causes, start = [], [], clock()
    while len(made) < count:
        result = next(orders)(checker)
        if isinstance(result, OSError):
            raise result
        if isinstance(result, Made):
            made.append(result)
        else:
            causes.append(str(result))
    return made, clock() - start, causes.count("Lcapy: out of time") / (count + len(causes))


def _plain(netlist: str, question: str) -> Any:
    """Answers a question with Lcapy alone."""
    parts, circuit = read_netlist(netlist), lcapy.Circuit(netlist)
    wanted = asked(question, parts)
    if wanted.source:
        return circuit.transfer(parts["V1"].plus, parts["V1"].minus, *wanted.output).sympy
    (name,) = wanted.output
    return (circuit.V1.I if name == "i V1" else circuit[name].V)(lcapy.s).sympy


def _is_right(formula: Any, netlist: str, question: str) -> bool:
    """Whether a formula agrees with the exact solver at one random point."""
    parts, random = read_netlist(netlist), Random(0)
    values = {str(name): random.randrange(2, 1000) for name in ["s", *(part.value for part in parts.values())]}
    values[OP_AMP_GAIN] = 10**60
    expected = float(asked(question, parts).of(Circuit(parts)).value.at(values))
    found = formula.xreplace({symbol: sympy.Integer(values[symbol.name]) for symbol in formula.free_symbols})
    return abs(complex(found) - expected) <= 1e-9 * abs(expected)


def _theirs(made: Made, limit: float, clock: Clock) -> tuple[str, float]:
    """Times plain Lcapy on a circuit. Gives "right", "wrong" or "late", and the seconds.

    Lcapy has handlers that catch everything, so the alarm repeats, and is noted before it raises.
    """
    question, alarms, formula, start = made.questions["symbolic"].text, [], None, clock()

    def stop(*_: object) -> None:
        alarms.append(True)
        raise OutOfTime

    signal.signal(signal.SIGPROF, stop)
    with contextlib.suppress(OutOfTime, Exception):
        try:
            signal.setitimer(signal.ITIMER_PROF, limit, 0.1)
            formula = _plain(made.netlist, question)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    seconds = clock() - start
    if alarms:
        return "late", seconds
    return "right" if formula is not None and _is_right(formula, made.netlist, question) else "wrong", seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", choices=range(3, 13), default=[4, 6, 8, 10, 12])
    parser.add_argument("--circuits", type=int, default=20, help="of each size")
    parser.add_argument("--limit", type=float, default=10, help="processor seconds that plain Lcapy has for each")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a machine that is busy")
    options = parser.parse_args()
    clock, count = _processor_seconds if options.cpu else time.perf_counter, options.circuits
    warnings.simplefilter("ignore")
    large = []
    print(
        "| Parts | Ours, a second | Timed out | Lcapy, a second | Timed out | Wrong | Ratio |",
        "|---" * 7 + "|",
        sep="\n",
    )
    with contextlib.closing(Lcapy()) as checker:
        for warming in _ours(_orders(4, -1), 3, checker, clock)[0]:
            _theirs(warming, options.limit, clock)
        for size in options.sizes:
            made, ours, late = _ours(_orders(size, options.seed), count, checker, clock)
            endings, seconds = zip(*(_theirs(each, options.limit, clock) for each in made), strict=True)
            # Lcapy is credited with an answer even when it is stopped, so the ratio is a lower bound.
            theirs = sum(seconds)
            if size >= FROM_PARTS:
                large.append(theirs / ours)
            cells = (
                size,
                f"{count / ours:.1f}",
                f"{late:.0%}",
                f"{count / theirs:.2f}",
                f"{endings.count('late') / count:.0%}",
            )
            print("|", " | ".join(map(str, [*cells, endings.count("wrong"), f"{theirs / ours:.1f}"])), "|", flush=True)
    if large:
        print(f"Lowest ratio at {FROM_PARTS} or more parts: {min(large):.1f} (target {TARGET})")
        sys.exit(min(large) < TARGET)


if __name__ == "__main__":
    main()
