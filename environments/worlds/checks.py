"""The hidden checks of a task, as its author writes them. docs/guides/worlds.md describes them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, StringConstraints, model_validator

from environments.taskfiles import Strict
from environments.worlds.draws import draws_for
from orchestrator import suggest

Name = Annotated[str, StringConstraints(min_length=1, max_length=100)]
_MOST_TRIALS = 100_000


class Rule(Strict):
    """What a measured value must satisfy. Every part that is given must hold."""

    equals: JsonValue = None
    min: float | None = None
    max: float | None = None
    near: float | None = None
    within: float = Field(1e-6, ge=0)
    contains: JsonValue = None
    probability: float | None = Field(None, ge=0, le=1)
    outcomes: list[JsonValue] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if empty := [name for name in self.model_fields_set - {"equals"} if getattr(self, name) is None]:
            raise ValueError(f"`{empty[0]}` has no value")
        if not self.model_fields_set - {"within"}:
            raise ValueError("give `equals`, `min`, `max`, `near`, `contains`, `probability` or `outcomes`")
        if "within" in self.model_fields_set and self.near is None:
            raise ValueError("`within` goes with `near`")
        return self


class Random(Strict):
    """How to test a mechanic that depends on chance."""

    test: Literal["sample", "parameter", "boundary", "enumeration"]
    trials: int = Field(1000, ge=2, le=_MOST_TRIALS)
    threshold: float | None = Field(None, gt=0, lt=1)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.test == "boundary") != (self.threshold is not None):
            raise ValueError("`test: boundary` needs a `threshold`, and no other test takes one")
        return self

    def draws(self) -> list[float | None] | None:
        return draws_for(self.test, self.trials, self.threshold)


class Probe(Strict):
    """What to do in the world, and what to read."""

    fixture: str = ""
    trigger: str = ""
    wait: float = Field(0, ge=0, le=600)
    measure: str = Field(min_length=1)
    extract: str | None = None

    @model_validator(mode="after")
    def _extracts_one_group(self) -> Self:
        try:
            if self.extract is not None and re.compile(self.extract).groups != 1:
                raise ValueError("`extract` needs exactly one group in parentheses")
        except re.error as error:
            raise ValueError(f"`extract` is not a regular expression: {error}") from None
        return self


class Criterion(Probe):
    """A probe with the rule that accepts its value. It passes only if the criteria in `after` pass too."""

    after: list[Name] = Field(default_factory=list)
    random: Random | None = None
    accept: Rule | None = None

    @model_validator(mode="after")
    def _rule_suits_the_test(self) -> Self:
        test, given = self.random.test if self.random else "", self.accept.model_fields_set if self.accept else set()
        if (test == "boundary") == bool(given):
            raise ValueError("a boundary test takes no `accept`" if given else "it needs `accept`")
        if test in ("sample", "enumeration") and given - {"probability", "outcomes"}:
            raise ValueError(f"a {test} is accepted by `probability` or `outcomes`")
        if ("outcomes" in given and test not in ("sample", "enumeration")) or ("probability" in given and not test):
            raise ValueError("`probability` and `outcomes` need `random`, with `test: sample` or `test: enumeration`")
        if self.wait and test not in ("", "parameter"):
            raise ValueError("a repeated trigger cannot `wait`")
        return self


class Visual(Strict):
    """A picture that the mod must deliver."""

    file: str
    category: list[str] = Field(min_length=1)
    """Patterns for the names of the native assets to compare it with."""


class Checks(Strict):
    """The content of hidden/checks.yaml."""

    fixture: str = ""
    criteria: dict[Name, Criterion] = Field(min_length=1)
    regression: dict[Name, Probe] = Field(default_factory=dict)
    may_change: list[str] = Field(default_factory=list)
    visuals: list[Visual] = Field(default_factory=list)

    @model_validator(mode="after")
    def _prerequisites_come_first(self) -> Self:
        names = list(self.criteria)
        for index, (name, criterion) in enumerate(self.criteria.items()):
            for wanted in criterion.after:
                if wanted not in names[:index]:
                    hint = "" if wanted in names else f" {suggest(wanted, names)}"
                    raise ValueError(f'criteria.{name}.after: no earlier criterion is named "{wanted}".{hint}')
        return self

    def _probe(self, name: str, probe: Probe) -> dict[str, Any]:
        random = probe.random.model_dump() if isinstance(probe, Criterion) and probe.random else None
        fixture = "\n".join(filter(None, [self.fixture, probe.fixture]))
        return {"name": name, "fixture": fixture, "random": random} | probe.model_dump(
            include={"trigger", "wait", "measure"}
        )

    def probes(self, part: Literal["criteria", "regression"]) -> list[dict[str, Any]]:
        """What to run in the game for each check of one part: its name, fixture, trigger, wait, measure and `random`.

        Nothing here says what is accepted, so a changed rule is judged again without a server.
        """
        return [self._probe(name, probe) for name, probe in getattr(self, part).items()]

    def rules(self) -> dict[str, Any]:
        """All that the scoring step needs to judge the observations."""
        judged = {"after", "random", "accept", "extract"}
        return {
            "criteria": [
                {"name": name, **criterion.model_dump(include=judged, exclude_unset=True)}
                for name, criterion in self.criteria.items()
            ],
            "regression": [{"name": name, "extract": probe.extract} for name, probe in self.regression.items()],
            "may_change": self.may_change,
        }
