"""A design task's hidden file: what may be used, the test bench, and the limits to meet."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from environments.circuits.tree import Unusable
from orchestrator import BadInput, parse_yaml

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", to_lower=True)]


class _SpecModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Range(_SpecModel):
    """The allowed values of a measurement or a parameter, with both ends included."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _can_be_met_and_missed(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self

    def __contains__(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        bounds = (("at least", self.min), ("at most", self.max))
        return " and ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)


class Device(_SpecModel):
    """A subcircuit that the bench or the Sky130 models define."""

    pins: list[Name] = Field(min_length=1)
    parameters: dict[Name, Range] = Field(default_factory=dict)


class Rules(_SpecModel):
    """What an answer may hold. The prompt states all of it."""

    ports: list[Name] = Field(min_length=1)
    parts: list[Literal["R", "L", "C"]] = Field(default_factory=list)
    devices: dict[Name, Device] = Field(default_factory=dict)
    most_parts: int = Field(20, ge=1, le=500)

    def forms(self) -> list[str]:
        """The allowed forms of a netlist's line, as the prompt shows them."""
        forms = [f"{kind}<name> <node> <node> <value>" for kind in self.parts]
        for name, device in self.devices.items():
            values = [f"{parameter}=<{allowed}>" for parameter, allowed in device.parameters.items()]
            forms.append(" ".join(["X<name>", *(f"<{pin}>" for pin in device.pins), name, *values]))
        return forms


class Spec(Rules):
    """The whole specification: the rules, the bench with its ngspice commands, and the limits to meet."""

    bench: str
    control: str
    limits: dict[Name, Range] = Field(min_length=1)
    sky130: bool = False
    time_limit: float = Field(60, gt=0, le=3600)


def read_spec(text: str) -> Spec:
    try:
        return parse_yaml(text, Spec, "its specification")
    except BadInput as error:
        if isinstance(error.__cause__, ValidationError):
            raise Unusable(str(error)) from None
        problem = " ".join(str(error.__cause__).split())
        raise Unusable(f"its specification is not YAML: {problem[:200]}") from None
