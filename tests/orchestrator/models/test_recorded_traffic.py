"""Real services' recorded replies, played from a loopback server."""

import json

import pytest

from tests.support.calls import TOOL, talk
from tests.support.recordings import FORMATS, answer_of, model_for, read, recordings

ENDINGS = {
    **dict.fromkeys(
        ["stop", "STOP", "end_turn", "stop_sequence", "completed", "tool_calls", "tool_use", ""], "complete"
    ),
    **dict.fromkeys(["length", "max_tokens", "MAX_TOKENS", "max_output_tokens"], "cut_off"),
    **dict.fromkeys(["SAFETY", "MODEL_ARMOR", "guardrail_intervened", "refusal"], "refused"),
    "UNEXPECTED_TOOL_CALL": "transient",
    "queued": "invalid",
}


def replayed(models, wire_format, row, **options):
    models.answer = lambda call: answer_of(row)
    return talk(model_for(models, wire_format, row), **options)


@pytest.mark.parametrize("wire_format", FORMATS)
def test_every_reply_gives_its_text_tool_calls_tokens_and_ending(models, wire_format):
    rows = [row for row in recordings(wire_format) if row["status"] == 200]
    assert rows
    for row in rows:
        expected, done = read(wire_format, row), replayed(models, wire_format, row)
        assert done.outcome == ENDINGS[expected.finish_reason], row
        if reply := done.reply:
            assert (reply.text, [call.name for call in reply.tool_calls]) == (expected.text, expected.tools), row
        usage = done.meter.usage
        tokens = (usage.input_tokens, usage.output_tokens) if usage else (0, 0)
        assert tokens == (expected.input_tokens, expected.output_tokens), row


@pytest.mark.parametrize("wire_format", FORMATS)
def test_no_recorded_error_counts_against_the_agent(models, wire_format):
    rows = [row for row in recordings(wire_format) if row["status"] != 200]
    assert rows
    for row in rows:
        written, expected = json.dumps(row), {404: "rejected", 429: "throttled"}.get(row["status"], "invalid")
        if "model_not_found" in written or "model identifier is invalid" in written:
            expected = "rejected"
        if "tool_use_failed" in written:
            expected = "transient"
        assert replayed(models, wire_format, row).outcome == expected, row


@pytest.mark.parametrize("wire_format", FORMATS)
def test_a_tools_result_goes_back_with_the_call_that_it_answers(models, wire_format):
    readings = [(row, read(wire_format, row)) for row in recordings(wire_format) if row["status"] == 200]
    rows = [row for row, reading in readings if reading.tools and ENDINGS[reading.finish_reason] == "complete"]
    assert rows
    for row in rows:
        done = replayed(models, wire_format, row, tools=[TOOL], turns=2)
        sent = json.dumps(models.calls[-1].body)
        assert [message.role for message in done.meter.conversation][:3] == ["user", "assistant", "tool"], row
        assert sent.count("turquoise") == len(done.reply.tool_calls), row
        assert all(call.name in sent for call in done.reply.tool_calls), row


@pytest.mark.parametrize("wire_format", FORMATS[:4])
def test_a_stream_that_stops_early_is_never_taken_for_a_reply(models, wire_format):
    rows = [row for row in recordings(wire_format) if row["status"] == 200 and row.get("stream", "").count("data:") > 2]
    assert rows
    for row in rows:
        second_event = row["stream"].index("data:", row["stream"].index("data:") + 1)
        done = replayed(models, wire_format, row | {"stream": row["stream"][: second_event + 20]})
        assert (done.outcome, done.ended[0].usd != 0) == ("transient", True), row
