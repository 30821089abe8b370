import random

import pytest

from orchestrator.experiment import Rates
from orchestrator.forecast import long_trials_first
from orchestrator.forecast.demand import Demand
from orchestrator.forecast.simulator import Capacity, SimulatedCalls, SimulatedStep, simulate
from orchestrator.limits.gates import MINUTE
from orchestrator.limits.permits import Route
from orchestrator.scheduler import LaneRule, PoolRule


def plant(workers, **more):
    return Capacity({"work": LaneRule("pool", workers)}, {"pool": PoolRule(workers)}, **more)


def trials(lengths, **more):
    return [[SimulatedStep(str(number), "work", seconds, **more)] for number, seconds in enumerate(lengths)]


def test_made_up_work_keeps_a_thousand_made_up_workers_busy():
    assert simulate(trials([60] * 4000), plant(1000, start_seconds={"pool": 0.1})) == pytest.approx(4 * 60, rel=0.01)


@pytest.mark.parametrize(("seats", "each", "at_once"), [(1, 1, 1), (4, 1, 4), (3, 2, 1), (50, 1, 8)])
def test_seats_or_workers_set_the_pace(seats, each, at_once):
    work, limited = trials([10] * 400, seats={"solver": each}), plant(8, seats={"solver": seats})
    assert simulate(work, limited) == pytest.approx(4000 / at_once, rel=0.05)
    assert max(Demand((trial, 1) for trial in work).loads(limited).values()) == pytest.approx(4000 / at_once, rel=0.01)


@pytest.mark.parametrize(
    ("rates", "seconds"),
    [
        ({"requests_per_minute": 100}, 6 * MINUTE),
        ({"concurrency": 2}, 300),
        ({"tokens_per_minute": 20_000}, 2 * MINUTE + 10),
    ],
)
def test_a_rate_limit_sets_the_pace(rates, seconds):
    work = trials([2] * 300, calls=SimulatedCalls(Route("openai", "m", None), 2, 100, 100))
    callers = Capacity(
        {"work": LaneRule("pool", 20)}, {"pool": PoolRule(1, shared=True)}, endpoints={"openai": Rates(**rates)}
    )
    assert simulate(work, callers) == pytest.approx(seconds, rel=0.02)


def test_a_step_that_trials_share_runs_once_and_later_steps_wait_for_it():
    work = [[SimulatedStep("baseline", "work", 100), SimulatedStep(str(n), "work", 1, ["baseline"])] for n in range(10)]
    assert simulate(work, plant(1)) == pytest.approx(110, abs=1)


def test_starting_long_trials_in_time_shortens_the_tail_and_leaves_the_start_alone():
    draw, gains = random.Random(0), []
    for _ in range(10):
        lengths = [draw.lognormvariate(3, 1) for _ in range(300)]
        order = long_trials_first.ordered(lengths, sum(lengths) / 8)
        gains.append(simulate(trials(lengths[n] for n in order), plant(8)) / simulate(trials(lengths), plant(8)))
    assert max(gains) <= 1.01 and sum(gains) / 10 < 0.95
    assert long_trials_first.ordered([1] * 99 + [10], 109)[:83] == [*range(82), 99]
