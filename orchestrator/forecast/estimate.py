"""How long some of a grid's trials would take under given limits."""

import dataclasses
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.experiment import Limits
from orchestrator.forecast.demand import Demand, Limit
from orchestrator.forecast.recordings import Recordings
from orchestrator.forecast.simulator import Capacity, simulate
from orchestrator.forecast.utilisation import PastRuns
from orchestrator.grid.trials import Grid, Trial
from orchestrator.placement.lanes import Placement, slots_of
from orchestrator.tracking import has_trial_runs, seconds_between

COUNTED = 20_000
"""Of more trials than this, a sample of the tasks stands for the rest."""
SIMULATED = 1500
"""The trials beyond these add only the time that they need of the busiest limit."""
_FEWEST_TASKS = 50
_EXIT_SECONDS = 0.5
_MLFLOW_START_SECONDS = 7
_WRITES_FOR_A_CELL = 5


def capacity_of(placement: Placement, limits: Limits, experience: PastRuns) -> Capacity:
    starts: dict[str, float] = defaultdict(float)
    for lane, rule in placement.lanes.items():
        starts[rule.pool] = max(starts[rule.pool], experience.start_seconds(lane))
    return Capacity(
        placement.lanes,
        placement.pools,
        limits.caps,
        {name.rstrip("/"): rates for name, rates in limits.endpoints.items()},
        placement.callers,
        starts,
        starts_at_once=slots_of(None, limits),
        seat_handover_seconds=experience.handover_seconds,
    )


def overhead_of(grid: Grid, trials: int, seconds: float, experience: PastRuns) -> float:
    """What the command takes beyond the `seconds` of its trials' work: starting, stopping, and MLflow catching up."""
    own, tracking = experience.overhead_seconds + _EXIT_SECONDS, grid.experiment.mlflow
    if not tracking.enabled:
        return own
    writing = trials * experience.mlflow_write_seconds * has_trial_runs(tracking.trial_runs, max(grid.size, trials))
    latest = writing * min(seconds_between(seconds) / 2 / max(seconds, 1), 1)
    behind = _MLFLOW_START_SECONDS + writing - own - seconds
    return own + max(latest, behind) + _WRITES_FOR_A_CELL * len(grid.cells) * experience.mlflow_write_seconds


@dataclass(frozen=True)
class Forecast:
    seconds: float
    loads: dict[Limit, float]


def sample(trials: Sequence[Trial], repeats: int = 1) -> list[tuple[Trial, float]]:
    """Whole tasks, since their trials share steps. Each trial comes with the number that it stands for."""
    share = COUNTED / (len(trials) * repeats)
    if share >= 1:
        return list(zip(trials, itertools.repeat(1.0)))
    ranks = defaultdict(set)
    for trial in trials:
        ranks[trial.cell.suite.name].add(trial.item.rank)
    last = {
        name: sorted(found)[: max(math.ceil(len(found) * share), _FEWEST_TASKS)][-1] for name, found in ranks.items()
    }
    kept = [trial for trial in trials if trial.item.rank <= last[trial.cell.suite.name]]
    of_all, of_kept = (Counter(trial.cell.suite.name for trial in each) for each in (trials, kept))
    return [(trial, of_all[trial.cell.suite.name] / of_kept[trial.cell.suite.name]) for trial in kept]


class Workload:
    def __init__(self, recordings: Recordings, trials: Sequence[tuple[Trial, float]], *, remaining: bool) -> None:
        """`trials` are a `sample`, in the order in which they would open. Raises `Unrecorded`."""
        recordings.rewind()
        self.trials = round(sum(weight for _, weight in trials))
        weighted = [(recordings.steps(trial, remaining=remaining), weight) for trial, weight in trials]
        self.demand = Demand(weighted)
        self._simulated = [steps for steps, _ in weighted[:SIMULATED]]
        self._simulated_demand = Demand((steps, 1) for steps in self._simulated)

    def forecast(self, plant: Capacity) -> Forecast:
        """From the first step's turn to the last one's end."""
        loads = self.demand.loads(plant)
        rest = max(loads.values(), default=0) - max(self._simulated_demand.loads(plant).values(), default=0)
        if rest > 0:
            # Workers that start while the first trials run are there for all the others.
            first = max(plant.start_seconds.values(), default=0)
            seconds = first + simulate(self._simulated, dataclasses.replace(plant, start_seconds={})) + rest
        else:
            seconds = simulate(self._simulated, plant)
        return Forecast(max(seconds, self.demand.longest), loads)
