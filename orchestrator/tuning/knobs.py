"""The settings that decide how fast a sweep goes, and the experiment with other values for them."""

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.api import BadInput
from orchestrator.forecast.demand import Demand, Limit
from orchestrator.forecast.simulator import Capacity
from orchestrator.grid.trials import Grid
from orchestrator.placement.lanes import agent_slots
from orchestrator.text.suggest import suggest

MOST_AT_ONCE = 10_000
_RATES = {
    "requests_per_minute": ("requests a minute to", 10**6),
    "tokens_per_minute": ("tokens a minute to", 10**10),
    "concurrency": ("calls at once to", MOST_AT_ONCE),
}


@dataclass(frozen=True)
class Knob:
    """A setting of the experiment that `tune` may vary."""

    path: tuple[str, ...]
    what: str
    """What it counts, such as "MATLAB seats"."""
    value: float
    least: float
    most: float
    limits: tuple[Limit, ...]
    """The limits that a higher value raises."""
    bought: bool = True
    """Whether a lower value saves money."""

    @property
    def setting(self) -> str:
        return ".".join(self.path)


def knobs_of(grid: Grid, capacity: Capacity, demand: Demand) -> list[Knob]:
    """The settings that limit some of this work, with those that usually cost most first."""
    limits, loads = grid.experiment.limits, demand.loads(capacity)
    knobs = []
    for name, cap in limits.licences.items():
        least, seats = max(demand.seats_at_once.get(name.lower(), [1])), (Limit("seats", name.lower()),)
        knobs.append(Knob(("limits", "licences", name), f"{name} seats", cap, least, MOST_AT_ONCE, seats))
    for name, rates in limits.endpoints.items():
        for kind, (what, most) in _RATES.items():
            if value := getattr(rates, kind):
                path, rate = ("limits", "endpoints", name, kind), (Limit(kind, name.rstrip("/")),)
                knobs.append(Knob(path, f"{what} {name}", value, min(value, 1), max(value, most), rate))

    verifiers = {step.lane for environment in grid.environments for step in environment.steps if not step.model}
    unsized = {each.lane for each in grid.agents if not each.definition.concurrency}
    pools = {pool for lane in verifiers | unsized if not capacity.pools[pool := capacity.lanes[lane].pool].shared}
    sized = (*(Limit("pool", pool) for pool in sorted(pools)), *(Limit("lane", lane) for lane in sorted(verifiers)))
    workers = limits.workers or max((capacity.pools[pool].size for pool in pools), default=1)
    most = max(workers, MOST_AT_ONCE)
    knobs.append(Knob(("limits", "workers"), "workers in each pool", workers, 1, most, sized, bool(limits.workers)))

    # A judge keeps pace with the agents, even with those that take no time.
    judges = [Limit("lane", step.lane) for environment in grid.environments for step in environment.steps if step.model]
    for name in dict.fromkeys(each.variant.written_as for each in grid.agents):
        variants = [each for each in grid.agents if each.variant.written_as == name]
        if judges or not variants[0].is_canned:
            value = max(agent_slots(each, limits) for each in variants)
            lanes = (*(Limit("lane", each.lane) for each in variants), *judges)
            own = "agents", name, "concurrency"
            knobs.append(Knob(own, f"trials at once by {name}", value, 1, max(value, MOST_AT_ONCE), lanes, False))
    return [knob for knob in knobs if not loads.keys().isdisjoint(knob.limits)]


def priced(knobs: Sequence[Knob], prices: Mapping[str, float]) -> dict[Knob, float]:
    """By knob, the user's hourly price, which `prices` gives by the name of a licence or as `workers`.

    Raises `BadInput` for a name that the sweep does not use, or a price that is negative or not finite.
    """
    rented = {knob.path[-1].lower(): knob for knob in knobs if knob.path[1] in ("licences", "workers")}
    for name, price in prices.items():
        if name.lower() not in rented:
            raise BadInput(
                f'price: this sweep uses no "{name}". {suggest(name, (k.path[-1] for k in rented.values()))}'
            )
        if not 0 <= price < math.inf:
            raise BadInput(f"price: {name} needs USD an hour, not {price}")
    return {rented[name.lower()]: price for name, price in prices.items()}


def _with(settings: Any, path: tuple[str, ...], value: float) -> Any:
    """A copy of nested settings, with another value at that path."""
    if not path:
        return value
    if isinstance(settings, dict):
        return {**settings, path[0]: _with(settings[path[0]], path[1:], value)}
    return settings.model_copy(update={path[0]: _with(getattr(settings, path[0]), path[1:], value)})


def turned(grid: Grid, values: Mapping[Knob, float]) -> Grid:
    """A copy of the grid in which each knob's setting has the value given.

    It is fit only for making a `Placement`, as its cells keep the old agents.
    """
    changed = copy.copy(grid)
    limits, agents = grid.experiment.limits, [copy.copy(each) for each in grid.agents]
    for knob, value in values.items():
        if knob.path[0] == "limits":
            limits = _with(limits, knob.path[1:], value)
        for index, each in enumerate(agents):
            if knob.path[:2] == ("agents", each.variant.written_as):
                variant = dataclasses.replace(each.variant, value=_with(each.definition, knob.path[2:], value))
                agents[index] = dataclasses.replace(each, variant=variant)
    changed.experiment, changed.agents = dataclasses.replace(grid.experiment, limits=limits), agents
    return changed
