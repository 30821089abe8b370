"""The table of graders: for each name that an experiment file may give, how to check a truth and build the step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from actors.symbolic import Checker, math_problem, reference_problem
from environments.graders import choice, contains, exact, math, quantity, regex, symbolic
from environments.graders.judge import judge
from orchestrator import Inputs, Model, Outcome, Step


class GraderSettings(Protocol):
    """The settings of an environment from which a grader's step is built."""

    @property
    def answer_file(self) -> str | None: ...
    @property
    def accept(self) -> Sequence[symbolic.Leniency]: ...
    @property
    def method(self) -> symbolic.Method: ...
    @property
    def tolerance(self) -> float: ...
    @property
    def absolute_tolerance(self) -> float: ...
    @property
    def judge(self) -> Model | None: ...
    @property
    def rubric(self) -> str | None: ...


@dataclass(frozen=True)
class Grader:
    """A ready-made verifier, which compares a reply with a task's hidden entries.

    `answer` is the truth, or a list of acceptable truths. `choices` lists the texts of the options in the order of
    their letters, and is empty for an open question. `question` is the question's text.
    """

    step: Callable[[GraderSettings], Step]
    truth_problem: Callable[[str], str | None]
    """Says why one truth cannot be used, or gives None if it can."""
    settings: tuple[str, ...] = ()
    """The names of the settings that only this grader takes."""
    read_as: str = ""
    """What a truth must be, for messages: "a formula"."""
    choices_problem: Callable[[str, Sequence[str]], str | None] = lambda truth, choices: None
    """Says why a usable truth does not suit the task's options, or gives None if it does."""

    def problem_with(self, answer: str | Sequence[str], choices: Sequence[str] = ()) -> str | None:
        """Why a task's `answer` cannot be used with its `choices`, or None if it can."""
        truths = [answer] if isinstance(answer, str) else answer
        if not truths or not all(truth.strip() for truth in truths):
            return "the answer is empty"
        for truth in truths:
            if problem := self.truth_problem(truth) or self.choices_problem(truth, choices):
                return f"the answer cannot be read as {self.read_as}: {truth[:50]!r}: {problem}"
        return None


def _plain_step(function: Callable[[Inputs], Outcome]) -> Callable[[GraderSettings], Step]:
    """Builds the step of a grader that has no settings of its own, and needs no resource."""
    return lambda given: Step(function, reads=["answer"], settings={"file": given.answer_file})


def _choice_step(given: GraderSettings) -> Step:
    return Step(choice.choose, reads=["answer", "choices"], settings={"file": given.answer_file})


def _symbolic_step(given: GraderSettings) -> Step:
    return symbolic.check_step(given.accept, given.method, given.answer_file)


def _math_step(given: GraderSettings) -> Step:
    return Step(
        math.check_math, needs=Checker(), reads=["answer"], settings={"file": given.answer_file}, time_limit=120
    )


def _quantity_step(given: GraderSettings) -> Step:
    settings = {"file": given.answer_file, "tolerance": given.tolerance, "absolute_tolerance": given.absolute_tolerance}
    return Step(quantity.measure, needs=quantity.Units(), reads=["answer"], settings=settings)


def _judge_step(given: GraderSettings) -> Step:
    settings = {"file": given.answer_file, "rubric": given.rubric}
    return Step(judge, model=given.judge, reads=["question", "answer"], settings=settings, deterministic=False)


def _any_text(truth: str) -> None:
    """Finds no problem with a truth, for a grader that can use any text."""


GRADERS: Mapping[str, Grader] = {
    "exact": Grader(_plain_step(exact.match), _any_text),
    "contains": Grader(_plain_step(contains.contain), _any_text),
    "regex": Grader(_plain_step(regex.search), regex.truth_problem, read_as="a pattern"),
    "choice": Grader(_choice_step, choice.truth_problem, read_as="a choice", choices_problem=choice.choices_problem),
    "math": Grader(_math_step, math_problem, read_as="mathematics"),
    "symbolic": Grader(_symbolic_step, reference_problem, ("accept", "method"), "a formula"),
    "quantity": Grader(_quantity_step, quantity.truth_problem, ("tolerance", "absolute_tolerance"), "a quantity"),
    "judge": Grader(_judge_step, _any_text, ("judge", "rubric")),
}
