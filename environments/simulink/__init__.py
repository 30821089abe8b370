"""Text-to-model tasks, graded as SimuVerity grades them."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from actors.matlab import Engine, Matlab, MatlabTools
from environments.simulink import prompts
from environments.simulink.delivery import delivered
from environments.simulink.folder import SimulinkFolder
from environments.simulink.headline import DIMENSIONS, GATES, TABLES, paper_tables
from environments.simulink.scoring import score
from environments.simulink.simulation import HARNESS, MOST_STARTS, simulate
from environments.taskfiles import files_in, task_folders
from orchestrator import BadInput, Environment, InputPath, Output, Ratio, Step, Task

if TYPE_CHECKING:
    import pyarrow as pa

BUNDLED = Path(__file__).parent / "bundled"
_SLX_SECONDS, _M_SECONDS = 1800, 60
"""The default limits on one simulation, of a Simulink model and of a plain function."""


class Simulink(Environment):
    """Text-to-model tasks: three gates, then a weighted geometric mean of up to six dimensions."""

    gates = GATES
    tables = TABLES

    path: InputPath | None = None
    engine: Literal["matlab", "octave"] = "matlab"
    access: Literal["full", "no-simulation", "batch", "none"] = "full"
    reuse: Literal["fresh", "reset"] = "fresh"
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    mounts: list[InputPath] = Field(default_factory=list)
    release: str | None = None
    simulation_limit: float | None = Field(None, gt=0)
    start_limit: float = Field(300, gt=0)
    solution: str = Field("reference", pattern=r"^\w[\w/-]*$")

    def tasks(self) -> Iterator[Task]:
        for name, path in task_folders(self.path or BUNDLED):
            yield self._task(name, SimulinkFolder.read(path))

    def _engine(self, toolboxes: list[str]) -> Engine:
        hidden = (self.path or BUNDLED, Path(__file__).parents[1])
        return Engine(self.engine, tuple(toolboxes), self.sandbox, tuple(self.mounts), hidden, self.start_limit)

    def _task(self, name: str, folder: SimulinkFolder) -> Task:
        public, diagram = folder.public, folder.public.model.endswith(".slx")
        toolboxes = sorted({*public.toolboxes, "SIMULINK"} if diagram else set(public.toolboxes))
        limit = self.simulation_limit or folder.hidden.simulation_limit or (_SLX_SECONDS if diagram else _M_SECONDS)
        tools = {}
        if self.access != "none":
            silent = self.access == "no-simulation" and not diagram
            tools["matlab"] = MatlabTools(self._engine(toolboxes), self.access, silent)
        solution = files_in(folder.path / self.solution)
        return Task(
            name,
            prompts.render(folder.spec, public, self.engine),
            files=files_in(folder.path / "files"),
            time_limit=public.time_limit,
            tools=tools,
            hidden={
                "model": public.model,
                "toolboxes": toolboxes,
                "files": files_in(folder.path / "files"),
                "scenarios": {"outputs": public.outputs, "runs": folder.runs(), "simulation_limit": float(limit)},
                "scoring": folder.rules(),
            },
            answer_files=() if diagram else (public.model,),
            needs_workspace=diagram,
            solution=Output(files=solution) if solution else None,
            tags={"domain": public.domain, "dimensions": "".join(d for d in DIMENSIONS if d in folder.scoring.weights)},
        )

    def steps(self, task: Task) -> list[Step]:
        if task.hidden["model"].endswith(".slx") and self.engine == "octave":
            raise BadInput(f'"{task.id}" is a Simulink model, and Octave has no Simulink. Use `engine: matlab`.')
        plan = task.hidden["scenarios"]
        # Each simulation has its own deadline. The step's limit only catches a worker that hangs.
        limit = MOST_STARTS * (self.start_limit + len(plan["runs"]) * (plan["simulation_limit"] + 30))
        matlab = Matlab(self._engine(task.hidden["toolboxes"]), self.reuse, self.release)
        return [
            Step(delivered, reads=["model", "files"]),
            Step(
                simulate,
                after=delivered,
                needs=matlab,
                reads=["model", "scenarios"],
                sources=[HARNESS],
                time_limit=limit,
            ),
            Step(score, after=simulate, reads=["scenarios", "scoring"]),
        ]

    def headline(self, trials: "pa.Table") -> dict[str, Ratio]:
        return paper_tables(trials)
