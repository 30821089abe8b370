"""Reads and checks the folder of a Simulink task. docs/guides/simulink.md describes it."""

import itertools
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from environments.simulink import formulas, signals
from environments.taskfiles import Strict
from orchestrator import BadInput, read_text, read_yaml, suggest

Dimension = Literal["A", "Q", "M", "C", "R", "D"]
Family = Literal["envelope", "fault", "temporal", "mechanism"]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,50}$")]
NOMINAL = "nominal"
MOST_SAMPLES = 1_000_000


def _in_order(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if not points or any(earlier[0] > later[0] for earlier, later in itertools.pairwise(points)):
        raise ValueError("expected [time, value] points, in order of time")
    return points


Points = Annotated[list[tuple[float, float]], AfterValidator(_in_order)]


class Waves(Strict):
    """An input signal that is an offset plus a sum of sines."""

    offset: float | Points = 0
    sines: list[tuple[float, float, float]]
    """Each sine's amplitude, frequency in hertz, and phase."""


def _with_one_message(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Validates an input signal. Pydantic would give one error for each of the three forms that it does not fit."""
    try:
        return validate(value)
    except ValidationError as failure:
        if any(error["type"] == "extra_forbidden" for error in failure.errors()):
            raise
        raise ValueError("an input is a number, [time, value] points in order of time, or {offset, sines}") from None


InputSignal = Annotated[float | Points | Waves, WrapValidator(_with_one_message)]


class Changes(Strict):
    """The settings of one simulation. A scenario gives only those that differ from the nominal case."""

    stop: float | None = Field(None, gt=0)
    step: float | None = Field(None, gt=0)
    parameters: dict[Name, float] = Field(default_factory=dict)
    inputs: dict[Name, InputSignal] = Field(default_factory=dict)


class Nominal(Changes):
    stop: float = Field(gt=0)
    step: float = Field(gt=0)


class Scenario(Changes):
    family: Family


class SimulinkTaskFile(Strict):
    """The content of task.yaml, which is not secret from the agent."""

    domain: str
    model: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,50}\.(m|slx)$")
    toolboxes: list[Name] = Field(default_factory=list)
    outputs: list[Name] = Field(min_length=1)
    nominal: Nominal
    time_limit: float | None = Field(None, gt=0)


class Scenarios(Strict):
    """The content of hidden/scenarios.yaml."""

    simulation_limit: float | None = Field(None, gt=0)
    scenarios: dict[Name, Scenario] = Field(min_length=1)


class Measure(Strict):
    """A statistic of a formula over signals, taken in each of some scenarios."""

    of: str
    statistic: Literal["mean", "rms", "min", "max", "max_abs", "range", "final", "settling"]
    band: float | None = Field(None, gt=0)
    window: tuple[float, float] | None = None
    scenarios: list[str] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        formulas.names(self.of)
        if (self.statistic == "settling") != (self.band is not None):
            raise ValueError("`statistic: settling` needs a `band`, and no other statistic takes one")
        return self


class Check(Measure):
    """A measure that must lie within bounds for the model to pass the gate G."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        return self


class Metric(Measure):
    """A measure that counts towards a dimension: 1 at the value `good`, 0 at `bad`, and linear between."""

    dimension: Dimension
    good: float
    bad: float
    weight: float = Field(1, gt=0)

    @model_validator(mode="after")
    def _has_a_slope(self) -> Self:
        if self.good == self.bad:
            raise ValueError("`good` and `bad` must differ")
        return self


class Scoring(Strict):
    """The content of hidden/scoring.yaml."""

    weights: dict[Dimension, Annotated[float, Field(gt=0)]] = Field(min_length=1)
    worst: list[Dimension] = Field(default=["R", "D"])
    """The dimensions that take their worst scenario, and not the mean."""
    gate: dict[str, Check] = Field(default_factory=dict)
    metrics: dict[str, Metric] = Field(min_length=1)


@dataclass(frozen=True)
class SimulinkFolder:
    """One task's files, checked against each other."""

    path: Path
    spec: str
    public: SimulinkTaskFile
    hidden: Scenarios
    scoring: Scoring

    @classmethod
    def read(cls, path: Path) -> Self:
        public = read_yaml(path / "task.yaml", SimulinkTaskFile)
        hidden, scoring = (
            read_yaml(path / "hidden/scenarios.yaml", Scenarios),
            read_yaml(path / "hidden/scoring.yaml", Scoring),
        )
        folder = cls(path, read_text(path / "spec.md").strip(), public, hidden, scoring)
        for name, problems in (("scenarios", folder._scenario_problems), ("scoring", folder._scoring_problems)):
            if problem := next(problems(), None):
                raise BadInput(f"{path}/hidden/{name}.yaml: {problem}")
        return folder

    def runs(self) -> dict[str, dict[str, Any]]:
        """The full settings of the nominal case and then of each scenario, by name."""
        nominal = self.public.nominal.model_dump(mode="json")
        runs = {NOMINAL: nominal}
        for name, scenario in self.hidden.scenarios.items():
            changes = scenario.model_dump(mode="json", exclude={"family"}, exclude_none=True)
            runs[name] = nominal | changes | {part: nominal[part] | changes[part] for part in ("parameters", "inputs")}
        return runs

    def _chosen(self, measure: Measure) -> list[str]:
        """The names of a measure's scenarios: those that it lists by name or by family, or else all but `nominal`."""
        families = {NOMINAL: ""} | {name: each.family for name, each in self.hidden.scenarios.items()}
        wanted = set(measure.scenarios or typing.get_args(Family))
        return [name for name, family in families.items() if wanted & {name, family}]

    def rules(self) -> dict[str, Any]:
        """The content of scoring.yaml as JSON values, with each measure's `scenarios` expanded to a list of names."""
        rules = self.scoring.model_dump(mode="json")
        for part in ("gate", "metrics"):
            for name, measure in getattr(self.scoring, part).items():
                rules[part][name]["scenarios"] = self._chosen(measure)
        return rules

    def _names(self) -> list[str]:
        """The names that a formula may use."""
        return ["t", "pi", *self.public.outputs, *self.public.nominal.inputs, *self.public.nominal.parameters]

    def _scenario_problems(self) -> Iterator[str]:
        if twice := [name for name in self._names() if self._names().count(name) > 1]:
            yield f'task.yaml gives "{twice[0]}" two meanings; `t` and `pi` are taken too'
        for name, scenario in self.hidden.scenarios.items():
            if name == NOMINAL or name in typing.get_args(Family):
                yield f"scenarios.{name}: that name is taken; choose another"
            for part in ("parameters", "inputs"):
                known = getattr(self.public.nominal, part)
                for unknown in sorted(getattr(scenario, part).keys() - known.keys()):
                    yield f"scenarios.{name}.{part}.{unknown}: task.yaml has no such one. {suggest(unknown, known)}"
        for name, run in self.runs().items():
            if not 2 <= run["stop"] / run["step"] <= MOST_SAMPLES:
                yield f"{name}: stop / step must lie between 2 and {MOST_SAMPLES:,}"

    def _scoring_problems(self) -> Iterator[str]:
        runs, names = self.runs(), self._names()
        measured = {metric.dimension for metric in self.scoring.metrics.values()}
        for dimension in sorted(measured ^ self.scoring.weights.keys()):
            yield f"the dimension {dimension} needs both a weight and a metric"
        for part in ("gate", "metrics"):
            for name, measure in getattr(self.scoring, part).items():
                place, used = f"{part}.{name}", formulas.names(measure.of)
                for scenario in {*(measure.scenarios or ())} - {*runs, *typing.get_args(Family)}:
                    yield f'{place}.scenarios: there is no "{scenario}". {suggest(scenario, runs)}'
                for scenario, signal in used:
                    if scenario and scenario not in runs:
                        yield f'{place}.of: there is no scenario "{scenario}". {suggest(scenario, runs)}'
                    if signal not in names:
                        yield f'{place}.of: there is no "{signal}". {suggest(signal, names)}'
                if not self._chosen(measure):
                    yield f"{place}.scenarios: no scenario is of that family"
                for scenario in self._chosen(measure) if measure.window else ():
                    if not signals.within(measure.window, signals.times(runs[scenario])).any():
                        yield f'{place}.window: it holds no sample of "{scenario}"'
