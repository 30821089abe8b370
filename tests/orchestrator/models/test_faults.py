import email.utils
import time

import pytest

from orchestrator.models.endpoint import Endpoint
from orchestrator.models.faults import from_status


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
    ],
)
def test_a_fault_is_known_by_what_should_happen_next(status, body, kind):
    assert from_status(status, body, {}).kind == kind


def test_retry_after_may_be_seconds_milliseconds_a_date_or_nonsense():
    def wait(headers):
        return from_status(429, "", headers).retry_after

    assert [wait({"retry-after": text}) for text in ("2", "0.5", "soon", "-1", "1.2.3")] == [2, 0.5, 0, 0, 0]
    assert wait({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert 900 < wait({"retry-after": email.utils.formatdate(time.time() + 1000, usegmt=True)}) <= 1000


def test_a_providers_usual_key_goes_to_another_host_only_when_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    addresses = [None, "https://api.openai.com/v1", "http://127.0.0.1:9/v1", "https://other.invalid/v1"]
    assert [Endpoint(model="openai/m", base_url=url).key for url in addresses] == ["ours", "ours", "ours", "none"]
    assert Endpoint(model="openai/m", base_url=addresses[-1], api_key_env="OPENAI_API_KEY").key == "ours"
