"""CircuitSense: derive a circuit's equation from its picture or netlist."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from actors.symbolic import reference_problem
from environments.circuits import prompts, tree
from environments.circuits.tree import Unusable
from environments.graders import symbolic
from orchestrator import BadInput, Environment, File, InputPath, Skipped, Step, Task

if TYPE_CHECKING:
    import pyarrow as pa

_BUNDLED = Path(__file__).parent / "bundled"
_PICTURES = ("image.png", "image.jpg", "image.jpeg", "image.webp", "image.gif")
_QUANTITY = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?(\s+[a-zµΩ]+)?", re.IGNORECASE)
_SYMBOLIC = re.compile(r"transfer function|s-domain|\(s\)", re.IGNORECASE)


class Circuits(Environment):
    """The symbolic questions of a CircuitSense tree, each checked for equivalence with its truth."""

    path: InputPath | None = None
    input: Literal["image", "netlist", "both"] | None = None
    """By default the picture, as in the paper; for the bundled set, which has none, the netlist."""
    prompt: prompts.Name = "symbolic-v1"
    accept: list[symbolic.Leniency] = Field(default_factory=list)
    method: symbolic.Method = "auto"

    def tasks(self) -> Iterator[Task | Skipped]:
        if self.path and not self.path.is_dir():
            raise BadInput(f"path: {self.path} is not a folder")
        for item in tree.items(self.path or _BUNDLED):
            try:
                yield self._task(item)
            except Unusable as why:
                yield Skipped(item.id, str(why))

    def _task(self, item: tree.Item) -> Task:
        if item.find("mc.txt"):
            raise Unusable("it is multiple choice, and only symbolic questions are graded")
        question = item.text("question", "question.txt")
        truth = item.text("symbolic truth", "ta_exact.txt", "ta_high.txt", "ta.txt")
        if _QUANTITY.fullmatch(truth) and not _SYMBOLIC.search(question):
            raise Unusable("its answer is a rounded number, and only symbolic questions are graded")
        if problem := reference_problem(truth):
            raise Unusable(f"its truth is not a formula: {problem}")

        shown = self.input or ("image" if self.path else "netlist")
        netlist = None if shown == "image" else item.text("netlist", "netlist.txt")
        files = {}
        if shown != "netlist":
            if not (picture := item.find(*_PICTURES)) or not picture.stat().st_size:
                raise Unusable("it has no PNG, JPEG, WebP or GIF picture; `input: netlist` needs none")
            files[f"circuit{picture.suffix.lower()}"] = File.at(picture)
        kind = "transfer_function" if "transfer function" in question.lower() else "response"
        return Task(
            item.id,
            prompts.render(self.prompt, question, netlist, pictured=bool(files)),
            files=files,
            hidden={"answer": truth},
            solution=f"<answer>{truth}</answer>",
            tags={**item.tags(), "question": kind},
        )

    @functools.cached_property
    def _check(self) -> Step:
        return symbolic.check_step(self.accept, self.method)

    def steps(self, task: Task) -> list[Step]:
        return [self._check]

    def headline(self, trials: "pa.Table") -> dict[str, float]:
        """Accuracy as is and as the authors count it, without regard to sign; and the score at each level."""
        by_task: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for trial in trials.select(["task", "score", "metrics", "tags"]).to_pylist(maps_as_pydicts="strict"):
            for name in ("strict", "sign_tolerant"):
                by_task[name][trial["task"]].append(trial["metrics"].get(name, 0))
            if "level" in trial["tags"]:
                by_task[f"level_{trial['tags']['level']}"][trial["task"]].append(trial["score"])
        return {name: fmean(map(fmean, tasks.values())) for name, tasks in by_task.items()}
