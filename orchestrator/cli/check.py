"""`benchgrid check`: runs the formula checker alone, on one pair or on a file of pairs."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from actors.symbolic import Checker, Method, Verdict
from orchestrator.api import BadInput
from orchestrator.text.read_rows import read_rows
from orchestrator.text.table_formats import Number
from orchestrator.text.terminal import say

Pair = tuple[str | int, str, str]
"""An id, a reference and an answer."""
_BATCH = 1000


def check(
    arguments: Annotated[list[str], typer.Argument(metavar="FILE | REFERENCE ANSWER")],
    method: Annotated[Literal["auto", "exact", "numeric", "sympy"], typer.Option(help="Use only this one.")] = "auto",
    workers: Annotated[int, typer.Option(min=1, max=256, help="For a file; more than 1 starts Ray.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, as a file's verdicts always are.")] = False,
) -> None:
    if unknown := [word for word in arguments if re.match(r"--[a-z]{2}", word)]:
        raise BadInput(f"check: unknown option {unknown[0]}. See `benchgrid check --help`.")
    if len(arguments) > 2:
        raise BadInput("check: expected a file, or a reference and an answer. Put quotes round each formula.")
    if len(arguments) == 1:
        raise typer.Exit(check_file(Path(arguments[0]), method, workers))
    check_pair(arguments[0], arguments[1], method, as_json=as_json)


def _fields(verdict: Verdict) -> dict[str, Any]:
    return vars(verdict) | {"only": sorted(verdict.only)}


@dataclass(frozen=True)
class PairsToCheck:
    """A job that checks a batch of pairs, and gives a line of JSON for each."""

    pairs: Sequence[Pair]
    method: Method

    def __call__(self, checker: Checker) -> str:
        return "\n".join(
            json.dumps({"id": name, **_fields(checker.check(reference, answer, method=self.method))})
            for name, reference, answer in self.pairs
        )


def batches(pairs: Sequence[Pair], method: Method) -> Iterator[PairsToCheck]:
    return (PairsToCheck(pairs[start : start + _BATCH], method) for start in range(0, len(pairs), _BATCH))


def _read_pairs(path: Path) -> list[Pair]:
    """The pairs in a file. A pair without an id gets its row's number, and an id that was a whole number stays one."""
    if not path.exists():
        raise BadInput(f"{path} does not exist. Give a file of pairs, or a reference and an answer.")
    pairs: list[Pair] = []
    for number, (_, cells) in enumerate(read_rows(path, ["reference", "answer"], ["id"]), 1):
        name = cells.get("id", number)
        is_integer = isinstance(name, Number) and name.removeprefix("-").isdecimal() and len(name) < 20
        pairs.append((int(name) if is_integer else name, cells["reference"], cells["answer"]))
    if not pairs:
        raise BadInput(f"{path} holds no pairs")
    return pairs


def check_file(path: Path, method: Method, workers: int) -> int:
    """Prints a line of JSON for each pair, in the file's order.

    Gives the exit status: 1 if a worker was lost, and otherwise 0, whatever the verdicts.
    """
    jobs = batches(_read_pairs(path), method)
    if workers == 1:
        with contextlib.closing(Checker()) as checker:
            for job in jobs:
                print(job(checker))
        return 0
    from actors.workers.map_jobs import WorkerLost, job_mapper

    try:
        with job_mapper(Checker(), workers) as run:
            for lines in run(jobs):
                print(lines)
    except WorkerLost as error:
        say(f"The remaining pairs were not checked: {error}", "red", stderr=True)
        return 1
    return 0


def check_pair(reference: str, answer: str, method: Method, *, as_json: bool) -> None:
    with contextlib.closing(Checker()) as checker:
        verdict = checker.check(reference, answer, method=method)
    if as_json:
        print(json.dumps(_fields(verdict)))
    else:
        say(f"{verdict.verdict} ({verdict.method}): {verdict.reason}")
