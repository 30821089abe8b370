import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import File, Outcome, Output
from orchestrator.store.records import decode_output
from orchestrator.text.redaction import Redactor
from orchestrator.worker import packing
from orchestrator.worker.packing import UNKNOWN, pack


@given(st.text(st.characters(exclude_categories=())))
def test_a_reply_as_text_is_stored_like_an_output_with_that_text(text):
    assert pack("generate", text, 1.5, usage=UNKNOWN) == pack("generate", Output(text), 1.5, usage=UNKNOWN)


@pytest.mark.parametrize("secret", ["a-long-secret-value", 'with "quotes" \\ and\ttabs', "pässwörter 😀 sind lang"])
def test_a_secret_is_taken_out_of_every_part_of_an_output(monkeypatch, secret):
    monkeypatch.setenv("MY_KEY", secret)
    monkeypatch.setattr(packing, "redactor", Redactor())

    def stored(value):
        attempt = pack("generate", value, 1, usage=UNKNOWN)
        return decode_output(attempt.output, {}), attempt

    assert stored(f"is {secret}.") == stored("is [MY_KEY].")
    assert stored(Output(data={secret: [(secret,)]}))[0].data == {"[MY_KEY]": [["[MY_KEY]"]]}
    assert stored(Outcome.failed("no", output=Output(secret)))[0].text == "[MY_KEY]"
    assert stored(Output(deleted=[secret]))[0].deleted == ("[MY_KEY]",)
    assert stored(Output(transcript=secret))[1].transcript == b"[MY_KEY]"
    assert list(stored(Output(files={"a": File.of(secret.encode())}))[1].blobs.values()) == [b"[MY_KEY]"]


@pytest.mark.parametrize("no_files", [None, [], {}])
def test_any_way_of_giving_no_files_has_the_same_digest(no_files):
    assert pack("generate", Output("x", files=no_files), 1).result == pack("generate", "x", 1).result
