"""How many real replies the graders accept, rightly and wrongly, beside Math-Verify on the same replies.

Usage, from the root of the checkout, in a venv made from benchmarks/requirements-checker.txt:

    python -m benchmarks.grading FOLDER [--no-peer] [--list]

FOLDER holds JSONL files whose rows have `id`, `grader`, `reference`, `answer` and `expected` (`right` or `wrong`).
Exits with 1 if a target is missed.
"""

import argparse
import json
import logging
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from actors.symbolic import Checker
from environments.graders.table import GRADERS
from environments.questions import Questions
from orchestrator import AGENT, Inputs, Outcome, Output

TARGETS = {
    "gsm8k": 0.99,
    "math-qwen": 0.99,
    "mmlu-pro": 0.99,
    "physics-formula": 0.92,
    "math500-self": 1,
    "small-failures": 1,
}
"""The least share of right answers to accept, by file. No file may have a false accept."""
MISLABELLED = {"math-qwen": {f"3-{repeat}" for repeat in range(8)}}
"""Rows labelled wrong whose reply boxes the truth, `4:30 p.m.`, which their source's grader read as `4:30p..`.

They are counted as labelled, but do not miss the target.
"""
Row = dict[str, Any]
_CHECKER = Checker()


class Tally(NamedTuple):
    missed: list[Row]
    """The right answers that were not accepted."""
    false_accepts: list[Row]
    cpu_seconds: float


def outcome_of(row: Row) -> Outcome:
    """The outcome of the row's grader, with its default settings. A truth that it refuses is an error."""
    grader, choices = GRADERS[row["grader"]], row.get("choices", [])
    if problem := grader.problem_with(row["reference"], choices):
        return Outcome.error(problem)
    step = grader.step(Questions.model_construct())
    outputs, hidden = {AGENT: Output(row["answer"])}, {"answer": row["reference"], "choices": choices}
    outcome = step.function(Inputs(outputs=outputs, hidden=hidden, settings=step.settings, resource=_CHECKER))
    assert isinstance(outcome, Outcome)
    return outcome


def ours(row: Row) -> bool:
    return outcome_of(row).score == 1


def math_verify(row: Row) -> bool:
    """Math-Verify's verdict, with its default extraction, or with its extraction of strings for a choice."""
    from math_verify import StringExtractionConfig, parse, verify

    if row["grader"] == "choice":
        letters = [StringExtractionConfig(strings=tuple("ABCDEFGHIJ"))]
        # It does not find a letter in brackets, which is how MMLU-Pro's replies give theirs.
        reply = re.sub(r"\(([A-J])\)", r"\1", row["answer"])
        return bool(verify(parse(row["reference"], letters), parse(reply, letters)))
    return bool(verify(parse(f"${row['reference']}$"), parse(row["answer"])))


def tally(rows: list[Row], accepts: Callable[[Row], bool]) -> Tally:
    start = time.process_time()
    mistakes = [row for row in rows if accepts(row) != (row["expected"] == "right")]
    missed = [row for row in mistakes if row["expected"] == "right"]
    return Tally(missed, [row for row in mistakes if row["expected"] != "right"], time.process_time() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-peer", action="store_true", help="leave out Math-Verify")
    parser.add_argument("--list", action="store_true", help="print each of our mistakes")
    options = parser.parse_args()
    logging.disable(logging.ERROR)
    graders = {"Benchgrid": ours} if options.no_peer else {"Benchgrid": ours, "Math-Verify": math_verify}
    failed = False
    for path in sorted(options.folder.glob("*.jsonl")):
        rows = [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]
        right = sum(row["expected"] == "right" for row in rows)
        for name, accepts in graders.items():
            missed, false_accepts, seconds = tally(rows, accepts)
            share = 1 - len(missed) / right
            print(
                f"{path.stem:17} {name:12} accepts {right - len(missed):4}/{right:<4} right ({share:6.1%}), "
                f"{len(false_accepts):3}/{len(rows) - right:<4} wrong, in {seconds:.1f} s",
                flush=True,
            )
            if accepts is ours:
                unexplained = {row["id"] for row in false_accepts} - MISLABELLED.get(path.stem, set())
                failed = failed or bool(unexplained) or share < TARGETS.get(path.stem, 0)
                for row in [*false_accepts, *missed] if options.list else []:
                    print(f"    {row['id']} is {row['expected']}: {outcome_of(row).reason}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
