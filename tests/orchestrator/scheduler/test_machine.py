import math
from collections import Counter

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from orchestrator.limits.budget import Budget
from orchestrator.scheduler import (
    BatchProgress,
    CloseTrial,
    Drain,
    LanePaused,
    LaneRule,
    OpenTrials,
    PoolRule,
    QueuedStep,
    ReadyStep,
    RecordFailure,
    RecordLoss,
    ResizePool,
    RetireWorker,
    Round,
    RunBatch,
    Scheduler,
    StartWorker,
    StepEnded,
    StopWorker,
    TakeOut,
    TimeLeft,
    WorkerDown,
    WorkerUp,
)
from orchestrator.scheduler.admission import DeadlineRule
from orchestrator.scheduler.lanes import MOST_GIVEN_UP


class World:
    """What an engine would know, kept from the scheduler's commands alone.

    A trial is an agent's step and a baseline that its task shares, then a step that needs both.
    """

    def __init__(self, tasks=4, agents=2, attempts=3, slots=2, seats=1, batch_below=1.0, usd=math.inf):
        self.agents, self.attempts, self.count = agents, attempts, tasks * agents
        self.lanes = {
            "score": LaneRule("seats", seats, batch_below, extra_queue=4),
            "baseline": LaneRule("seats", seats, extra_queue=4),
            **{f"agent {agent}": LaneRule("agents", slots, extra_queue=2) for agent in range(agents)},
        }
        self.pools = {"seats": PoolRule(seats), "agents": PoolRule(2, shared=True)}
        rounds = (Round(range(first, first + agents)) for first in range(0, self.count, agents))
        self.budget = Budget(usd, most_usd=lambda trial: 1)
        deadline = DeadlineRule({"agent 0": 60}, {f"agent {agent}" for agent in range(agents)})
        self.late = False
        self.scheduler = Scheduler(rounds, self.needs, self.lanes, self.pools, attempts, self.budget, deadline)
        self.now = 0.0
        self.done, self.final, self.paused, self.opened = set(), set(), set(), set()
        self.errors, self.closed = Counter(), []
        self.starting, self.up, self.batches = {}, {}, {}
        self.started, self.lost = [], []
        self.draining = False
        self.step()

    def needs(self, trial):
        self.opened.add(trial)
        task, agent = divmod(trial, self.agents)
        first = [ReadyStep(f"reply {trial}", f"agent {agent}"), ReadyStep(f"baseline {task}", "baseline")]
        missing = [need for need in first if need.key not in self.done]
        return missing or ([] if f"score {trial}" in self.done else [ReadyStep(f"score {trial}", "score")])

    def step(self, *events):
        for command in self.scheduler.advance(self.now, events):
            match command:
                case StartWorker(worker, pool):
                    assert not self.draining
                    self.starting[worker] = pool
                case RunBatch(batch, worker, work):
                    self.admit(batch, worker, [each.step for each in work])
                case RecordFailure(work, _):
                    self.errors[work.step.key] += 1
                case RecordLoss(work, _):
                    assert work.step.key in self.started and work.step.key not in self.done
                    self.lost.append(work.step.key)
                case CloseTrial(trial):
                    self.closed.append(trial)
                case LanePaused(lane, _):
                    assert lane not in self.paused
                    self.paused.add(lane)

    def admit(self, batch, worker, needs):
        assert needs and not self.draining
        (lane,) = {need.lane for need in needs}
        assert lane not in self.paused and not (self.late and lane == "agent 0")
        assert self.up[worker] == self.lanes[lane].pool
        assert len(needs) == 1 or self.lanes[lane].batch_below
        for need in needs:
            assert need.key not in self.done and need.key not in self.final
            assert self.errors[need.key] < self.attempts
        self.started += [need.key for need in needs]
        self.batches[batch] = worker, needs

    def worker_up(self, worker):
        self.up[worker] = self.starting.pop(worker)
        self.step(WorkerUp(worker))

    def worker_down(self, worker):
        self.starting.pop(worker, None)
        self.up.pop(worker, None)
        self.batches = {number: batch for number, batch in self.batches.items() if batch[0] != worker}
        self.step(WorkerDown(worker, "killed"))

    def report(self, batch, ran, unstarted=0):
        worker, needs = self.batches.pop(batch)
        for need, result in zip(needs, ran, strict=False):
            if result.ok:
                self.done.add(need.key)
                if need.key.startswith("reply"):
                    self.budget.charge(int(need.key.split()[1]), spent=0.75)
            else:
                self.errors[need.key] += 1
                if not result.retry:
                    self.final.add(need.key)
        if running := needs[len(ran) : len(needs) - unstarted]:
            self.batches[batch] = worker, running
        self.step(BatchProgress(batch, ran, unstarted))

    def in_flight(self):
        return [need for _, needs in self.batches.values() for need in needs]

    def finish(self, result=lambda need: StepEnded(True)):
        for _ in range(100 * self.count + 100):
            if self.scheduler.finished:
                return
            if self.starting:
                self.worker_up(min(self.starting))
            elif self.batches:
                batch = min(self.batches)
                self.report(batch, [result(need) for need in self.batches[batch][1]])
            else:
                assert self.scheduler.wake_at is not None, "stuck with work left"
                self.now = max(self.now, self.scheduler.wake_at)
                self.step()
        raise AssertionError("it does not end")


RESULTS = st.sampled_from(
    [
        *[StepEnded(True, 0.001)] * 4,
        StepEnded(True, 5),
        StepEnded(True, paid=True),
        StepEnded(False),
        StepEnded(False),
        StepEnded(False, retry=False),
        StepEnded(False, retry=False, call_failure="invalid"),
    ]
)


class Machine(RuleBasedStateMachine):
    @initialize(
        tasks=st.integers(1, 25),
        agents=st.integers(1, 3),
        attempts=st.integers(1, 3),
        slots=st.integers(1, 4),
        seats=st.integers(1, 3),
        usd=st.sampled_from([math.inf, math.inf, 4, 20]),
    )
    def begin(self, **shape):
        self.world = World(**shape)

    @precondition(lambda self: self.world.starting)
    @rule(data=st.data())
    def a_worker_starts(self, data):
        self.world.worker_up(data.draw(st.sampled_from(sorted(self.world.starting))))

    @precondition(lambda self: self.world.starting or self.world.up)
    @rule(data=st.data())
    def a_worker_dies(self, data):
        self.world.worker_down(data.draw(st.sampled_from(sorted(self.world.starting | self.world.up))))

    @precondition(lambda self: self.world.batches)
    @rule(data=st.data())
    def batches_report(self, data):
        for _ in range(data.draw(st.integers(1, 8))):
            if self.world.batches:
                batch = data.draw(st.sampled_from(sorted(self.world.batches)))
                size = len(self.world.batches[batch][1])
                ran = data.draw(st.lists(RESULTS, min_size=size == 1, max_size=size))
                still_running = len(ran) < size and data.draw(st.booleans())
                self.world.report(batch, ran, size - len(ran) - still_running)

    @rule(seconds=st.sampled_from([0.5, 2, 100]))
    def time_passes(self, seconds):
        self.world.now += seconds
        self.world.step()

    @precondition(lambda self: len(self.world.closed) > 3)
    @rule()
    def the_user_interrupts(self):
        self.world.draining = True
        self.world.step(Drain())

    @precondition(lambda self: len(self.world.closed) > 3 and not self.world.draining)
    @rule()
    def the_deadline_leaves_too_little_for_one_agent(self):
        world = self.world
        # Until ten of its trials have been measured, the agent needs its whole time limit.
        world.late |= sum(f"reply {trial}" in world.done for trial in range(0, world.count, world.agents)) < 10
        world.step(TimeLeft(30))

    @invariant()
    def the_budget_covers_every_open_trial(self):
        world = self.world
        unanswered = [trial for trial in world.opened - set(world.closed) if f"reply {trial}" not in world.done]
        assert world.budget.spent + len(unanswered) <= world.budget.limit + 1e-9

    @invariant()
    def no_step_is_in_flight_twice(self):
        keys = [need.key for need in self.world.in_flight()]
        assert len(keys) == len(set(keys))

    @invariant()
    def caps_hold(self):
        world = self.world
        for pool, size in Counter([*world.starting.values(), *world.up.values()]).items():
            assert size <= world.pools[pool].size
        for lane, running in Counter(needs[0].lane for _, needs in world.batches.values()).items():
            assert running <= world.lanes[lane].slots
        for worker, running in Counter(worker for worker, _ in world.batches.values()).items():
            assert running == 1 or world.pools[world.up[worker]].shared

    @invariant()
    def a_trial_closes_once_and_only_when_nothing_more_can_be_done(self):
        world = self.world
        assert len(world.closed) == len(set(world.closed))
        for trial in world.closed:
            for need in world.needs(trial):
                assert need.key in world.final or world.errors[need.key] >= world.attempts or need.lane in world.paused

    @invariant()
    def unfinished_work_always_waits_for_something(self):
        world = self.world
        assert world.scheduler.finished or world.batches or world.starting or world.scheduler.wake_at is not None

    def teardown(self):
        if world := getattr(self, "world", None):
            world.finish()
            self.a_trial_closes_once_and_only_when_nothing_more_can_be_done()
            if not world.draining:
                assert sorted(world.closed) == list(range(len(world.closed))) and not len(world.closed) % world.agents
                out_of_time = world.agents == 1 and "agent 0" in world.paused
                assert len(world.closed) == world.count or world.budget.needed_to_open or out_of_time


TestInvariants = Machine.TestCase


def test_a_step_that_trials_share_runs_once():
    world = World(tasks=5, agents=3)
    world.finish()
    assert Counter(key.split()[0] for key in world.started) == {"reply": 15, "baseline": 5, "score": 15}


def test_a_large_grid_is_opened_lazily():
    world = World(tasks=1_000_000)
    assert len(world.opened) < 20


def test_only_the_errored_step_is_retried_with_growing_waits():
    world, times = World(tasks=1, agents=1), []

    def result(need):
        if need.lane == "score":
            times.append(world.now)
        return StepEnded(need.lane != "score")

    world.finish(result)
    assert times == [0, 1, 5]
    assert world.started.count("reply 0") == 1


def test_a_streak_of_errors_pauses_one_agent_and_the_rest_go_on():
    world = World(tasks=50, attempts=1)
    world.finish(lambda need: StepEnded(need.lane != "agent 0"))
    assert world.paused == {"agent 0"}
    assert MOST_GIVEN_UP <= world.errors.total() <= MOST_GIVEN_UP + 2
    assert sum(key.startswith("score") for key in world.done) == 50


def test_cheap_steps_travel_in_batches_and_paid_ones_alone():
    def largest_batch(result):
        scheduler = Scheduler(
            [Round(range(2000))],
            lambda trial: [] if str(trial) in done else [ReadyStep(str(trial), "lane")],
            {"lane": LaneRule("pool", 1, batch_below=0.05)},
            {"pool": PoolRule(1)},
            attempts=1,
        )
        done, sizes, events = set(), [], []
        while commands := [each for each in scheduler.advance(0, events) if not isinstance(each, CloseTrial)]:
            (command,) = commands
            if isinstance(command, StartWorker):
                events = [WorkerUp(command.worker)]
            else:
                done.update(work.step.key for work in command.steps)
                sizes.append(len(command.steps))
                events = [BatchProgress(command.batch, [result] * len(command.steps))]
        assert len(done) == 2000
        return max(sizes)

    assert 90 <= largest_batch(StepEnded(True, 0.001)) <= 100
    assert largest_batch(StepEnded(True, 0.5)) == largest_batch(StepEnded(True, 0.001, paid=True)) == 1


def test_a_step_that_kills_its_worker_costs_its_neighbours_no_attempt():
    world = World(tasks=6, agents=1, slots=4)
    while not world.scheduler.finished:
        deadly = [worker for worker, needs in world.batches.values() if needs[0].key == "reply 1"]
        if world.starting:
            world.worker_up(min(world.starting))
        elif deadly:
            world.worker_down(deadly[0])
        elif world.batches:
            batch = min(world.batches)
            world.report(batch, [StepEnded(True)] * len(world.batches[batch][1]))
        else:
            world.now = world.scheduler.wake_at
            world.step()
    assert +world.errors == {"reply 1": 3}
    assert sum(key.startswith("score") for key in world.done) == 5


def elastic(trials, **pool):
    done = set()
    lanes, pools = {"step": LaneRule("pool", 2, most_slots=6)}, {"pool": PoolRule(2, idle_seconds=10, **pool)}
    needs = lambda trial: [] if trial in done else [ReadyStep(trial, "step")]  # noqa: E731
    return Scheduler([Round(range(trials))], needs, lanes, pools, 3, deadline=DeadlineRule({"step": 60}, set())), done


def settle(scheduler, now, *events):
    """Brings up every worker that it asks for, and gives the other commands."""
    commands, others = scheduler.advance(now, events), []
    while commands:
        others += [command for command in commands if not isinstance(command, StartWorker)]
        ups = [WorkerUp(command.worker) for command in commands if isinstance(command, StartWorker)]
        now += 0.6
        commands = scheduler.advance(now, ups)
    return others


def test_a_pool_follows_the_cluster_up_to_its_cap_and_shrinks_when_idle():
    scheduler, done = elastic(8)
    running = settle(scheduler, 0)
    assert len(running) == 2
    running += settle(scheduler, 5, ResizePool("pool", 50))
    assert len({run.worker for run in running}) == 6
    done.update(run.steps[0].step.key for run in running)
    last = settle(scheduler, 10, *(BatchProgress(run.batch, [StepEnded(True, 9)]) for run in running))
    busy = {command.worker for command in last if isinstance(command, RunBatch)}
    assert settle(scheduler, 15) == []
    assert set(settle(scheduler, 25)) == {StopWorker(run.worker) for run in running if run.worker not in busy}


def test_a_retired_worker_finishes_its_step_and_gets_no_other():
    scheduler, done = elastic(8)
    first, _ = settle(scheduler, 0)
    assert settle(scheduler, 5, RetireWorker(first.worker)) == []
    done.add(first.steps[0].step.key)
    after = settle(scheduler, 7, BatchProgress(first.batch, [StepEnded(True, 5)]))
    assert StopWorker(first.worker) in after
    assert [run.worker != first.worker for run in after if isinstance(run, RunBatch)] == [True]


def test_shared_workers_take_no_more_than_their_load():
    scheduler, _ = elastic(20, shared=True, batches_per_worker=2)
    assert set(Counter(run.worker for run in settle(scheduler, 0, ResizePool("pool", 6))).values()) == {2}


def test_a_halted_lane_keeps_what_is_in_flight_and_starts_nothing():
    scheduler, _ = elastic(8)
    running = settle(scheduler, 0)
    closed = {command.trial for command in settle(scheduler, 5, TimeLeft(30)) if isinstance(command, CloseTrial)}
    assert closed == set(range(8)) - {run.steps[0].trials[0] for run in running}
    assert not scheduler.finished


def test_a_trickle_of_work_goes_to_the_oldest_worker():
    scheduler, done = elastic(3)
    first, second = settle(scheduler, 0)
    done.update((0, 1))
    (last,) = [
        command
        for command in settle(
            scheduler, 5, *(BatchProgress(run.batch, [StepEnded(True, 5)]) for run in (first, second))
        )
        if isinstance(command, RunBatch)
    ]
    assert last.worker == first.worker < second.worker


@pytest.mark.parametrize("explained", [False, True])
def test_steps_lost_with_a_shared_worker_are_recorded_and_use_no_attempt(explained):
    world = World(tasks=2, agents=1, attempts=1)
    for worker in sorted(world.starting):
        world.worker_up(worker)
    (worker,) = {worker for worker, needs in world.batches.values() if needs[0].lane == "agent 0"}
    world.batches = {number: batch for number, batch in world.batches.items() if batch[0] != worker}
    world.step(WorkerDown(worker, "killed", explained=explained))
    world.finish()
    assert (sorted(world.lost), world.errors, len(world.done)) == (["reply 0", "reply 1"], {}, 6)


@pytest.mark.parametrize(
    ("failure", "answered_first", "pauses"),
    [("rejected", True, True), ("invalid", False, True), ("invalid", True, False)],
)
def test_refused_calls_pause_a_lane_only_when_they_point_at_its_settings(failure, answered_first, pauses):
    world = World(tasks=9, agents=1, slots=1)

    def result(need):
        is_answered = need.lane != "agent 0" or (answered_first and need.key == "reply 0")
        return StepEnded(True, 5) if is_answered else StepEnded(False, retry=False, call_failure=failure)

    world.finish(result)
    assert world.paused == ({"agent 0"} if pauses else set())


def test_steps_taken_out_of_a_chunk_are_retried_and_their_trials_close_once():
    done, closed, batches = set(), [], []

    def ready(trial):
        key = "chunk" if trial < 0 else f"step {trial}"
        return [] if key in done else [ReadyStep(key, "lane", is_chunk=trial < 0)]

    scheduler = Scheduler([Round([-1])], ready, {"lane": LaneRule("pool", 1, 1)}, {"pool": PoolRule(1)}, attempts=2)

    def advance(now, *events):
        commands = scheduler.advance(now, events)
        closed.extend(each.trial for each in commands if isinstance(each, CloseTrial))
        batches.extend(each for each in commands if isinstance(each, RunBatch))
        return commands

    (start,) = advance(0)
    advance(0, WorkerUp(start.worker))
    assert scheduler.chunk_size("lane") is None
    batch, taken = batches[0].batch, [QueuedStep(ready(trial)[0], [trial], 0) for trial in (1, 2)]
    done.add("chunk")
    advance(0, TakeOut(batch, taken), BatchProgress(batch, [StepEnded(True, 1e-5, steps=900), StepEnded(False)]))
    assert closed == [-1] and scheduler.chunk_size("lane") == 3600 and scheduler.is_unfinished("step 2")
    done.add("step 2")
    advance(0, OpenTrials([3]), BatchProgress(batch, [StepEnded(True, 0.01)]))
    assert scheduler.chunk_size("lane") == 3604, "one step that was held up does not end the chunks"
    for now in (0, 5):
        advance(now)
        done.update(each.step.key for each in batches[-1].steps)
        advance(now, BatchProgress(batches[-1].batch, [StepEnded(True)]))
    assert closed == [-1, 2, 3, 1] and scheduler.finished
