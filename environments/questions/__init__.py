"""The `questions` environment: a table of questions with known answers."""

import functools
from collections.abc import Iterator
from typing import Self

from pydantic import Field, field_validator, model_validator

from environments.graders import symbolic
from environments.graders.table import GRADERS
from orchestrator import BadInput, Environment, File, InputPath, Model, Output, Step, Task, read_rows, suggest

_COLUMNS = ("id", "question", "answer")


class Questions(Environment):
    """Questions from JSONL, CSV or Parquet with `id`, `question` and `answer`. Other columns become tags."""

    path: InputPath
    grader: str = "exact"
    instructions: str | None = None
    accept: list[symbolic.Leniency] = Field(default_factory=list)
    method: symbolic.Method = "auto"
    tolerance: float = Field(0.01, ge=0, lt=1)
    absolute_tolerance: float = Field(0, ge=0)
    judge: Model | None = None
    rubric: str | None = None
    answer_file: str | None = Field(None, pattern=r"^[\w][\w./-]*$")

    @field_validator("grader")
    @classmethod
    def _grader_is_known(cls, name: str) -> str:
        if name not in GRADERS:
            raise ValueError(f'unknown grader "{name}". {suggest(name, GRADERS)}')
        return name

    @model_validator(mode="after")
    def _settings_suit_the_grader(self) -> Self:
        for name, grader in GRADERS.items():
            if name != self.grader and self.model_fields_set.intersection(grader.settings):
                raise ValueError(f"`{'` and `'.join(grader.settings)}` need `grader: {name}`")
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
            if problem := GRADERS[self.grader].problem_with(answer):
                raise BadInput(f"{place}: {problem}")
            prompt = f"{question}\n\n{self.instructions}" if self.instructions else question
            solution: Output | str = answer
            if self.answer_file:
                prompt += f"\n\nWrite the answer to the file {self.answer_file} in the working directory."
                solution = Output(files={self.answer_file: File.of(answer.encode(errors="replace"))})
            tags = {column: value.strip() for column, value in cells.items() if value.strip()}
            hidden, in_file = {"question": question, "answer": answer, "choices": []}, bool(self.answer_file)
            yield Task(name, prompt, hidden=hidden, solution=solution, tags=tags, needs_workspace=in_file)

    @functools.cached_property
    def _grading(self) -> Step:
        return GRADERS[self.grader].step(self)

    def steps(self, task: Task) -> list[Step]:
        return [self._grading]
