import email.utils
import time

import pytest

from orchestrator.models.context_errors import RequestSize
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.faults import from_status

LONG, SHORT = RequestSize(1_000_000, 16_384), RequestSize(40, 200_000)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, "Rate limit reached for requests", "throttled"),
        (429, '{"code": "insufficient_quota"}', "rejected"),
        (529, "Overloaded", "transient"),
        (400, "Your credit balance is too low", "rejected"),
        (400, "API key not valid. Please pass a valid API key.", "rejected"),
        (400, "prompt is too long: 250000 tokens > 200000 maximum", "overlong"),
        (400, "the request exceeds the available context size", "overlong"),
        (400, "The input token count exceeds the maximum number of tokens allowed", "overlong"),
        (400, "'max_tokens' is too large: 9000. This model's maximum context length is 4096", "invalid"),
        (400, "maximum context length is 8192 tokens (100 in the messages, 16384 in the completion)", "invalid"),
        (400, "maximum context length is 8192 tokens (9000 in the messages, 16 in the completion)", "overlong"),
        (413, "<html>Request Entity Too Large</html>", "invalid"),
        (400, '{"code": "content_policy_violation"}', "refused"),
        (400, "Unsupported value: 'temperature'", "invalid"),
        (400, "You have reached your specified API usage limits. You will regain access on 2027-01-01", "rejected"),
        (400, '{"code": "content_filter_error", "message": "The contents are not filtered"}', "transient"),
        (400, "The content filter is currently unavailable", "transient"),
        (403, '{"message": "Your input was flagged", "metadata": {"flagged_input": "..."}}', "refused"),
        (403, "Forbidden", "rejected"),
    ],
)
def test_a_fault_is_known_by_what_should_happen_next(status, body, kind):
    assert from_status(status, body, {}, LONG, {}).kind == kind


@pytest.mark.parametrize(
    "body",
    [
        "This endpoint's maximum context length is 131072 tokens. However, you requested about 200010 tokens "
        "(10 of text input, 200000 in the output).",
        "`max_tokens` must be less than or equal to `32768`, which is less than the `context_window` for this model",
        "Requested token count exceeds the model's maximum context length of 32768 tokens. You requested a total of "
        "200010 tokens: 10 tokens from the input messages and 200000 tokens for the completion.",
        "Please reduce the length of the messages or completion.",
        "prompt is too long",
        "prompt is too long: 250000 tokens > 200000 maximum",
    ],
)
def test_a_short_prompt_is_never_overlong(body):
    failure = from_status(400, body, {}, SHORT, {})
    assert (failure.kind, "lower max_tokens" in failure.reason) == ("invalid", True)


def test_an_unknown_error_counts_against_the_agent_only_if_the_user_says_so():
    assert "endings:" in from_status(400, "Policy 7 forbids this", {}, SHORT, {}).reason
    assert from_status(400, "Policy 7 forbids this", {}, SHORT, {"Policy 7": "refused"}).kind == "refused"


def test_retry_after_may_be_seconds_milliseconds_a_date_or_nonsense():
    def wait(headers):
        return from_status(429, "", headers, SHORT, {}).retry_after

    assert [wait({"retry-after": text}) for text in ("2", "0.5", "soon", "-1", "1.2.3")] == [2, 0.5, 0, 0, 0]
    assert wait({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert 900 < wait({"retry-after": email.utils.formatdate(time.time() + 1000, usegmt=True)}) <= 1000


def test_a_providers_usual_key_goes_to_another_host_only_when_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    addresses = [None, "https://api.openai.com/v1", "http://127.0.0.1:9/v1", "https://other.invalid/v1"]
    assert [Endpoint(model="openai/m", base_url=url).key for url in addresses] == ["ours", "ours", "ours", "none"]
    assert Endpoint(model="openai/m", base_url=addresses[-1], api_key_env="OPENAI_API_KEY").key == "ours"


@pytest.mark.parametrize(
    "body",
    [
        "Your organization must be verified to stream this model.",
        "Unrecognized request argument supplied: stream_options",
        "This model doesn't support tool use in streaming mode.",
    ],
)
def test_a_server_that_will_not_stream_is_met_with_the_setting_that_turns_it_off(body):
    assert "`stream: false`" in from_status(400, body, {}, SHORT, {}).reason
