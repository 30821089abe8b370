"""`doctor --call`, and the models that the README and the starter experiments name."""

import re

import pytest
import yaml

from orchestrator import Model
from tests.support.machine import CHECKOUT
from tests.support.models import tool_reply


@pytest.mark.slow
@pytest.mark.needs("bwrap")
def test_doctor_calls_each_agent_and_judge_once_and_shows_what_came_back(lab, models):
    def answer(call):
        if call.body["model"] == "gone":
            return 404, {"error": {"code": "model_not_found"}}
        if call.body.get("tools"):
            return "It is turquoise." if call.body["messages"][1:] else tool_reply(call, "lookup", {"name": "colour"})
        return "391"

    models.answer = answer
    judge = {name: value for name, value in models.agent("openai/judge").items() if name != "kind"}
    lab.questions(1)
    lab.experiment(
        {"loop": models.agent("anthropic/m", tools=["shell"]), "gone": models.agent("openai/gone")},
        {"sums": {"kind": "questions", "path": "questions.jsonl", "grader": "judge", "judge": judge}},
    )
    printed = lab.command("doctor", "exp.yaml", "--call", status=1).stdout
    assert [call.body["model"] for call in models.calls] == ["m", "m", "gone", "judge"]
    for shown in ("It is turquoise.", "Hmm.", "391", "1,000", "$0.0020", "FAILED", "model_not_found"):
        assert shown in printed
    assert not (lab.folder / "results").exists()


def models_named(node):
    if isinstance(node, dict):
        if "/" in str(node.get("model")) or node.get("kind") in ("claude-code", "codex", "gemini-cli"):
            yield node
        for value in node.values():
            yield from models_named(value)


def test_the_models_in_the_examples_are_current_and_take_their_settings(monkeypatch):
    from pydantic_ai.providers import infer_provider_class

    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")]
    texts = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    texts += [path.read_text() for path in CHECKOUT.glob("experiments/*.yaml")]
    named = [model for text in texts if "model: " in text for model in models_named(yaml.safe_load(text))]
    assert len(named) > 15
    monkeypatch.setenv("LAB_KEY", "dummy")
    for written in named:
        vendor = {"claude-code": "anthropic/", "codex": "openai/", "gemini-cli": "google/"}.get(written.get("kind"), "")
        provider, _, name = (vendor + written["model"]).partition("/")
        if provider in ("openai", "anthropic", "google"):
            assert not (infer_provider_class(provider).model_profile(name) or {}).get("deprecation"), written
        settings = {key: value for key, value in written.items() if key in Model.model_fields}
        swept = [{key: each} for key, value in settings.items() if "sweep" in str(value) for each in value["sweep"]]
        for variant in swept or [{}]:
            variant |= {"model": f"{provider}/{name}", "api_key_env": "LAB_KEY", "headers_env": {}}
            Model(**settings | variant).require_ready(has_tools=bool(written.get("tools")))
