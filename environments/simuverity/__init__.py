"""The released SimuVerity benchmark, graded by its own programs. See docs/guides/simuverity.md."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from actors.matlab import Engine, MatlabTools
from environments.simulink.delivery import delivered
from environments.simulink.headline import DIMENSIONS, GATES, TABLES, paper_tables
from environments.simuverity.evaluation import Evaluator, evaluate
from environments.simuverity.program import Program
from environments.simuverity.release import ABLATION, DOMAINS, Release, Released
from environments.simuverity.scoring import SCORING_LIMIT, score
from orchestrator import BadInput, Environment, InputPath, Ratio, Step, Task

if TYPE_CHECKING:
    import pyarrow as pa

_AGENT_LIMIT = 4 * 3600
_CLEANUP_SECONDS = 120


class SimuVerity(Environment):
    """101 text-to-Simulink tasks. SimuVerity's `evaluate` gathers the evidence, and its `rescore` scores it."""

    gates = GATES
    tables = TABLES

    path: InputPath
    sandbox: Literal["none"] | None = None
    access: Literal["full", "no-simulation", "batch"] = "full"
    toolboxes: dict[str, list[str]] = Field(default_factory=dict)
    python: str | None = None
    release: str | None = None
    simulation_limit: int = Field(1800, ge=1)
    evaluation_limit: float = Field(4 * 3600, gt=0)

    @field_validator("python")
    @classmethod
    def _relative_to_the_file(cls, python: str | None, info: ValidationInfo) -> str | None:
        folder = (info.context or {}).get("folder", ".")
        return os.path.abspath(Path(folder, os.path.expanduser(python))) if python and "/" in python else python

    @model_validator(mode="after")
    def _risk_is_accepted(self) -> Self:
        if self.sandbox is None:
            raise ValueError(
                "SimuVerity's evaluator runs each model with your rights, beside the hidden checks. "
                "Set `sandbox: none` to accept that."
            )
        return self

    def tasks(self) -> Iterator[Task]:
        release = Release.at(self.path)
        released = release.tasks()
        if unknown := sorted(self.toolboxes.keys() - {name for each in released for name in (each.id, each.domain)}):
            raise BadInput(f'toolboxes: "{unknown[0]}" is neither a task, such as XAERO-01, nor a domain, as XAERO')
        for each in released:
            yield self._task(release, each)

    def _task(self, release: Release, task: Released) -> Task:
        toolboxes = sorted({"SIMULINK", *self.toolboxes.get(task.domain, ()), *self.toolboxes.get(task.id, ())})
        engine = Engine("matlab", tuple(toolboxes), hidden=(self.path,))
        return Task(
            task.id,
            task.prompt,
            time_limit=_AGENT_LIMIT,
            tools={"matlab": MatlabTools(engine, self.access)},
            hidden={
                "id": task.id,
                "model": task.model,
                "files": {},
                "toolboxes": toolboxes,
                "evaluator": release.evaluator | task.evaluator,
                "scorer": release.scorer | task.scorer,
            },
            solution=task.solution,
            needs_workspace=True,
            tags={
                "domain": DOMAINS.get(task.domain, task.domain),
                "dimensions": "".join(name for name in DIMENSIONS if name in task.groups),
                "ablation": task.id in ABLATION,
                "reference": task.solution is not None,
            },
        )

    def steps(self, task: Task) -> list[Step]:
        root = Release.root_of(self.path)
        return [
            Step(delivered, reads=["model", "files"]),
            Step(
                evaluate,
                after=delivered,
                reads=["id", "evaluator"],
                settings={"simulation_limit": self.simulation_limit, "release": self.release},
                needs=Evaluator(root, self.python, self.evaluation_limit),
                licences=dict.fromkeys(["MATLAB", *task.hidden["toolboxes"]], 1),
                time_limit=self.evaluation_limit + _CLEANUP_SECONDS,
            ),
            Step(
                score,
                after=evaluate,
                reads=["id", "scorer"],
                needs=Program(root, self.python, SCORING_LIMIT),
                time_limit=SCORING_LIMIT + _CLEANUP_SECONDS,
            ),
        ]

    def headline(self, trials: "pa.Table") -> dict[str, Ratio]:
        return paper_tables(trials)
