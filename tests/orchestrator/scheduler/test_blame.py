from hypothesis import given
from hypothesis import strategies as st

from orchestrator.scheduler.blame import (
    EXAMINATION_SECONDS,
    MOST_NODE_ERRORS,
    REST_SECONDS,
    NodeHealth,
    SilenceVerdict,
    judge_silence,
)


@given(st.booleans(), st.booleans(), st.sampled_from([None, False, True]), st.floats(0, 100))
def test_silence_is_an_agents_zero_only_with_evidence_and_is_always_settled(plug_in, alone, computing, overdue):
    verdict = judge_silence(is_plug_in_agent=plug_in, is_alone=alone, is_computing=computing, seconds_overdue=overdue)
    is_a_zero = plug_in and verdict is SilenceVerdict.OUT_OF_TIME
    assert is_a_zero == bool(plug_in and alone and computing)
    assert alone or verdict is SilenceVerdict.LOST
    assert verdict is not SilenceVerdict.EXAMINE or overdue < EXAMINATION_SECONDS


@given(st.integers(1, 3), st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4), st.sampled_from([0, 1, 200]))))
def test_a_node_rests_only_after_errors_in_a_row_and_never_if_it_is_the_last(count, outcomes):
    nodes, health, now = {str(number) for number in range(count)}, NodeHealth(), 0
    in_a_row = dict.fromkeys(nodes, 0)
    for number, is_error, seconds in outcomes:
        node, now = str(number % count), now + seconds
        in_a_row[node] = in_a_row[node] + 1 if is_error else 0
        if not is_error:
            health.note_success("pool", node)
        elif health.note_error("pool", node, now, nodes):
            assert in_a_row[node] >= MOST_NODE_ERRORS and node in health.avoided("pool", now)
        assert health.avoided("pool", now) < nodes
    assert not health.avoided("pool", now + REST_SECONDS) and not health.avoided("another pool", now)


def test_a_failing_node_rests_for_a_while_and_an_unfit_one_for_good():
    health = NodeHealth()
    health.mark_unfit("pool", "a")
    assert [health.note_error("pool", "b", 0, {"a", "b", "c"}) for _ in range(3)] == [False, False, True]
    assert (health.avoided("pool", 1), health.avoided("pool", 10**9)) == ({"a", "b"}, {"a"})
