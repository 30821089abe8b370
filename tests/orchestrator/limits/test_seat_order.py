from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.limits.seat_order import SeatOrder, SeatRequest

FEATURES = st.sampled_from(["matlab", "simulink", "simscape"])
REQUESTS = st.builds(SeatRequest, st.dictionaries(FEATURES, st.integers(1, 2), min_size=1), st.booleans())


@given(st.lists(REQUESTS, max_size=12), st.integers(0, 4), st.sets(FEATURES, max_size=1))
def test_verifiers_go_first_no_step_passes_a_rival_and_no_seat_stays_idle_without_cause(requests, cap, promised):
    queue, held, served = SeatOrder(), Counter(), []
    for number, request in enumerate(requests):
        queue.add(number, request)

    def fits(number):
        return all(held[name] + count <= cap for name, count in requests[number].features.items())

    def take(number):
        if fits(number):
            held.update(requests[number].features)
            served.append(number)
        return number in served

    blocked, held_back = queue.serve(take, promised)
    in_turn = sorted(range(len(requests)), key=lambda number: (not requests[number].verifying, number))
    assert served == [number for number in in_turn if number in served]
    assert sorted([*served, *queue]) == list(range(len(requests)))
    wanted_earlier, kept = set(), set()
    for number in in_turn:
        features, verifying = requests[number]
        if not verifying and promised & set(features):
            assert number not in served
            kept |= set(features)
        elif number in served:
            assert not wanted_earlier & set(features)
        else:
            assert wanted_earlier & set(features) or not fits(number)
            wanted_earlier |= set(features)
    assert (blocked, held_back) == (wanted_earlier, kept)
