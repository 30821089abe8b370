"""Replaying a log of Inspect AI. The samples have the fields that Inspect 0.3.298 writes, less those not read."""

import json
import sys

import pytest

from environments.questions import Questions
from orchestrator import BadInput, Output
from orchestrator.agents.replay import Replay

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile


def sample(number, question, content, epoch=1, **more):
    output = {"choices": [{"message": {"role": "assistant", "content": content}}]}
    return {"id": number, "epoch": epoch, "input": question, "target": question[-1], "output": output, **more}


@pytest.fixture
def log(tmp_path):
    samples = [
        sample(1, "Say b", [{"type": "reasoning", "reasoning": "Hmm."}, {"type": "text", "text": "b"}]),
        sample(1, "Say b", "attachment://1", epoch=2, attachments={"1": "a long reply"}),
        sample(2, "Say a", "", error={"message": "RateLimitError"}),
    ]
    with zipfile.ZipFile(tmp_path / "run.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", "{}")
        for each in samples:
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
    return tmp_path / "run.eval"


def test_replies_find_their_questions_whatever_the_other_tool_called_them(log):
    rows = [{"id": 1, "question": "Say a", "answer": "a"}, {"id": 2, "question": "Say b", "answer": "b"}]
    errored, answered = Questions(rows=rows, instructions="Be brief.").tasks()
    reply = Replay(path=log).replies(["sums"], [errored, answered])
    assert [reply(answered, 0), reply(answered, 1)] == [Output("b"), Output("a long reply")]
    assert reply(errored, 0).status == "error"


def test_a_damaged_log_is_bad_input(log):
    log.write_bytes(log.read_bytes()[:-40])
    with pytest.raises(BadInput, match="not a readable log of Inspect AI"):
        Replay(path=log).replies(["sums"], [])
