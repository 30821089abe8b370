import pytest

from orchestrator import Task
from orchestrator.store.task_texts import LONGEST_HIDDEN, TaskEncoder, decode


@pytest.mark.parametrize(
    "value",
    ["é 😀", "\ud800", "a-long-secret-value", [1, 2.5, None, (True,)], {1: 10**40}, float("inf"), b"\xff", 1j],
    ids=ascii,
)
@pytest.mark.parametrize("solution", [None, "4"])
def test_a_packed_task_is_saved_as_a_whole_one_would_be(monkeypatch, value, solution):
    monkeypatch.setenv("MY_KEY", "a-long-secret-value")
    encoder, hidden = TaskEncoder(), {"answer": value}
    whole = decode(encoder.encode(Task("t", 'Say "4"', hidden=hidden, solution=solution)))
    assert decode(encoder.encode(('Say "4"', hidden, solution))) == whole
    assert "secret" not in repr(whole)


def test_a_packed_tasks_long_hidden_entry_is_left_out():
    saved = decode(TaskEncoder().encode(("Say", {"answer": "4", "tests": "x" * (LONGEST_HIDDEN + 1)}, None)))
    assert saved.truth == "4" and saved.hidden["tests"].startswith("(not kept")


@pytest.mark.parametrize("secret", ['with "quotes" and a \\', "pässwörter sind lang"])
def test_a_secret_that_json_escapes_is_not_saved(monkeypatch, secret):
    monkeypatch.setenv("MY_KEY", secret)
    for task in (Task("t", secret), (secret, {}, None)):
        assert decode(TaskEncoder().encode(task)).prompt == "[MY_KEY]"
