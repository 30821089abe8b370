"""The programs' own recorded output."""

from pathlib import Path

import pytest

from orchestrator import Usage
from orchestrator.agents.coding.claude import ClaudeCode
from orchestrator.agents.coding.codex import Codex
from orchestrator.agents.coding.gemini import GeminiCli

DATA = Path(__file__).parent / "data"
AGENTS = {"claude": ClaudeCode, "codex": Codex, "gemini": GeminiCli}
ONE_CLAUDE_CALL = Usage(input_tokens=1300, cached_tokens=200, cache_write_tokens=100, output_tokens=50)
TWO_CLAUDE_CALLS = Usage(input_tokens=2600, cached_tokens=400, cache_write_tokens=200, output_tokens=100)


def account(name, keep=slice(None)):
    text = "".join((DATA / name).read_text().splitlines(keepends=True)[keep])
    return AGENTS[name.replace(".", "-").split("-")[0]].read_report(*(("", text) if "stderr" in name else (text, "")))


@pytest.mark.parametrize(
    ("name", "usage"),
    [
        ("claude-stream.out", TWO_CLAUDE_CALLS),
        ("claude-json.out", TWO_CLAUDE_CALLS),
        ("codex.out", Usage(input_tokens=2000, cached_tokens=400, output_tokens=100)),
        ("gemini-stream.out", Usage(input_tokens=2000, cached_tokens=400, output_tokens=120)),
        ("gemini-json.out", Usage(input_tokens=2000, cached_tokens=400, output_tokens=120)),
    ],
)
def test_a_finished_run(name, usage):
    assert account(name) == ("Done.", usage, True, {}, "")


@pytest.mark.parametrize("name", ["claude-json-http400.out", "codex-http400.out", "gemini-json-http400.stderr"])
def test_a_providers_error(name):
    found = account(name)
    assert (found.reply, found.finished, found.stopped, "mock failure" in found.error) == ("", False, {}, True)


@pytest.mark.parametrize(
    ("name", "limit"), [("claude-budget.out", "cost_limit"), ("claude-maxturns.out", "turn_limit")]
)
def test_a_limit_of_the_programs_own(name, limit):
    found = account(name)
    assert (list(found.stopped), found.usage, found.error) == ([limit], ONE_CLAUDE_CALL, "")


@pytest.mark.parametrize("name", ["claude-stream.out", "codex.out", "gemini-stream.out"])
def test_a_run_that_was_cut_short_keeps_its_last_words(name):
    assert account(name, slice(-1))[:3] == ("Done.", None, False)


def test_our_price_for_claudes_tokens_is_the_one_that_it_reports():
    assert ClaudeCode(model="claude-sonnet-4-5").priced(TWO_CLAUDE_CALLS).cost_usd == pytest.approx(0.00837)
