"""The settings that decide how fast a sweep goes, and the experiment with other values for them."""

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.agents.canned import Canned
from orchestrator.api import BadInput
from orchestrator.forecast.demand import Demand, Limit
from orchestrator.forecast.simulator import Capacity
from orchestrator.grid.trials import Grid
from orchestrator.placement.lanes import slots_of
from orchestrator.text.suggest import suggest

MOST_AT_ONCE = 10_000
_RATES = {
    "requests_per_minute": ("requests a minute to", 10**6),
    "tokens_per_minute": ("tokens a minute to", 10**10),
    "concurrency": ("calls at once to", MOST_AT_ONCE),
}


@dataclass(frozen=True)
class Knob:
    path: tuple[str, ...]
    what: str
    value: float
    least: float
    most: float
    limits: tuple[Limit, ...]
    """Those that it raises."""
    bought: bool = True
    """Less of it saves money."""

    @property
    def setting(self) -> str:
        return ".".join(self.path)


def knobs_of(grid: Grid, plant: Capacity, demand: Demand) -> list[Knob]:
    """Those that hold back some of the work, the dearest first."""
    limits, loads = grid.experiment.limits, demand.loads(plant)
    knobs = []
    for name, cap in limits.licences.items():
        least, seats = max(demand.seats_at_once.get(name.lower(), [1])), (Limit("seats", name.lower()),)
        knobs.append(Knob(("limits", "licences", name), f"{name} seats", cap, least, MOST_AT_ONCE, seats))
    for name, rates in limits.endpoints.items():
        for kind, (what, most) in _RATES.items():
            if value := getattr(rates, kind):
                path, rate = ("limits", "endpoints", name, kind), (Limit(kind, name.rstrip("/")),)
                knobs.append(Knob(path, f"{what} {name}", value, min(value, 1), max(value, most), rate))

    verifiers = {node.lane for suite in grid.suites for node in suite.nodes if not node.model}
    unsized = {each.lane for each in grid.contestants if not each.entry.value.concurrency}
    pools = {pool for lane in verifiers | unsized if not plant.pools[pool := plant.lanes[lane].pool].shared}
    sized = (*(Limit("pool", pool) for pool in sorted(pools)), *(Limit("lane", lane) for lane in sorted(verifiers)))
    workers = limits.workers or max((plant.pools[pool].size for pool in pools), default=1)
    most = max(workers, MOST_AT_ONCE)
    knobs.append(Knob(("limits", "workers"), "workers in each pool", workers, 1, most, sized, bool(limits.workers)))

    # A judge keeps pace with the agents, even with those that take no time.
    judges = [Limit("lane", node.lane) for suite in grid.suites for node in suite.nodes if node.model]
    for name in dict.fromkeys(each.entry.written_as for each in grid.contestants):
        variants = [each for each in grid.contestants if each.entry.written_as == name]
        if judges or not isinstance(variants[0].entry.value, Canned):
            value = max(slots_of(each.entry.value, limits) for each in variants)
            lanes = (*(Limit("lane", each.lane) for each in variants), *judges)
            own = "agents", name, "concurrency"
            knobs.append(Knob(own, f"trials at once by {name}", value, 1, max(value, MOST_AT_ONCE), lanes, False))
    return [knob for knob in knobs if not loads.keys().isdisjoint(knob.limits)]


def priced(knobs: Sequence[Knob], prices: Mapping[str, float]) -> dict[Knob, float]:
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
    if not path:
        return value
    if isinstance(settings, dict):
        return {**settings, path[0]: _with(settings[path[0]], path[1:], value)}
    return settings.model_copy(update={path[0]: _with(getattr(settings, path[0]), path[1:], value)})


def turned(grid: Grid, values: Mapping[Knob, float]) -> Grid:
    """A grid that is good only for a `Placement`: its cells keep the agents as they were."""
    changed = copy.copy(grid)
    limits, contestants = grid.experiment.limits, [copy.copy(each) for each in grid.contestants]
    for knob, value in values.items():
        if knob.path[0] == "limits":
            limits = _with(limits, knob.path[1:], value)
        for index, each in enumerate(contestants):
            if knob.path[:2] == ("agents", each.entry.written_as):
                entry = dataclasses.replace(each.entry, value=_with(each.entry.value, knob.path[2:], value))
                contestants[index] = dataclasses.replace(each, entry=entry)
    changed.experiment, changed.contestants = dataclasses.replace(grid.experiment, limits=limits), contestants
    return changed
