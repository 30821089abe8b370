"""Exact match."""

import unicodedata

from orchestrator import Inputs, Outcome


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def match(given: Inputs) -> Outcome:
    """The whole reply, or its last `<answer>` block, equals the truth but for white space. Letter case counts."""
    reply, truth = _normal(given.reply.text), _normal(given.hidden["answer"])
    _, tag, rest = reply.rpartition("<answer>")
    answer = rest.partition("</answer>")[0].strip() if tag else reply
    if truth in (reply, answer):
        return Outcome.scored(1)
    if not answer:
        return Outcome.failed("no answer was delivered")
    return Outcome.scored(0, f"expected {truth[:100]!r}, got {answer[:100]!r}")
