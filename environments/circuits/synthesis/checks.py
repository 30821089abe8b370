"""Checks a truth with ngspice and with Lcapy, which share no code with our nodal analysis."""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import ClassVar

import flint

from environments.circuits import ngspice
from environments.circuits.exact.algebra import RationalFunction
from environments.circuits.exact.netlist import OP_AMP_GAIN, Part, written
from environments.circuits.exact.questions import AskedQuantity
from environments.circuits.synthesis import Rejected
from orchestrator import Resource

_WORKER = Path(__file__).with_name("lcapy_worker.py")
_SPICE_SECONDS = 120


def _symbols(parts: Mapping[str, Part]) -> list[str]:
    return sorted({part.value for part in parts.values() if isinstance(part.value, str)})


def _complex_value(ratio: RationalFunction, values: Mapping[str, complex]) -> complex:
    point = [values[name] for name in ratio.top.context().names()]
    top, bottom = (
        sum(float(weight) * math.prod(map(pow, point, map(int, powers))) for powers, weight in polynomial.terms())
        for polynomial in (ratio.top, ratio.bottom)
    )
    return complex(top / bottom)


def _card(part: Part, values: Mapping[str, float], asked: AskedQuantity) -> str:
    """A part's line in the SPICE deck, with numbers for its symbols."""
    value = values[part.value] if isinstance(part.value, str) else 0
    size = f"dc {value!r} ac {float(part.name == asked.source) if asked.source else value!r}"
    part = part.reversed() if part.kind in "GI" else part
    return " ".join([part.name, part.plus, part.minus, *part.control, size if part.kind in "VI" else repr(value)])


def _probe(name: str) -> str:
    return f"i({name[2:]})" if name.startswith("i ") else f"v({name})"


def check_with_ngspice(
    random: Random, parts: Mapping[str, Part], asked: AskedQuantity, truth: RationalFunction
) -> None:
    """Raises `Rejected` unless ngspice, at random values, finds an operating point and an AC result like the truth."""
    values = {name: random.uniform(0.5, 2) for name in [*_symbols(parts), "s"]} | {OP_AMP_GAIN: 1e8}
    hertz = values["s"] / math.tau
    probes = " ".join(f"{weight:+}*{_probe(name)}" for name, weight in asked.output.items() if name != "0")
    commands = [
        "set numdgt=15",
        "op",
        f"ac lin 1 {hertz!r} {hertz!r}",
        f"let asked = 0 {probes}",
        "print asked",
        "quit",
    ]
    cards = [_card(part, values, asked) for part in parts.values()]
    deck = "\n".join(["check", *cards, ".control", *commands, ".endc", ".end", ""])
    command = [str(ngspice.program()), "--no-spiceinit", "--batch"]
    ran = subprocess.run(command, input=deck, capture_output=True, text=True, timeout=_SPICE_SECONDS)
    measured = ngspice.printed(ran.stdout).get("asked")
    if measured is None or "singular" in ran.stderr:
        raise Rejected("ngspice: no operating point")
    s = 1j * values["s"]
    expected = _complex_value(truth, {**values, "s": s}) * (1 if asked.source else s)
    if abs(measured - expected) > 1e-4 * abs(expected):
        raise Rejected("ngspice: another value")


@dataclass
class Lcapy(Resource):
    """Lcapy in a child process, since only a process can be stopped in the middle of SymPy."""

    seconds_a_part: float = 2

    memory: ClassVar[int] = 400 * 2**20

    def __post_init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with contextlib.suppress(OSError), process:
                pass

    def _ask(self, netlist: str, values: Mapping[str, int], seconds: float) -> dict[str, str]:
        if not self._process:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(_WORKER)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                cwd=os.sep,
                start_new_session=True,
            )
            assert self._process.stdout
            if not self._process.stdout.readline():
                raise OSError(f"Lcapy does not start. To see why, run: {sys.executable} -P {_WORKER}")
        process = self._process
        assert process.stdin and process.stdout
        print(json.dumps([netlist, values, seconds]), file=process.stdin, flush=True)
        if line := process.stdout.readline():
            return dict(json.loads(line))
        status = process.wait()
        self.close()
        if status == -signal.SIGPROF:
            raise Rejected("Lcapy: out of time")
        raise OSError(f"Lcapy ended with status {status}")

    def check(self, random: Random, parts: Mapping[str, Part], asked: AskedQuantity, truth: RationalFunction) -> None:
        """Raises `Rejected` unless Lcapy's solution equals the truth at a random point.

        Two different rational functions all but never agree at a point of this size.
        """
        values = {name: random.randrange(2**40, 2**41) for name in [*_symbols(parts), "s"]} | {OP_AMP_GAIN: 2**3000}
        if asked.source:
            values |= {str(part.value): 0 for part in parts.values() if part.kind in "VI"}
            values[str(parts[asked.source].value)] = values["s"]
        if not (solution := self._ask(written(parts.values()), values, self.seconds_a_part * len(parts))):
            raise Rejected("Lcapy: no solution")
        found = sum(weight * flint.fmpq(solution[name]) for name, weight in asked.output.items() if name != "0")
        # The slack is for the op-amps' finite gain.
        expected = truth.at(values)
        if abs(found - expected) > abs(expected) / 2**1500:
            raise Rejected("Lcapy: another value")
