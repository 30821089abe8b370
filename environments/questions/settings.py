"""The settings of the `questions` environment, and the checks that they agree with each other."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from environments.graders import symbolic, templates
from environments.graders.table import GRADERS
from environments.questions import sources
from environments.questions.choices import TruthForm
from environments.questions.items import Columns
from environments.questions.sources import DataSource
from orchestrator import BadInput, Environment, Model, load_function, suggest

_OWN_SETTINGS = {name: grader.settings for name, grader in GRADERS.items()} | {
    "code": ("program", "time_limit", "memory_mb", "sandbox", "image")
}


def _template(text: str) -> str:
    templates.variables_of(text)
    return text


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _grader(given: Any) -> Any:
    if callable(given) or (isinstance(given, str) and (given in _OWN_SETTINGS or ":" in given)):
        return given
    raise ValueError(f'unknown grader "{given}". {suggest(str(given), _OWN_SETTINGS)} Your own is ./file.py:function.')


_Template = Annotated[str, AfterValidator(_template)]
_Rows = Annotated[list[Any], PlainValidator(sources.as_list), PlainSerializer(lambda rows: f"{len(rows)} rows")]


class FewShot(BaseModel):
    """The worked examples that go before each question: the first `count` of a file with the data's columns."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    path: DataSource
    count: int = Field(ge=0, le=1000)
    same: str | None = None
    """A column in which an example has to agree with the question, such as the subject."""


class QuestionSettings(Environment):
    """See docs/reference/environments.md."""

    path: DataSource | None = None
    rows: _Rows | None = None
    header: list[str] | None = Field(None, min_length=1)
    columns: Columns = Columns()
    tags: list[str] | None = None
    answer_pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    answer_is: TruthForm | None = None
    shuffle_choices: bool | None = None
    template: _Template | None = None
    fewshot: FewShot | None = None
    instructions: str | None = None
    answer_file: str | None = Field(None, pattern=r"^[\w][\w./-]*$")

    grader: Annotated[Any, AfterValidator(_grader)] = "exact"
    accept: list[symbolic.Leniency] = Field(default_factory=list)
    method: symbolic.Method = "auto"
    tolerance: float = Field(0.01, ge=0, lt=1)
    absolute_tolerance: float = Field(0, ge=0)
    judge: Model | None = None
    rubric: str | None = None
    program: _Template | None = None
    time_limit: float = Field(30, gt=0, le=3600)
    memory_mb: int = Field(4096, ge=64)
    sandbox: Literal["bubblewrap", "docker", "apptainer", "none"] | None = None
    image: str | None = None

    _function: Callable[..., Any] | None = PrivateAttr(None)
    """The user's own grader, if they gave one."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.path is None) == (self.rows is None):
            raise ValueError("give the questions as either `path` or `rows`")
        return self

    @model_validator(mode="after")
    def _settings_suit_the_grader(self) -> Self:
        for grader, names in _OWN_SETTINGS.items():
            if grader != self.grader and (unused := [name for name in names if name in self.model_fields_set]):
                raise ValueError(f"`{unused[0]}` needs `grader: {grader}`")
        if self.grader != "choice" and self.answer_is not in (None, "text"):
            raise ValueError(f"`answer_is: {self.answer_is}` needs `grader: choice`")
        if self.grader == "judge" and not self.judge:
            raise ValueError("`grader: judge` needs a model, as in `judge: {model: openai/gpt-5.5}`")
        if self.grader == "code" and "code" not in templates.variables_of(self.program or ""):
            raise ValueError('`grader: code` needs a `program` that holds the reply\'s code: "{{ code }}\\n{{ test }}"')
        return self

    @model_validator(mode="after")
    def _load_the_users_grader(self, info: ValidationInfo) -> Self:
        if isinstance(self.grader, str) and self.grader in _OWN_SETTINGS:
            return self
        folder = Path((info.context or {}).get("folder", "."))
        try:
            function = self.grader if callable(self.grader) else load_function(self.grader, folder)
        except BadInput as problem:
            raise ValueError(f"grader: {problem}") from None
        try:
            inspect.signature(function() if isinstance(function, type) else function).bind("reply", "truth", "row")
        except TypeError:
            raise ValueError("grader: it must take three arguments, as in `def grade(reply, truth, row)`") from None
        self._function = function
        return self
