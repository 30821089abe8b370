"""110 evaluations of mods as one `benchgrid run`, against the same steps one after another.

See docs/reference/benchmarks.md.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from environments.taskfiles import files_in
from environments.worlds import BUNDLED, Worlds
from orchestrator import AGENT, Agent, Brief, File, Inputs, Outcome, Output

EVALUATIONS = 110
TARGET = 1.8


def signed(task: str, repeat: int) -> Output:
    """The reference mod, made distinct, since equal mods are verified once."""
    return Output(files=files_in(BUNDLED / "luanti" / task / "reference") | {"mark": File.of(str(repeat).encode())})


class Signed(Agent):
    async def solve(self, task: Brief) -> Output:
        return signed(task.id, task.repeat)


def swept(folder: Path) -> tuple[float, list[tuple[str, int]]]:
    """Times the evaluations as one `benchgrid run`, and gives also each trial's task and repeat."""
    import pyarrow as pa

    experiment = {
        "environments": {"mods": {"kind": "worlds", "limit": 11}},
        "agents": {"signed": {"kind": f"{Path(__file__).resolve()}:Signed"}},
        "repeats": EVALUATIONS // 11,
        "mlflow": {"enabled": False},
    }
    (folder / "mods.yaml").write_text(json.dumps(experiment))
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("benchgrid"), "run", "mods.yaml"], cwd=folder, check=True)
    seconds = time.perf_counter() - start
    rows = pa.ipc.open_file(folder / "results/mods/trials.arrow").read_all().to_pylist()
    assert [row["score"] for row in rows] == [1] * EVALUATIONS
    return seconds, [(row["task"], row["repeat"]) for row in rows]


def serial(trials: list[tuple[str, int]]) -> float:
    """Times the same steps one after another, with no Ray and no store.

    Each task's unmodded world and reference are observed only once, as in a sweep.
    """
    environment, start = Worlds(), time.perf_counter()
    tasks, baselines = {task.id: task for task in environment.tasks()}, {}
    for name, repeat in trials:
        outputs = {AGENT: signed(name, repeat), **baselines.get(name, {})}
        for step in environment.steps(tasks[name]):
            if step.function.__name__ not in outputs:
                given = Inputs(outputs=outputs, hidden=tasks[name].hidden, settings=step.settings, resource=step.needs)
                outputs[step.function.__name__] = step.function(given)
        baselines[name] = {step: outputs[step] for step in ("baseline", "control")}
        assert isinstance(outputs["score"], Outcome) and outputs["score"].score == 1
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ours, trials = swept(Path(folder))
    alone = serial(trials)
    print(f"One after another {alone:.1f} s, benchgrid run {ours:.1f} s: {alone / ours:.2f} (target {TARGET})")
    sys.exit(alone / ours < TARGET)


if __name__ == "__main__":
    main()
