"""The graders on labelled replies: the short ones in data/, and real models' where they are at hand."""

import json
from pathlib import Path

import pytest

from benchmarks.grading import MISLABELLED, TARGETS, ours, tally
from tests.support.machine import CHECKOUT

REPLIES = CHECKOUT.parent / "shared" / "data" / "replies"
needs_replies = pytest.mark.skipif(
    not REPLIES.is_dir(), reason="the real replies are outside data, and are not beside this checkout"
)


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def test_every_short_reply_gets_its_label():
    found = tally(rows(Path(__file__).with_name("data") / "small-failures.jsonl"), ours)
    assert [row["id"] for row in found.missed + found.false_accepts] == []


@needs_replies
@pytest.mark.parametrize(
    "name", ["gsm8k", "math-qwen", "math500-self", "mmlu-pro", "physics-formula", "physics-quantity"]
)
def test_real_replies_are_accepted_if_right_and_never_if_wrong(name):
    replies = rows(REPLIES / f"{name}.jsonl")
    found = tally(replies, ours)
    assert {row["id"] for row in found.false_accepts} == MISLABELLED.get(name, set())
    assert 1 - len(found.missed) / sum(row["expected"] == "right" for row in replies) >= TARGETS.get(name, 0.9)
