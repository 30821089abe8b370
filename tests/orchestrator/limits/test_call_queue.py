import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.limits.budget import Budget
from orchestrator.limits.call_queue import OUT_OF_MONEY, CallQueue, StepCalls
from orchestrator.limits.gates import Quota
from orchestrator.limits.permits import CallEnded, CallRequest, Route

ROUTES = [Route("openai", "small", None), Route("openai", "large", None)]


class Board:
    """A queue, with the records that the run loop would keep for its steps. A step's number is its trial and ticket."""

    def __init__(self, *settings):
        self.queue, self.steps = CallQueue(*settings), {}

    def request(self, step, request, lane=""):
        self.queue.request(self.steps.setdefault(step, StepCalls(step, lane)), step, request)

    def end_call(self, now, step, ended):
        self.queue.end_call(now, self.steps[step], ended)

    def end_step(self, now, step, usd):
        self.queue.end_step(now, self.steps.pop(step), usd)

    def __getattr__(self, name):
        return getattr(self.queue, name)


def granted(board, now):
    return [decision.ticket for decision in board.decide(now, lambda step: None) if decision.refusal is None]


def over_a_while(board, now):
    return [step for tick in range(50) for step in granted(board, now + tick / 100)]


def waiting(count, quotas=None, budget=None, usd=0):
    board = Board(quotas or {}, budget or Budget())
    for step in range(count):
        board.request(step, CallRequest(ROUTES[0], 10, usd, usd))
    return board


@settings(max_examples=60)
@given(
    concurrency=st.integers(1, 9),
    requests=st.integers(5, 300),
    tokens=st.integers(500, 9000),
    limit=st.sampled_from([math.inf, 5, 40]),
    seed=st.integers(0, 999),
)
def test_no_limit_is_ever_passed_and_every_call_is_decided(concurrency, requests, tokens, limit, seed):
    draw, budget = random.Random(seed), Budget(limit)
    board = Board({"openai": Quota(concurrency, requests, tokens)}, budget)
    calls = {step: CallRequest(draw.choice(ROUTES), draw.randint(1, 500), 1, 1) for step in range(80)}
    for step, request in calls.items():
        board.request(step, request)
    now, flying, sent, undecided, billed = 0.0, {}, [], set(calls), 0
    while undecided or flying:
        decisions = board.decide(now, lambda step: None)
        for step, refusal in decisions:
            undecided.remove(step)
            if refusal is None:
                flying[step] = now + draw.expovariate(0.1), draw.randint(0, calls[step].tokens)
                sent.append((now, flying[step][1]))
        minute = [used for at, used in sent if at >= now - 60]
        assert len(flying) <= concurrency and len(minute) <= requests and sum(minute) <= tokens
        alarms = [end for end, _ in flying.values()] + [board.wake_at] * (board.wake_at is not None)
        assert alarms or decisions
        now = min(alarms, default=now)
        for step in [step for step, (end, _) in flying.items() if end <= now]:
            used, usd = flying.pop(step)[1], draw.random()
            billed += usd
            known = draw.random() < 0.8
            board.end_call(now, step, CallEnded(0, used, usd, answered=True) if known else CallEnded(0, None, None))
            board.end_step(now, step, usd * known)
            budget.release(step)
        assert billed <= budget.spent + budget.assumed + 1e-9 <= limit + 2e-9


def test_retry_after_holds_every_call_to_that_model_and_no_other():
    board = waiting(1)
    assert granted(board, 0) == [0]
    board.end_call(1, 0, CallEnded(0, slow_down=True, retry_after=7))
    for step, route in enumerate(ROUTES, 1):
        board.request(step, CallRequest(route, 1, 0, 0))
    assert (granted(board, 1), board.wake_at, granted(board, 7.9), granted(board, 8)) == ([2], 8, [], [1])


def test_only_so_many_steps_of_a_lane_call_at_once():
    board = Board({}, Budget(), {"agent": 1})
    for step in range(2):
        board.request(step, CallRequest(ROUTES[0], 1, 0, 0), "agent")
    assert granted(board, 0) == [0]
    board.end_call(1, 0, CallEnded(0, answered=True))
    assert granted(board, 1) == []
    board.end_step(1, 0, 0)
    assert granted(board, 1) == [1]


def test_a_burst_of_refusals_halves_the_calls_in_flight_once_and_they_recover():
    board = waiting(32)
    flying = over_a_while(board, 0)
    for step in flying:
        board.end_call(2, step, CallEnded(0, slow_down=True))
        board.request(step, CallRequest(ROUTES[0], 1, 0, 0))
    sizes = []
    for now in range(3, 15):
        sizes.append(len(flying := over_a_while(board, now)))
        for step in flying:
            board.end_call(now + 0.5, step, CallEnded(0, answered=True))
            board.request(step, CallRequest(ROUTES[0], 1, 0, 0))
    assert (sizes[0], sizes[-1], sizes == sorted(sizes)) == (16, 32, True)


def test_a_call_waits_for_money_that_others_may_give_back_and_is_refused_when_none_can():
    board = waiting(3, budget=(budget := Budget(1.5)), usd=1)
    assert (granted(board, 0), board.unrecorded_usd) == ([0], 1)
    for step, usd, following in ((0, 0.25, [(1, None)]), (1, 1, [(2, OUT_OF_MONEY)])):
        board.end_call(1, step, CallEnded(0, 1, usd, answered=True))
        board.end_step(1, step, usd)
        budget.release(step)
        assert board.decide(1, lambda step: None) == following
    assert (budget.spent, board.unrecorded_usd) == (1.25, 0)


def test_a_lost_step_is_charged_what_it_used_and_the_most_that_its_open_call_could():
    board = waiting(1, budget=(budget := Budget(10)), usd=2)
    granted(board, 0)
    board.end_call(1, 0, CallEnded(0, 1, 0.5, answered=True))
    board.request(0, CallRequest(ROUTES[0], 1, 2, 2, number=1))
    granted(board, 1)
    assert board.unrecorded_usd == 2.5
    board.end_step(2, 0, 0)
    assert (budget.spent, budget.assumed) == (0, pytest.approx(2.5))
