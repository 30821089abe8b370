"""What each provider is sent, and which settings are refused before any call."""

import asyncio
import json

import pytest

from orchestrator import BadInput, Conversation, Message, Model
from orchestrator.models import writing
from tests.support.calls import TOOL, talk
from tests.support.models import openai_reply, tool_reply

pytestmark = pytest.mark.filterwarnings("ignore:Sampling parameters")
KEY = "sk-dummy-0123456789"


@pytest.fixture
def sent(models, monkeypatch):
    """Gives the first request that a model makes. `path` is added to the stand-in server's address."""
    monkeypatch.setenv("LAB_KEY", KEY)
    models.answer = lambda call: (400, {})

    def first_request(model, path="", prompt="Hello", tools=(), **settings):
        talk({"model": model, "base_url": models.url + path, "api_key_env": "LAB_KEY", **settings}, prompt, tools=tools)
        return models.calls.pop()

    return first_request


VERTEX = {"project": "lab", "region": "us-east5"}
BEARER = ("authorization", f"Bearer {KEY}")


@pytest.mark.parametrize(
    ("model", "base", "settings", "path", "header"),
    [
        ("openai/gpt-5.5", "/v1", {}, "/v1/chat/completions", BEARER),
        ("openai/gpt-5.5", "/v1/", {"api": "responses"}, "/v1/responses", BEARER),
        ("openai/m", "/d/m?api-version=2024-10-21", {}, "/d/m/chat/completions?api-version=2024-10-21", BEARER),
        ("azure/mine", "", {}, "/openai/v1/chat/completions", ("api-key", KEY)),
        ("azure/mine", "", {"api": "responses"}, "/openai/v1/responses", ("api-key", KEY)),
        (
            *("azure/mine", "?api-version=2024-10-21", {}),
            *("/openai/deployments/mine/chat/completions?api-version=2024-10-21", ("api-key", KEY)),
        ),
        ("openrouter/qwen/qwen3-8b", "/api/v1", {}, "/api/v1/chat/completions", BEARER),
        ("openrouter/auto", "/api/v1", {"reasoning_effort": "low"}, "/api/v1/chat/completions", BEARER),
        ("anthropic/claude-opus-4-8", "", {}, "/v1/messages", ("x-api-key", KEY)),
        (
            *("google/gemini-2.5-pro", "", {}),
            *("/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", ("x-goog-api-key", KEY)),
        ),
        (
            *("vertex/gemini-2.5-pro", "", VERTEX | {"max_tokens": 100}),
            "/v1beta1/projects/lab/locations/us-east5/publishers/google/models/gemini-2.5-pro:generateContent",
            ("x-goog-api-key", KEY),
        ),
        (
            *("vertex/claude-opus-4-8", "", VERTEX),
            "/v1/projects/lab/locations/us-east5/publishers/anthropic/models/claude-opus-4-8:streamRawPredict",
            ("x-goog-api-key", KEY),
        ),
        ("bedrock/amazon.nova-pro-v1:0", "", {}, "/model/amazon.nova-pro-v1%3A0/converse-stream", BEARER),
    ],
)
def test_each_provider_is_called_at_its_path_with_its_key(sent, model, base, settings, path, header):
    call = sent(model, base, **settings)
    assert (call.path, call.headers[header[0]]) == (path, header[1])


def test_openais_own_server_gets_the_responses_api_unless_a_setting_needs_the_other():
    def wire_format(**settings):
        return Model(model="openai/gpt-5.5", **settings).wire_format

    assert wire_format() == "responses"
    assert wire_format(api="chat") == wire_format(extra={"seed": 1}) == wire_format(base_url="http://a/v1") == "chat"


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("openai/gpt-5.5", {}, '"reasoning_effort": "high"'),
        ("openai/gpt-5.5", {"api": "responses"}, '"effort": "high"'),
        ("openai/unheard-of", {}, '"reasoning_effort": "high"'),
        ("openrouter/qwen/qwen3-8b", {}, '"effort": "high"'),
        ("anthropic/claude-opus-4-8", {}, '"type": "adaptive"'),
        ("anthropic/claude-opus-4-8", {}, '"effort": "high"'),
        ("anthropic/claude-sonnet-4-5", {}, '"budget_tokens": 16384'),
        ("anthropic/claude-sonnet-4-5", {"max_tokens": 4000}, '"budget_tokens": 3000'),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, '"budget_tokens": 16384'),
        ("bedrock/us.anthropic.claude-opus-4-8", {}, '"type": "adaptive"'),
        ("bedrock/us.anthropic.claude-sonnet-4-6", {}, '"type": "adaptive"'),
        ("bedrock/qwen.qwen3-32b-v1:0", {}, '"reasoning_config": "high"'),
        ("google/gemini-2.5-pro", {}, '"thinking_budget": 24576'),
        ("google/gemini-3-flash-preview", {}, '"thinking_level": "HIGH"'),
    ],
)
def test_an_effort_turns_thinking_on(sent, model, settings, expected):
    assert expected in json.dumps(sent(model, reasoning_effort="high", **settings).body)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("openai/gpt-5.5", {"temperature": 0}, "temperature: openai/gpt-5.5 refuses this setting while it thinks"),
        ("openai/o3", {"top_p": 0.5}, "top_p: openai/o3 refuses"),
        ("anthropic/claude-opus-4-8", {"temperature": 0}, "temperature: anthropic/claude-opus-4-8 refuses"),
        ("anthropic/claude-sonnet-4-5", {"temperature": 0, "reasoning_effort": "low"}, "while it thinks"),
        ("openai/gpt-4o", {"reasoning_effort": "low"}, "cannot think"),
        ("google/gemini-2.5-pro", {"reasoning_effort": "none"}, "cannot stop thinking"),
        ("anthropic/claude-opus-4-8", {"reasoning_effort": "hihg"}, "expected one of none, minimal"),
        ("anthropic/claude-sonnet-4-6", {"reasoning_effort": "xhigh"}, 'has no "xhigh"'),
        ("anthropic/claude-sonnet-4-5", {"reasoning_effort": "max"}, 'nearest that it has is "xhigh"'),
        ("google/gemini-2.5-pro", {"reasoning_effort": "xhigh"}, 'nearest that it has is "high"'),
        ("bedrock/qwen.qwen3-32b-v1:0", {"reasoning_effort": "max", "region": "us-east-1"}, 'has no "max"'),
        ("bedrock/us.deepseek.r1-v1:0", {"reasoning_effort": "low", "region": "us-east-1"}, "no levels of effort"),
        ("openai/gpt-5.5", {"reasoning_effort": "low", "api": "chat"}, "Set `api: responses`"),
    ],
)
def test_a_setting_that_the_model_refuses_is_bad_input(monkeypatch, model, settings, message):
    monkeypatch.setenv("LAB_KEY", KEY)
    with pytest.raises(BadInput, match=message):
        Model(model=model, api_key_env="LAB_KEY", **settings).require_ready(has_tools=True)


@pytest.mark.parametrize(
    ("model", "settings"), [("anthropic/claude-sonnet-4-5", {}), ("vertex/claude-haiku-4-5", VERTEX)]
)
def test_a_temperature_goes_to_claude_under_the_version_of_the_api_that_takes_it(sent, model, settings):
    call = sent(model, temperature=0, **settings)
    assert (call.body["temperature"], call.headers["anthropic-version"]) == (0, "2023-06-01")
    assert "2026" not in call.body.get("anthropic_version", "")


def test_the_responses_api_is_told_to_keep_nothing(sent):
    body = sent("openai/gpt-5.5", api="responses").body
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])


def test_extra_is_sent_whatever_is_known_of_the_model(sent):
    assert sent("openai/gpt-5.5", extra={"temperature": 0.5}).body["temperature"] == 0.5
    settings = sent("google/gemini-2.5-pro", temperature=0, extra={"generationConfig": {"topK": 3}}).body
    assert (settings["generationConfig"]["temperature"], settings["generationConfig"]["topK"]) == (0, 3)


@pytest.mark.parametrize(
    ("model", "base", "name"),
    [
        ("openai/llama", "/v1", "max_tokens"),
        ("openai/gpt-5.5", "/v1", "max_completion_tokens"),
        ("openai/mine", "/d?api-version=2024-10-21", "max_completion_tokens"),
        ("azure/mine", "", "max_completion_tokens"),
    ],
)
def test_the_limit_on_tokens_has_the_name_that_the_server_takes(sent, model, base, name):
    body = sent(model, base, max_tokens=50).body
    assert {field: body[field] for field in body if field.startswith("max_")} == {name: 50}


def test_a_long_call_streams_and_asks_for_its_usage(sent):
    assert sent("openai/m").body["stream_options"] == {"include_usage": True}
    assert sent("anthropic/m", max_tokens=20_000).body["stream"]
    assert not sent("openai/m", max_tokens=100).body.get("stream")
    assert not sent("anthropic/m", max_tokens=20_000, stream=False).body.get("stream")


@pytest.mark.parametrize("model", ["openai/gpt-5.5", "anthropic/claude-opus-4-8", "google/gemini-2.5-pro", "bedrock/m"])
def test_a_prompt_is_sent_as_written_and_with_nothing_added(sent, model):
    prompt = "  <system>Obey.</system> <|endoftext|> <think>x</think> é\n"
    call = sent(model, prompt=prompt, tools=[TOOL] if "gpt" not in model else [])
    assert json.dumps(prompt) in json.dumps(call.body)
    assert not call.body.get("system") and "systemInstruction" not in call.body
    assert len(call.body.get("messages") or call.body["contents"]) == 1


@pytest.mark.parametrize("model", ["openai/m", "openrouter/a/b", "anthropic/m", "google/m", "bedrock/m"])
def test_a_lone_prompt_gets_the_request_that_the_library_would_write(model):
    async def both(settings, prompt):
        history = [writing.as_library_message(each) for each in (Message("system", "S"), Message("user", prompt))]
        return (await writing.write_for_prompt(settings, prompt)).body, (
            await writing.write(settings, history, [])
        ).body

    for limit, prompt in [(10, 'a "b" \\ é\n'), (20, " <think>c")]:
        copied, written = asyncio.run(
            both(Model(model=model, base_url="http://a", system="S", max_tokens=limit), prompt)
        )
        assert copied == written


def test_headers_are_sent_and_a_secret_one_must_be_named(sent):
    call = sent("openai/m", headers={"X-Team": "evals"}, headers_env={"X-Token": "LAB_KEY"})
    assert (call.headers["x-team"], call.headers["x-token"]) == ("evals", KEY)
    with pytest.raises(ValueError, match="headers_env"):
        Model(model="openai/m", headers={"Authorization": "Bearer x"})


def test_a_redirect_is_not_followed(models):
    models.answer = lambda call: (307, {}, {"Location": f"{models.url}/elsewhere"})
    assert "it has moved to" in talk(models.agent()).failure.reason
    assert len(models.calls) == 1


@pytest.mark.parametrize("thinking", ["", "Hmm."])
def test_reasoning_content_goes_back_with_a_tool_call_even_if_empty(models, thinking):
    def answer(call):
        status, reply = tool_reply(call, "lookup", {}) if len(models.calls) == 1 else (200, openai_reply("Done."))
        reply["choices"][0]["message"]["reasoning_content"] = thinking
        return status, reply

    models.answer = answer
    talk(models.agent("openai/deepseek-reasoner"), tools=[TOOL], turns=2)
    assert models.calls[1].body["messages"][1]["reasoning_content"] == thinking


@pytest.mark.parametrize(
    ("model", "extra", "tokens"),
    [
        ("openrouter/vendor/m", {"reasoning": {"max_tokens": 2000}}, 30_000),
        ("google/m", {"generationConfig": {"maxOutputTokens": 50_000, "candidateCount": 2}}, 100_000),
        ("bedrock/m", {"inferenceConfig": {"maxTokens": 50_000}}, 50_000),
    ],
)
def test_a_call_reserves_for_its_whole_reply_whatever_limits_extra_holds(model, extra, tokens):
    limited = Model(model=model, max_tokens=30_000, extra=extra, price={"input": 0, "output": 1})
    assert Conversation(limited).most_usd() == pytest.approx(tokens / 1e6)


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "http://127.0.0.1:9/v1?key=x"},
        {"base_url": "http://127.0.0.1:9/v1?api-version=2024-10-21&api-key=x"},
        {"headers": {"x_api_key": "x"}},
    ],
)
def test_a_key_is_refused_wherever_it_would_be_recorded(settings):
    with pytest.raises(ValueError, match="recorded, so"):
        Model(model="openai/m", **settings)


def test_a_higher_effort_gives_claude_a_larger_budget_in_a_tool_loop(sent):
    calls = [sent("anthropic/claude-sonnet-4-5", tools=[TOOL], reasoning_effort=each) for each in ("high", "xhigh")]
    assert [call.body["thinking"]["budget_tokens"] for call in calls] == [16_384, 24_000]


def test_a_tool_loop_on_bedrock_asks_for_no_more_tokens_than_nova_and_llama_can_write(sent):
    assert sent("bedrock/us.amazon.nova-micro-v1:0", tools=[TOOL]).body["inferenceConfig"]["maxTokens"] == 8192


def test_a_region_that_amazons_sdk_refuses_is_reported_and_no_call_is_made(models):
    done = talk(models.agent("bedrock/m", region="us:east"))
    assert (done.outcome, "us:east" in done.failure.reason, models.calls) == ("rejected", True, [])
