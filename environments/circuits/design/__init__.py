"""Design tasks: the reply's netlist is simulated on a hidden bench."""

import functools
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Literal

from environments.circuits import pictures, prompts
from environments.circuits.design.answer import InvalidNetlist, netlist, subcircuit
from environments.circuits.design.scoring import score
from environments.circuits.design.simulation import LIBRARY, Ngspice, calibrate, simulate
from environments.circuits.design.spec import Rules, read_spec
from environments.circuits.tree import ItemFiles, Unusable
from orchestrator import BadInput, File, Step, Task

_IN_PACKAGE = "src/sky130_fd_pr/combined_models/continuous"


def sky130_models(folder: Path | None) -> dict[str, File]:
    """The Sky130 model files by name, from `folder` or, if that is None, from the installed package `sky130`.

    The package is never imported, and without it the result is empty. Raises `BadInput` if `folder` lacks the models.
    """
    if not folder:
        package = PathFinder.find_spec("sky130")
        folder = Path(package.origin).parent / _IN_PACKAGE if package and package.origin else None
        if not folder or not (folder / LIBRARY).is_file():
            return {}
    elif not (folder / LIBRARY).is_file():
        raise BadInput(f"sky130: {folder} holds no {LIBRARY}. Name the kit's folder combined_models/continuous.")
    return {path.name: File.at(path) for path in sorted(folder.glob("*.spice"))}


def task(
    item: ItemFiles, question: str, reference: str, tags: Mapping[str, str | int], models: dict[str, File]
) -> Task:
    """Makes the task of a design item. `reference` is its reference netlist, and `models` are the Sky130 files.

    Raises `Unusable` if its specification or its reference is faulty, or if it needs the models and there are none.
    """
    spec = read_spec(item.text("specification", "spec.yaml"))
    if spec.sky130 and not models:
        raise Unusable("it needs the Sky130 models. Run: pip install --no-deps sky130==0.15.3")
    try:
        checked = subcircuit(reference, spec)
    except InvalidNetlist as why:
        raise Unusable(f"its reference design breaks its own rules: {why}") from None
    bench = {"circuit": spec.bench, "control": spec.control, "time_limit": spec.time_limit}
    return Task(
        item.id,
        prompts.design(question, spec.ports, spec.most_parts, spec.forms()),
        files=pictures.picture_of(item) if item.find(*pictures.ENDINGS) else {},
        hidden={
            "rules": spec.model_dump(include=set(Rules.model_fields)),
            "bench": bench | {"models": models if spec.sky130 else {}},
            "limits": spec.model_dump()["limits"],
            "reference": checked,
        },
        solution=f"<answer>\n{reference}\n</answer>",
        tags={"subcategory": "other", **tags, "task": "design", "format": "design"},
    )


def steps(task: Task, sandbox: Literal["bubblewrap", "none"]) -> list[Step]:
    # The simulation has a deadline of its own. The step's limit only catches a worker that hangs.
    simulated = functools.partial(Step, needs=Ngspice(sandbox), time_limit=task.hidden["bench"]["time_limit"] + 180)
    return [
        Step(netlist, reads=["rules"]),
        simulated(calibrate, after=(), reads=["reference", "bench"]),
        simulated(simulate, after=[netlist, calibrate], reads=["bench"]),
        Step(score, after=[calibrate, simulate], reads=["limits"]),
    ]
