"""CircuitSense: perceive, analyse or design a circuit, given its picture or netlist. See docs/guides/circuits.md."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from environments.circuits import design, pictures, prompts, tree, truths
from environments.circuits.exact.netlist import is_deck
from environments.circuits.headline import TABLES, paper_tables
from environments.circuits.readings import read_off
from environments.circuits.tree import Unusable
from environments.circuits.truths import SYMBOLIC_QUESTION, Truth
from environments.graders import choice, quantity, symbolic
from environments.graders.judge import judge
from orchestrator import BadInput, Environment, File, InputPath, Model, Ratio, Skipped, Step, Task

if TYPE_CHECKING:
    import pyarrow as pa

BUNDLED = Path(__file__).parent / "bundled"
_RUBRIC = (
    "The reply is correct if its final answer means the same as the reference. Numbers may be in other units, and may "
    "differ by {:g}%. Formulas may be rearranged. It is incorrect if it contradicts the reference, has the wrong sign, "
    "leaves out something essential, or offers several answers."
)


class Circuits(Environment):
    """The CircuitSense benchmark, whose items are each graded as the form of their truth demands."""

    tables = TABLES

    path: InputPath | None = None
    bundled: Literal["questions", "design"] = "questions"
    input: Literal["image", "netlist", "both"] | None = None
    """What the agent is shown. By default the picture, as in the paper; for the bundled set, the netlist."""
    prompt: prompts.Name = "symbolic-v1"
    choices: bool = True
    accept: list[symbolic.Leniency] = Field(default_factory=list)
    method: symbolic.Method = "auto"
    tolerance: float = Field(0.01, ge=0, lt=1)
    judge: Model | None = None
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    sky130: InputPath | None = None

    @model_validator(mode="after")
    def _one_source_of_items(self) -> Self:
        if self.path and "bundled" in self.model_fields_set:
            raise ValueError("give `path` or `bundled`, not both")
        return self

    def tasks(self) -> Iterator[Task | Skipped]:
        if self.path and not self.path.is_dir():
            raise BadInput(f"path: {self.path} is not a folder")
        for item in tree.items(self.path or BUNDLED / self.bundled):
            try:
                yield item if isinstance(item, Skipped) else self._task(item)
            except Unusable as why:
                yield Skipped(item.id, str(why))

    def _task(self, item: tree.ItemFiles) -> Task:
        question = item.text("question", "question.txt")
        truth, tags = truths.truth_of(item, question), {"task": "analysis", **item.tags()}
        if truth.format == "design":
            return design.task(item, question, truth.answer, tags, self._models)
        if truth.options and not self.choices and tags["task"] != "perception":
            truth = truths.without_options(truth, question)
        if truth.format == "judge" and not self.judge:
            raise Unusable("only a model can grade its answer; set `judge`, as in `judge: {model: openai/gpt-5.5}`")

        shown = self.input or ("image" if self.path else "netlist")
        # A design may start from nothing but its specification.
        worded = tags["task"] == "design" and not item.find("netlist.txt", *pictures.ENDINGS)
        netlist = None if shown == "image" or worded else item.text("netlist", "netlist.txt")
        files = {} if shown == "netlist" or worded else pictures.picture_of(item)
        # A textbook's question has conventions of its own.
        synthetic = tags.get("source") != "curated" and tags["task"] == "analysis"
        if truth.format == "choice":
            asked = f"{question}\n\n{truths.lettered(truth.options)}".strip()
            conventions = synthetic and bool(SYMBOLIC_QUESTION.search(question))
            prompt = prompts.choice(asked, netlist, pictured=bool(files), conventions=conventions)
        elif truth.format == "symbolic" and synthetic:
            prompt = prompts.symbolic(self.prompt, question, netlist, pictured=bool(files))
        else:
            prompt = prompts.open_ended(question, netlist, pictured=bool(files))

        hidden: dict[str, Any] = {"answer": truth.answer}
        if truth.format == "quantity":
            hidden = {"quantity": _quantity(item, truth, question)}
        elif truth.format == "judge":
            hidden["question"] = question
        tags = {"subcategory": _subcategory(question, str(tags["task"])), **tags, "format": truth.format}
        return Task(item.id, prompt, files=files, hidden=hidden, solution=f"<answer>{truth.answer}</answer>", tags=tags)

    @functools.cached_property
    def _models(self) -> dict[str, File]:
        return design.sky130_models(self.sky130)

    @functools.cached_property
    def _graders(self) -> dict[str, Step]:
        limits = {"tolerance": self.tolerance, "accept": sorted({"sign"}.intersection(self.accept))}
        rubric = {"rubric": _RUBRIC.format(100 * self.tolerance)}
        return {
            "symbolic": symbolic.check_step(self.accept, self.method),
            "choice": Step(choice.choose, reads=["answer"]),
            "quantity": Step(read_off, needs=quantity.Units(), reads=["quantity"], settings=limits),
            "judge": Step(judge, model=self.judge, reads=["question", "answer"], settings=rubric, deterministic=False),
        }

    def steps(self, task: Task) -> list[Step]:
        if task.tags["format"] == "design":
            return design.steps(task, self.sandbox)
        return [self._graders[str(task.tags["format"])]]

    def headline(self, trials: "pa.Table") -> dict[str, Ratio]:
        return paper_tables(trials)


def _subcategory(question: str, task: str) -> str:
    """Guesses the subcategory of an item that names none, from its question and its `task` tag, such as `analysis`.

    The paper calls a response in the s-domain transient.
    """
    if task != "analysis":
        return "other"
    if "transfer function" in question.lower():
        return "transfer_function"
    return "transient_response" if SYMBOLIC_QUESTION.search(question) else "other"


def _quantity(item: tree.ItemFiles, truth: Truth, question: str) -> dict[str, Any]:
    """The hidden truth of a numeric item: its `text`, an absolute tolerance `noise`, and `unit_optional` for replies.

    The data set gives a simulated voltage without its unit, and a simulated zero as the simulator's rounding error.
    Both are put right here.
    """
    bare = re.fullmatch(r"[-+\d.eE]+", truth.answer)
    text = f"{truth.answer} V" if bare and re.search(r"\bvalue of U\d*\b", question) else truth.answer
    simulated = re.fullmatch(r"([-+]?[\d.]+(?:[eE][-+]?\d+)?) ([VA])", text)
    if simulated and abs(float(simulated[1])) < truths.NOISE and is_deck(item.optional("netlist", "netlist.txt")):
        return {"text": f"0 {simulated[2]}", "noise": truths.NOISE, "unit_optional": True}
    return {"text": text, "noise": 0, "unit_optional": bool(bare)}
