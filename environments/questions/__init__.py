"""The `questions` environment: a table of questions with known answers."""

import functools
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from actors.symbolic import reference_problem
from environments.graders import choice, exact, quantity, symbolic
from environments.graders.judge import judge
from orchestrator import BadInput, Environment, File, InputPath, Model, Output, Step, Task, read_rows

_COLUMNS = ("id", "question", "answer")
_OWN_SETTINGS = {
    "symbolic": ("accept", "method"),
    "quantity": ("tolerance", "absolute_tolerance"),
    "judge": ("judge", "rubric"),
}


class Questions(Environment):
    """Questions from JSONL, CSV or Parquet with `id`, `question` and `answer`. Other columns become tags."""

    path: InputPath
    grader: Literal["exact", "symbolic", "choice", "quantity", "judge"] = "exact"
    instructions: str | None = None
    accept: list[symbolic.Leniency] = Field(default_factory=list)
    method: symbolic.Method = "auto"
    tolerance: float = Field(0.01, ge=0, lt=1)
    absolute_tolerance: float = Field(0, ge=0)
    judge: Model | None = None
    rubric: str | None = None
    answer_file: str | None = Field(None, pattern=r"^[\w][\w./-]*$")

    @model_validator(mode="after")
    def _settings_suit_the_grader(self) -> Self:
        for grader, names in _OWN_SETTINGS.items():
            if grader != self.grader and self.model_fields_set.intersection(names):
                raise ValueError(f"`{names[0]}` and `{names[1]}` need `grader: {grader}`")
        if self.grader == "judge" and not self.judge:
            raise ValueError("`grader: judge` needs a model, as in `judge: {model: openai/gpt-5.5}`")
        return self

    def tasks(self) -> Iterator[Task]:
        places: dict[str, str] = {}
        for place, cells in read_rows(self.path, _COLUMNS):
            values = [cells.pop(name).strip() for name in _COLUMNS]
            if "" in values:
                raise BadInput(f'{place}: "{_COLUMNS[values.index("")]}" is empty')
            name, question, answer = values
            if name in places:
                raise BadInput(f'{place}: duplicate id "{name}"; it is also at {places[name].rpartition(", ")[2]}')
            places[name] = place
            if problem := self._problem_with(answer):
                raise BadInput(f"{place}: {problem}")
            prompt = f"{question}\n\n{self.instructions}" if self.instructions else question
            solution: Output | str = answer
            if self.answer_file:
                prompt += f"\n\nWrite the answer to the file {self.answer_file} in the working directory."
                solution = Output(files={self.answer_file: File.of(answer.encode(errors="replace"))})
            tags = {column: value.strip() for column, value in cells.items() if value.strip()}
            hidden, in_file = {"question": question, "answer": answer}, bool(self.answer_file)
            yield Task(name, prompt, hidden=hidden, solution=solution, tags=tags, needs_workspace=in_file)

    def _problem_with(self, answer: str) -> str | None:
        """Why the chosen grader cannot use a true answer, or None if it can."""
        if self.grader == "symbolic":
            problem = reference_problem(answer)
            return problem and f"the answer cannot be read as a formula: {problem}"
        examine = {"choice": choice.truth_problem, "quantity": quantity.truth_problem}.get(self.grader)
        problem = examine(answer) if examine else None
        return f"the answer {answer[:50]!r} cannot be read: {problem}" if problem else None

    @functools.cached_property
    def _grading(self) -> Step:
        settings: dict[str, Any] = {"file": self.answer_file}
        match self.grader:
            case "symbolic":
                return symbolic.check_step(self.accept, self.method, self.answer_file)
            case "quantity":
                settings |= {"tolerance": self.tolerance, "absolute_tolerance": self.absolute_tolerance}
                return Step(quantity.measure, needs=quantity.Units(), reads=["answer"], settings=settings)
            case "judge":
                reads, settings = ["question", "answer"], settings | {"rubric": self.rubric}
                return Step(judge, model=self.judge, reads=reads, settings=settings, deterministic=False)
        return Step(choice.choose if self.grader == "choice" else exact.match, reads=["answer"], settings=settings)

    def steps(self, task: Task) -> list[Step]:
        return [self._grading]
