"""A table of questions with known answers."""

import functools
from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from actors.symbolic import reference_problem
from environments.graders import exact, symbolic
from orchestrator import BadInput, Environment, InputPath, Step, Task, read_rows

_COLUMNS = ("id", "question", "answer")


class Questions(Environment):
    """JSONL, CSV or Parquet with `id`, `question` and `answer`. Other columns become tags."""

    path: InputPath
    grader: Literal["exact", "symbolic"] = "exact"
    instructions: str | None = None
    accept: list[symbolic.Leniency] = Field(default_factory=list)
    method: symbolic.Method = "auto"

    @model_validator(mode="after")
    def _settings_suit_the_grader(self) -> Self:
        if self.grader != "symbolic" and (self.accept or self.method != "auto"):
            raise ValueError("`accept` and `method` need `grader: symbolic`")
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
            if self.grader == "symbolic" and (problem := reference_problem(answer)):
                raise BadInput(f"{place}: the answer cannot be read as a formula: {problem}")
            prompt = f"{question}\n\n{self.instructions}" if self.instructions else question
            tags = {column: value.strip() for column, value in cells.items() if value.strip()}
            yield Task(name, prompt, hidden={"answer": answer}, solution=answer, tags=tags)

    @functools.cached_property
    def _grading(self) -> Step:
        if self.grader == "symbolic":
            return symbolic.check_step(self.accept, self.method)
        return Step(exact.match, reads=["answer"])

    def steps(self, task: Task) -> list[Step]:
        return [self._grading]
