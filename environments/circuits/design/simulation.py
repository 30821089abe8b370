"""The costly steps: ngspice measures the task's reference once, and then each design."""

import math
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from actors.licences import Licensed
from actors.sandbox import Finished, SandboxRunner
from environments.circuits import ngspice
from orchestrator import Inputs, Outcome, Output

LIBRARY = "sky130.lib.spice"
_SKY130_SETTINGS = "set ngbehavior=hsa\nset ng_nomodcheck\n"
_ABORTED = ("simulation(s) aborted", "simulation interrupted")


@dataclass
class Ngspice(Licensed):
    """The circuit simulator as a step's resource. Each run gets a sandbox of its own."""

    sandbox: Literal["bubblewrap", "none"]

    def versions(self) -> Mapping[str, str]:
        return {"ngspice": ngspice.version()}

    def _runner(self) -> SandboxRunner:
        return SandboxRunner(self.sandbox, memory_mb=None)

    def require(self) -> None:
        self._runner().require()

    def run(self, files: Mapping[str, bytes], seconds: float) -> Finished:
        return self._runner().run([str(ngspice.program()), "--batch", "bench.cir"], files=files, time_limit=seconds)


def _measure(design: str, bench: Mapping[str, Any], simulator: Ngspice) -> Output | Outcome:
    """Simulates a design on the bench, and gives the measured values as `data`, or how the simulation failed."""
    models = {f"sky130/{name}": file.read_bytes() for name, file in bench["models"].items()}
    library = [f".lib sky130/{LIBRARY} tt"] if models else []
    deck = ["bench", *library, design, bench["circuit"], ".control", bench["control"], "quit", ".endc", ".end", ""]
    settings = "set num_threads=1\n" + (_SKY130_SETTINGS if models else "")
    files = {**models, "bench.cir": "\n".join(deck).encode(), ".spiceinit": settings.encode()}
    ran = simulator.run(files, bench["time_limit"])
    said, errors = ran.stdout.decode(errors="replace"), ran.stderr.decode(errors="replace")
    evidence = Output(transcript=f"{design}\n\n{said[-5000:]}\n{errors[-5000:]}")
    if ran.timed_out or ran.overflowed:
        return Outcome.failed(f"the simulation does not end within {bench['time_limit']:g} s", output=evidence)
    if ran.status in (128 + signal.SIGKILL, 128 + signal.SIGTERM):
        return Outcome.error("ngspice was killed", output=evidence)
    # What is measured after an analysis has broken off comes from a part of it, or from the one before.
    if ran.status or any(words in errors for words in _ABORTED):
        cause = next((line for line in errors.splitlines() if "error" in line.lower() or "too small" in line), "")
        return Outcome.failed(f"ngspice cannot simulate it. {cause.strip()[:200]}".strip(), output=evidence)
    values = {name: z.real for name, z in ngspice.printed(said).items() if not z.imag and math.isfinite(z.real)}
    return Output(data=values, transcript=evidence.transcript)


def calibrate(given: Inputs) -> Output | Outcome:
    """The step that measures the task's reference design.

    A failure here is an error, since a faulty bench must not turn every design into a zero.
    """
    found = _measure(given.hidden["reference"], given.hidden["bench"], given.resource)
    if isinstance(found, Outcome) and found.status == "failed":
        return Outcome.error(f"the task's reference design fails: {found.reason}", retry=False, output=found.output)
    return found


def simulate(given: Inputs) -> Output | Outcome:
    return _measure(given.outputs["netlist"].text, given.hidden["bench"], given.resource)
