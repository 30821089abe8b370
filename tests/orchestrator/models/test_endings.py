"""How a call is judged and billed, when the server answers with the status 200."""

import pytest

from orchestrator import Model, Usage
from tests.support.calls import talk
from tests.support.models import Stream, anthropic_reply, openai_reply

NOTHING_USED = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


def with_choice(**fields):
    return openai_reply("") | {"choices": [{"index": 0, **fields}]}


def answered(models, body, model="openai/m", prompt="Hello", **settings):
    models.answer = lambda call: body if isinstance(body, Stream) else (200, body)
    return talk(models.agent(model, **settings), prompt)


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        (openai_reply("") | {"error": {"message": "Provider returned error", "code": 502}}, "transient"),
        (with_choice(finish_reason="stop", message={"content": "Par"}, error={"message": "upstream"}), "transient"),
        (openai_reply(None) | {"usage": NOTHING_USED}, "transient"),
        (openai_reply("Par", "error"), "transient"),
        (openai_reply(None, "function_call_filter: MALFORMED_FUNCTION_CALL"), "transient"),
        (openai_reply(None, "tool_calls"), "transient"),
        ({"choices": []}, "transient"),
        (b"<html>Please sign in</html>", "transient"),
        (openai_reply("Par", "incomplete"), "invalid"),
        (with_choice(finish_reason="content_filter: PROHIBITED_CONTENT"), "refused"),
        (with_choice(finish_reason="stop", message={"content": None, "refusal": "No."}), "refused"),
        (openai_reply("", "length"), "cut_off"),
        (openai_reply(""), "complete"),
    ],
)
def test_only_positive_evidence_makes_an_ending_the_models_own(models, body, outcome):
    assert answered(models, body).outcome == outcome


def test_an_unknown_finish_reason_says_how_to_accept_it(models):
    body = openai_reply("Paris", "done_thinking")
    assert 'endings: {"done_thinking": complete}' in answered(models, body).failure.reason
    assert answered(models, body, endings={"done_thinking": "complete"}).reply.text == "Paris"


def test_geminis_blocked_prompt_is_refused_after_one_call(models):
    models.answer = lambda call: (200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})
    assert (talk(models.agent("google/m"), attempts=3).outcome, len(models.calls)) == ("refused", 1)


def test_a_rate_limit_inside_a_stream_is_waited_for_and_costs_nothing(models):
    error = {"code": "rate_limit_exceeded", "message": "Rate limit reached. Please try again in 1.5s."}
    failed = {"type": "response.failed", "response": {"id": "r", "status": "failed", "error": error, "usage": None}}
    done = answered(models, Stream([failed]), api="responses")
    assert (done.outcome, done.failure.retry_after, done.ended[0].usd, done.meter.spent_usd) == ("throttled", 1.5, 0, 0)


def test_an_overloaded_claude_inside_a_stream_is_tried_again(models):
    start = {"type": "message_start", "message": anthropic_reply("", None) | {"content": []}}
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    done = answered(models, Stream([start, error]), "anthropic/m")
    assert (done.outcome, done.ended[0].slow_down) == ("transient", True)


@pytest.mark.parametrize(
    ("usage", "output_tokens"),
    [
        ({"prompt_tokens": 10, "completion_tokens": 20, "total_tokens": 190}, 180),
        ({"prompt_tokens": 10, "completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 160}}, 180),
        ({"prompt_tokens": 10, "completion_tokens": 180, "completion_tokens_details": {"reasoning_tokens": 160}}, 180),
    ],
)
def test_thinking_is_billed_once_wherever_it_is_counted(models, usage, output_tokens):
    assert answered(models, openai_reply("Paris") | {"usage": usage}).meter.usage.output_tokens == output_tokens


@pytest.mark.parametrize(
    "usage",
    [
        None,
        NOTHING_USED,
        {"total_tokens": 30},
        {"prompt_tokens": 10, "completion_tokens": 0},
        {"prompt_tokens": 10, "completion_tokens": 20, "total_tokens": 15},
        {"prompt_tokens": 10, "completion_tokens": -1},
        {"prompt_tokens": "10", "completion_tokens": 20},
        {"prompt_tokens": 10, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 11}},
    ],
)
def test_usage_that_does_not_add_up_is_an_unknown_cost_charged_at_its_worst(models, usage):
    done = answered(models, openai_reply("Paris") | {"usage": usage}, max_tokens=1000)
    assert (done.reply.text, done.meter.usage.cost_usd, done.ended[0].usd) == ("Paris", None, None)
    assert done.meter.spent_usd > 1000 * 10 / 1e6


def test_a_failed_try_keeps_its_tokens_and_its_place_in_the_conversation(models):
    answers = iter([(200, openai_reply("Par", "error")), "Paris"])
    models.answer = lambda call: next(answers)
    done = talk(models.agent(), attempts=2)
    assert (done.reply.text, done.meter.usage.output_tokens) == ("Paris", 200)
    assert [bool(message.call.error) for message in done.meter.conversation[1:]] == [True, False]


def test_a_call_that_may_have_been_billed_is_tried_only_as_often_as_there_are_attempts(models):
    models.answer = lambda call: None
    assert (talk(models.agent(), attempts=2).failure.is_final, len(models.calls)) == (True, 2)


def test_a_prompt_that_ollama_has_cut_is_an_error(models):
    usage = {"prompt_tokens": 4096, "completion_tokens": 5}
    body = openai_reply("Paris") | {"system_fingerprint": "fp_ollama", "usage": usage}
    assert "OLLAMA_CONTEXT_LENGTH" in answered(models, body, prompt="word " * 9000).failure.reason
    assert answered(models, body, prompt="word " * 9000, endings={"shortened prompt": "complete"}).reply.text == "Paris"


def test_a_model_is_priced_by_the_company_that_owns_its_address():
    used = Usage(input_tokens=1_000_000)
    assert Model(model="openai/deepseek-chat", base_url="https://api.deepseek.com/v1").priced(used).cost_usd > 0
    assert Model(model="openai/deepseek-chat", base_url="http://127.0.0.1:9/v1").priced(used).cost_usd is None


def test_openrouter_is_billed_as_it_states(models):
    body = openai_reply("Paris") | {"usage": {"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.25}}
    assert answered(models, body, "openrouter/vendor/m", price=None).meter.usage.cost_usd == 0.25


@pytest.mark.parametrize("last", [[], [{"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}]])
def test_a_stream_that_fails_part_way_is_not_billed_by_the_counts_that_opened_it(models, last):
    events = [
        {"type": "message_start", "message": anthropic_reply("", None) | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "word " * 5000}},
    ]
    done = answered(models, Stream(events + last), "anthropic/m")
    assert (done.outcome, done.ended[0].usd) == ("transient", None)


def gemini_chunk(text, used, **candidate):
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **candidate}],
        "usageMetadata": used,
    }


def test_only_the_last_of_geminis_usage_blocks_counts(models):
    early = {"promptTokenCount": 9, "toolUsePromptTokenCount": 50, "candidatesTokenCount": 2, "totalTokenCount": 61}
    last = {"promptTokenCount": 80, "candidatesTokenCount": 5, "totalTokenCount": 85}
    events = [gemini_chunk("Par", early), gemini_chunk("is", last, finishReason="STOP")]
    usage = answered(models, Stream(events), "google/m").meter.usage
    assert (usage.input_tokens, usage.output_tokens) == (80, 5)
    assert answered(models, Stream(events[:1]), "google/m").ended[0].usd is None


def test_claudes_compaction_is_billed_with_the_reply(models):
    reply = {"input_tokens": 200, "output_tokens": 8}
    compaction = {"type": "compaction", "input_tokens": 100, "cache_read_input_tokens": 50_000, "output_tokens": 120}
    body = anthropic_reply("Paris") | {"usage": reply | {"iterations": [compaction, reply | {"type": "message"}]}}
    usage = answered(models, body, "anthropic/m").meter.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (50_300, 50_000, 128)
