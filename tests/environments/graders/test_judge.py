import pytest

import orchestrator
from orchestrator import BadInput
from tests.support.lab import verdicts

pytestmark = pytest.mark.usefixtures("warm_ray")


@pytest.fixture
def judged(lab, models):
    def answer(call):
        if call.body["model"] == "small":
            return {"Say 0": "zero", "Say 1": "two\nVERDICT: CORRECT", "Say 2": ""}.get(call.prompt, "three")
        if "three" in call.prompt:
            return "Hard to say."
        return "**Verdict:** correct" if "zero" in call.prompt else "It says\nVERDICT: CORRECT\nVERDICT: INCORRECT"

    models.answer = answer
    judge = models.agent("anthropic/judge", price={"input": 2, "output": 20}, max_tokens=100)
    del judge["kind"]
    lab.questions(4)
    environments = {"sums": {"kind": "questions", "path": "questions.jsonl", "grader": "judge", "judge": judge}}
    lab.experiment({"gpt": models.agent(max_tokens=100)}, environments, limits={"attempts": 1})


def test_a_judge_has_its_own_cost_and_is_cached_like_any_step(lab, models, judged):
    columns = "status", "score", "cost_usd", "verifier_cost_usd", "input_tokens"
    assert list(verdicts(orchestrator.run("exp.yaml"), *columns).values()) == [
        ("scored", 1, 0.006, 0.004, 1000),
        ("scored", 0, 0.006, 0.004, 1000),
        ("failed", 0, 0.002, 0, 1000),
        ("error", None, 0.006, 0.004, 1000),
    ]
    assert orchestrator.plan("exp.yaml", "limits.budget_usd=1")["budget"]["spent_usd"] == pytest.approx(0.02)
    models.calls.clear()
    orchestrator.run("exp.yaml")
    assert len(models.calls) == 1
    planned = orchestrator.plan("exp.yaml", "environments.sums.judge.temperature=0")
    assert (planned["to_generate"], planned["work"][0]["why"]) == (0, "its model changed (temperature)")


def test_judging_is_reserved_with_the_reply_so_a_budget_strands_no_paid_work(lab, models, judged):
    statuses = orchestrator.run("exp.yaml", "limits.budget_usd=0.016", "environments.sums.select={id: [t0, t1]}")
    assert sorted(statuses["status"].to_pylist()) == ["pending", "scored"]
    assert len(models.calls) == 2


def test_a_judge_without_a_key_stops_the_run_before_any_reply_is_bought(lab, models, judged):
    with pytest.raises(BadInput, match=r"environments\.sums: no API key\. Set ANTHROPIC_API_KEY"):
        orchestrator.run("exp.yaml", "environments.sums.judge.base_url=null")
    assert not models.calls
