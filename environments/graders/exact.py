"""Grades by exact match."""

import unicodedata

from environments.graders import answers
from orchestrator import Inputs, Outcome


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def match(given: Inputs) -> Outcome:
    """Scores 1 if the whole reply, or its last `<answer>` block, is the truth but for white space. Case counts."""
    reply, truth = _normal(answers.delivered(given)), _normal(given.hidden["answer"])
    answer = reply if (tagged := answers.tagged(reply)) is None else tagged
    if truth in (reply, answer):
        return Outcome.scored(1)
    if not answer:
        return Outcome.failed(answers.missing(given))
    return Outcome.scored(0, f"expected {truth[:100]!r}, got {answer[:100]!r}")
