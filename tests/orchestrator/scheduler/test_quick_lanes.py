import pytest

from orchestrator.scheduler import (
    BatchProgress,
    CloseTrial,
    Drain,
    LaneRule,
    PoolRule,
    ReadyStep,
    Round,
    RunBatch,
    Scheduler,
    StartWorker,
    StepEnded,
    WorkerUp,
)


def with_chunks(done, **pool):
    def ready(trial):
        return [] if trial in done else [ReadyStep(str(trial), "lane", is_chunk=True)]

    lanes, pools = {"lane": LaneRule("pool", 4, batch_below=0.05)}, {"pool": PoolRule(4, **pool)}
    return Scheduler([Round([-1, -2, -3])], ready, lanes, pools, attempts=1)


def after_one_chunk(step_seconds, *events):
    scheduler = with_chunks(done := set())
    (start,) = scheduler.advance(0)
    (batch,) = scheduler.advance(5, [WorkerUp(start.worker)])
    done.add(-1)
    ended = BatchProgress(batch.batch, [StepEnded(True, step_seconds, steps=1000)])
    return scheduler, scheduler.advance(5.1, [ended, *events])


def test_a_worker_gets_its_next_chunk_before_the_trials_of_its_last_move_on():
    scheduler, commands = after_one_chunk(1e-5)
    assert list(map(type, commands)) == [RunBatch]
    assert scheduler.wake_at == 5.1
    assert scheduler.advance(5.1) == [CloseTrial(-1)]
    assert scheduler.wake_at is None


def test_a_run_that_is_stopping_closes_an_ended_chunk_at_once():
    scheduler, commands = after_one_chunk(1e-5, Drain())
    assert commands == [CloseTrial(-1)] and scheduler.finished


@pytest.mark.parametrize(("step_seconds", "grows_at"), [(1e-3, 5.6), (1e-5, 7.1)])
def test_a_pool_that_outruns_the_driver_grows_only_when_it_is_stuck(step_seconds, grows_at):
    scheduler, _ = after_one_chunk(step_seconds)
    growing = (now for now in (5.4, 5.6, 6.9, 7.1) if StartWorker in map(type, scheduler.advance(now)))
    assert next(growing) == grows_at


def test_eager_workers_start_together():
    assert list(map(type, with_chunks(set(), eager=3).advance(0))) == [StartWorker] * 3
