"""What `benchgrid circuits` does and prints. Each function gives the exit status."""

import contextlib
import json
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import psutil
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from environments.circuits import ngspice
from environments.circuits.audit import findings
from environments.circuits.synthesis.checks import Lcapy
from environments.circuits.synthesis.generation import KINDS, LEVELS, Generation
from orchestrator import BadInput

_LONGEST_SHOWN = 300
_QUESTIONS_A_WORKER = 10
_REPORT_SECONDS = 10


def _printable(text: str) -> str:
    """A data set's text on one short line, with nothing that a terminal would take for a control code."""
    text = " ".join(text.split())
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:_LONGEST_SHOWN])
    return f"{shown}..." if len(text) > _LONGEST_SHOWN else shown


def _chosen(option: str, given: list[str], valid: Iterable[object]) -> list[str]:
    """The values `given` for a command-line option, split at commas, in the order of `valid`.

    Raises `BadInput` for a value that is not in `valid`.
    """
    words, names = {word.strip() for each in given for word in each.split(",")}, list(map(str, valid))
    if unknown := sorted(words - {*names}):
        raise BadInput(f'--{option}: "{unknown[0]}" cannot be generated. Choose from: {", ".join(names)}.')
    return [name for name in names if name in words]


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts finished questions, shown as a bar on a terminal and elsewhere as lines."""
    console, due = Console(stderr=True), 0.0
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Generating", total=total)

        def advance(count: int) -> None:
            nonlocal due
            bar.advance(task, count)
            if not console.is_terminal and (time.monotonic() >= due or bar.finished):
                due = time.monotonic() + _REPORT_SECONDS
                print(f"{bar.tasks[0].completed:.0f}/{total} questions", file=sys.stderr, flush=True)

        yield advance


def _make_empty_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise BadInput(f"{out} is not empty, and nothing is ever overwritten. Name a new folder.")
    except OSError as error:
        raise BadInput(f"{out} cannot be made a folder: {error.strerror}") from None
    if not os.access(out, os.W_OK):
        raise BadInput(f"{out} cannot be written to")


def generate(
    out: Path, count: int, seed: int, levels: list[str], kinds: list[str], workers: int | None, *, as_json: bool
) -> int:
    chosen = [int(level) for level in _chosen("level", levels, LEVELS)] or list(LEVELS)
    generation = Generation(out, count, seed, chosen, _chosen("kind", kinds, KINDS))
    try:
        # Level 5 is block diagrams, which need no simulator.
        if chosen != [5]:
            ngspice.version()
    except OSError as error:
        raise BadInput(str(error)) from None
    _make_empty_folder(out)
    from actors.workers.map_jobs import WorkerLost, job_mapper

    room = min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available // Lcapy.memory)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            _progress(count) as advance,
            job_mapper(Lcapy(), workers or max(min(room, count // _QUESTIONS_A_WORKER), 1)) as run,
        ):
            generation.run(run, advance)
    except (OSError, WorkerLost, KeyboardInterrupt) as error:
        kept = f"The {generation.written.total():,} questions in {out} are whole and verified."
        print(f"Stopped: {str(error) or 'interrupted'}. {kept}", file=sys.stderr)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    summary = generation.summary()
    if as_json:
        print(json.dumps(summary, indent=2))
        return 0
    for title, counts in ((f"Questions in {out}", summary["folders"]), ("Samples rejected", summary["rejections"])):
        print(f"{title}: {sum(counts.values()):,}", *(f"{n:8,}  {name}" for name, n in counts.items()), sep="\n")
    return 0


def audit(path: Path, *, as_json: bool) -> int:
    if not os.path.isdir(path):
        raise BadInput(f"{path} {'is not a folder' if os.path.exists(path) else 'does not exist'}")
    counts, listed = Counter[str](), []
    for finding in findings(path.resolve()):
        counts[finding.verdict] += 1
        if finding.verdict == "agrees":
            continue
        listed.append(vars(finding))
        if not as_json and finding.verdict == "unchecked":
            print(f"{_printable(finding.id)}: cannot be checked: {_printable(finding.reason)}", flush=True)
        elif not as_json:
            print(f"{_printable(finding.id)}: disagrees: {finding.reason}")
            print(f"    truth:   {_printable(finding.truth)}\n    derived: {_printable(finding.derived)}", flush=True)
    if not counts:
        raise BadInput(f"{path} holds no items. An item is a folder with files such as q1_question.txt and q1_ta.txt.")
    agree, disagree, unchecked = counts["agrees"], counts["disagrees"], counts["unchecked"]
    if as_json:
        print(json.dumps({"agree": agree, "disagree": disagree, "unchecked": unchecked, "findings": listed}, indent=2))
    else:
        print(f"Truths: {agree:,} agree, {disagree:,} disagree, {unchecked:,} cannot be checked.")
    return 1 if disagree else 0
