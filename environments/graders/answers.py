"""What every grader needs: the text that an agent delivered, the acceptable truths, and the wording of a verdict."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from orchestrator import Inputs, Outcome, Output

_LONGEST_SHOWN = 200
_LONGEST_KEPT = 10_000


class Grade(NamedTuple):
    """How a reply compares with one truth."""

    right: bool
    extracted: str
    """The answer as it was read. Empty if the reply gives none."""
    why: str = ""
    unparseable: bool = False
    """Whether the reply gives no answer that can be compared."""
    undecided: bool = False
    """Whether the grader could not tell, which is no fault of the agent's."""
    metrics: Mapping[str, float] = {}
    data: Mapping[str, str] = {}
    """Further evidence to keep beside `extracted`."""


def no_answer(why: str) -> Grade:
    return Grade(False, "", why, unparseable=True)


def delivered(given: Inputs) -> str:
    """The reply; or, if the step's settings name a `file`, that file's text, which is empty if there is none."""
    if not (name := given.settings.get("file")):
        return given.reply.text
    file = given.reply.files.get(name)
    return file.read_bytes().decode("utf-8-sig", errors="replace") if file else ""


def truths(given: Inputs) -> list[str]:
    """The acceptable truths. The task's hidden `answer` is one string, or a list of which any one is right."""
    answer = given.hidden["answer"]
    return [answer] if isinstance(answer, str) else list(answer)


def missing(given: Inputs, expected: list[str]) -> Outcome:
    """The outcome of a trial that delivered nothing."""
    name = given.settings.get("file")
    reason = f"{name} was not delivered, or is empty" if name else reason_for(expected, "", "nothing was delivered")
    return Outcome.failed(reason, output=evidence(""))


def graded(given: Inputs, grade: Callable[[str, str], Grade]) -> Outcome:
    """The outcome of a trial, from `grade(truth, reply)` on each acceptable truth until one is right."""
    reply, expected = delivered(given), truths(given)
    if not reply.strip():
        return missing(given, expected)
    grades = []
    for truth in expected:
        grades.append(grade(truth, reply))
        if grades[-1].right:
            break
    return outcome_of(best(grades), expected)


def best(grades: list[Grade]) -> Grade:
    """The grade that counts among those against several truths: a right one, an undecided one, or else a wrong one."""
    return max(grades, key=lambda each: (each.right, each.undecided, not each.unparseable, sum(each.metrics.values())))


def outcome_of(grade: Grade, expected: list[str]) -> Outcome:
    """The outcome for a grade. Its reason shows the truths and the answer as read."""
    reason, output = reason_for(expected, grade.extracted, grade.why), evidence(grade.extracted, **grade.data)
    if grade.undecided:
        return Outcome.error(f"undecided: {reason}", retry=False, output=output)
    if grade.unparseable:
        return Outcome.failed(f"unparseable: {reason}", metrics=grade.metrics, output=output)
    return Outcome.scored(grade.right, reason, metrics=grade.metrics, output=output)


def reason_for(expected: list[str], extracted: str, why: str = "") -> str:
    """A verdict's reason, such as `expected 18, got 26: their values differ`. Long texts are shortened."""
    reason = f"expected {_shown(' or '.join(expected))}, got {_shown(extracted) or 'no answer'}"
    return f"{reason}: {why}" if why else reason


def evidence(extracted: str, transcript: str = "", **data: str) -> Output:
    """The output of a grading step, which keeps the answer as read; of a very long one, the end."""
    return Output(data={"extracted": _encodable(extracted[-_LONGEST_KEPT:]), **data}, transcript=transcript)


def _shown(text: str) -> str:
    half = _LONGEST_SHOWN // 2
    short = text if len(text) <= _LONGEST_SHOWN else f"{text[:half]} … {text[-half:]}"
    return _encodable(" ".join(short.split()))


def _encodable(text: str) -> str:
    """The text with `?` for any half of a surrogate pair, which JSON can carry but the store cannot."""
    return text.encode(errors="replace").decode()
