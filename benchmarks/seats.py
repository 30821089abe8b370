"""How busy licence seats are with work queued, and what sharing an instance saves. See docs/reference/benchmarks.md."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Literal

import yaml

from environments.simulink import Simulink
from environments.simulink.simulation import simulate
from orchestrator import Inputs, Output
from orchestrator.store.steps import Store

TARGET = 0.95
SEATS = 2
# Each repeat's model differs by a comment, or it would be simulated only once.
AGENT = """
from environments.simulink import BUNDLED, files_in
from orchestrator import Agent, File, Output

class Copyist(Agent):
    def solve(self, task):
        files = files_in(BUNDLED / task.id / "reference")
        return Output(files={**files, "note.txt": File.of(f"{self.salt} {task.repeat}".encode())})
"""


def busy(reuse: str, sweeps: int) -> float:
    """The share of seat time in which a simulation ran, from the first end of one to the last start of one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "copyist.py").write_text(AGENT)
        drivers = []
        for name in "ab"[:sweeps]:
            experiment = {
                "environments": {"bundled": {"kind": "simulink", "engine": "octave", "reuse": reuse}},
                "agents": {"copyist": {"kind": "./copyist.py:Copyist", "salt": name, "concurrency": 1}},
                "repeats": 6 // sweeps,
                "limits": {"licences": {"MATLAB": SEATS}, "ledger": "ledger"},
                "mlflow": {"enabled": False},
            }
            Path(folder, f"{name}.yaml").write_text(yaml.safe_dump(experiment))
            command = [Path(sys.executable).with_name("benchgrid"), "run", f"{name}.yaml"]
            quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            drivers.append(subprocess.Popen(command, cwd=folder, env={"PATH": os.environ["PATH"]}, **quiet))
        assert [driver.wait() for driver in drivers] == [0] * sweeps
        records = [
            each for each in Store(Path(folder, "results"), "a").done.values() if each.result.stage == "simulate"
        ]
    spans = sorted((record.finished - record.result.seconds, record.finished) for record in records)
    # Until every worker has started, there is no one to take the last seat.
    first, last = spans[len(spans) // 5][0], spans[-1][0]
    return sum(max(min(end, last) - max(start, first), 0) for start, end in spans) / (SEATS * (last - first))


def verifying(reuse: Literal["fresh", "reset"], *, cold_stages: bool = False) -> float:
    """Times the ten reference models, on one seat and with no Ray. `cold_stages` simulates each in two calls."""
    environment = Simulink(engine="octave", reuse=reuse)
    tasks = list(environment.tasks())
    matlab: Any = environment.steps(tasks[0])[1].needs
    matlab.start()
    start = time.perf_counter()
    with contextlib.closing(matlab):
        for task in tasks:
            plan, model = task.hidden["scenarios"], task.solution
            assert isinstance(model, Output)
            runs = dict(plan["runs"])
            for stage in [{"nominal": runs.pop("nominal")}, runs] if cold_stages else [runs]:
                hidden = {**task.hidden, "scenarios": plan | {"runs": stage}}
                given = Inputs(outputs={"delivered": model}, hidden=hidden, settings={}, resource=matlab)
                assert isinstance(simulate(given), Output)
    return time.perf_counter() - start


def main() -> None:
    rounds = [(verifying("fresh", cold_stages=True), verifying("fresh"), verifying("reset")) for _ in range(3)]
    cold, fresh, reset = map(statistics.median, zip(*rounds, strict=True))
    print(f"A cold start for each stage: {cold:.1f} s. fresh: {fresh / cold:.2f} of that. reset: {reset / cold:.2f}.")
    shares = {case: busy(*case) for case in (("fresh", 1), ("reset", 1), ("fresh", 2))}
    for (reuse, sweeps), share in shares.items():
        print(f"{reuse}, {sweeps} at once: seats {share:.1%} busy (target {TARGET:.0%})")
    sys.exit(min(shares.values()) < TARGET)


if __name__ == "__main__":
    main()
