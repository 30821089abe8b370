"""Conversations, as a sweep keeps them and the commands show them."""

import io
import json

import PIL.Image
import pytest

import orchestrator
from orchestrator import File, Message, ModelCall
from orchestrator.store import transcripts
from orchestrator.text.redaction import Redactor
from orchestrator.worker import conversations
from tests.support.lab import verdicts
from tests.support.models import tool_reply

DEBATER = """
    from orchestrator import Agent, Conversation, Message, Model, Output

    class Debater(Agent):
        model: Model

        async def solve(self, task):
            talk = Conversation(self.model, [Message("user", task.prompt)])
            await talk.reply()
            talk.add(Message("user", f"Are you sure? {task.prompt}"))
            return Output((await talk.reply()).text, conversation=[Message("system", "The debate ended.")])
    """


def settings_of(models, **settings):
    return {name: value for name, value in models.agent(**settings).items() if name != "kind"}


def conversation(agent, step=0):
    return orchestrator.show("exp.yaml", agent, "t0")[0]["steps"][step]["conversation"]


def test_a_plug_ins_calls_are_metered_and_kept_and_it_can_add_to_them(lab, models, warm_ray):
    lab.questions(1)
    lab.write("debater.py", DEBATER)
    lab.experiment({"mine": {"kind": "./debater.py:Debater", "model": settings_of(models)}})
    assert verdicts(orchestrator.run("exp.yaml"), "score", "cost_usd") == {("mine", "t0"): (1, 0.004)}
    kept = conversation("mine")
    assert [message["role"] for message in kept] == ["user", "assistant", "user", "assistant", "system"]
    call = kept[1]["call"]
    assert (call["finish_reason"], call["usage"]["cost_usd"], call["seconds"] > 0) == ("stop", 0.002, True)
    assert json.loads(call["raw"])["choices"][0]["message"]["content"] == "0"


def test_a_plug_ins_calls_stop_at_the_budget(lab, models, warm_ray):
    lab.questions(20)
    lab.write("debater.py", DEBATER)
    agent = {"kind": "./debater.py:Debater", "model": settings_of(models, max_tokens=100)}
    lab.experiment({"mine": agent}, limits={"budget_usd": 0.02})
    statuses = orchestrator.run("exp.yaml")["status"].to_pylist()
    assert ({"scored", "pending"} == set(statuses), 0 < 0.002 * len(models.calls) <= 0.02) == (True, True)


def test_new_settings_of_a_model_stay_out_of_a_plug_ins_key_until_they_are_used():
    released = {"model", "base_url", "api_key_env", "price", "system", "temperature", "top_p", "max_tokens"}
    assert set(orchestrator.Model(model="openai/m").model_dump()) == released | {"reasoning_effort", "extra"}


@pytest.mark.needs("bwrap")
def test_a_tool_loop_and_its_judge_are_kept_and_export_as_atif(lab, models, warm_ray):
    def answer(call):
        if call.body["model"] == "judge":
            return "It agrees.\nVERDICT: CORRECT"
        return "0" if call.body["messages"][1:] else tool_reply(call, "shell", {"command": "echo hello"})

    models.answer = answer
    PIL.Image.new("RGB", (4, 4)).save(lab.folder / "dot.png")
    lab.jsonl("questions.jsonl", [{"id": "t0", "question": "Say 0", "answer": "0", "image": "dot.png"}])
    judged = {"kind": "questions", "path": "questions.jsonl", "grader": "judge", "columns": {"images": "image"}}
    lab.experiment(
        {"a/b": models.agent("anthropic/m", tools=["shell"])},
        {"sums": judged | {"judge": settings_of(models, model="openai/judge")}},
    )
    orchestrator.run("exp.yaml")
    lab.command("gc", "exp.yaml", "--yes")
    asked, called, result, replied = conversation("a/b")
    assert PIL.Image.open(asked["content"][0]["picture"]).size == (4, 4)
    assert called["tool_calls"] == [result["answers"]] and result["answers"]["arguments"] == {"command": "echo hello"}
    assert (result["content"], replied["thinking"], replied["content"]) == (["hello\n"], "Hmm.", ["0"])
    assert "It agrees." in conversation("a/b", step=1)[-1]["content"][0]

    lab.command("export", "exp.yaml", "out", "--format", "atif")
    (path,) = lab.folder.glob("out/sums/*/t0.0.json")
    trajectory = json.loads(path.read_text())
    user, caller, last = trajectory["steps"]
    assert (path.parent / user["message"][0]["source"]["path"]).read_bytes() == (lab.folder / "dot.png").read_bytes()
    assert caller["observation"]["results"] == [{"source_call_id": "call-1", "content": "hello\n"}]
    assert (last["reasoning_content"], trajectory["final_metrics"]["total_cost_usd"]) == ("Hmm.", 0.004)


def test_a_secret_that_a_stream_has_split_is_not_kept_in_the_raw_record(monkeypatch):
    monkeypatch.setenv("LAB_CREDENTIAL", "sk-dummy-0123456789")
    raw = 'data: {"text": "sk-dummy-"}\n\ndata: {"text": "0123456789"}\n\n'
    said = Message("assistant", "sk-dummy-0123456789", call=ModelCall(model="m", raw=raw))
    (kept,) = conversations.storable([said], Redactor(["LAB_CREDENTIAL"]))
    assert (kept.text, kept.call.raw) == ("[LAB_CREDENTIAL]", "")


@pytest.mark.parametrize("wrong", ["Hello", Message("robot"), Message("user", [1]), Message("user", thinking=None)])
def test_a_malformed_conversation_is_refused(wrong):
    with pytest.raises(TypeError, match="conversation"):
        conversations.storable([wrong], Redactor([]))


@pytest.mark.parametrize("text", ["", "printed", "\0conversation 1 []\nnot one"])
def test_a_transcript_comes_back_as_it_was_stored(text):
    PIL.Image.new("RGB", (4, 4)).save(stream := io.BytesIO(), "PNG")
    picture = File.of(stream.getvalue())
    for messages in ([], [Message("user", ["Look: é", picture], tool_calls=[])]):
        decoded = transcripts.decode(transcripts.encode(text, messages), {picture.digest: picture}.get)
        assert (decoded.text, list(decoded.messages)) == (text, messages)
