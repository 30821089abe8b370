"""Whole commands beside those of an earlier release of Benchgrid. See docs/reference/benchmarks.md."""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from sweep import measure, prepare

MOST_SLOWER = 1.05


def timed_commands(folder: Path, benchgrid: str, trials: int) -> dict[str, float]:
    """The seconds that each command takes, on a new store of that many distinct no-op trials."""
    prepare(folder, trials)
    seconds = {
        "run": measure(folder, benchgrid, "run", "noop.yaml").seconds,
        "run, with nothing to do": measure(folder, benchgrid, "run", "noop.yaml").seconds,
    }
    questions = folder / "questions.jsonl"
    questions.write_text(questions.read_text().replace('"answer": "w', '"answer": "W'))
    seconds["rescore, with every truth edited"] = measure(folder, benchgrid, "rescore", "noop.yaml").seconds
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="the `benchgrid` program of the earlier release")
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=2, help="the best of this many counts")
    options = parser.parse_args()
    programs = {"peer": os.path.abspath(options.peer), "ours": str(Path(sys.executable).with_name("benchgrid"))}
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(options.rounds):
        for side, program in programs.items():
            with tempfile.TemporaryDirectory() as scratch:
                for command, seconds in timed_commands(Path(scratch, side), program, options.trials).items():
                    times[command][side].append(seconds)
    ratios = []
    for command, sides in times.items():
        peer, ours = min(sides["peer"]), min(sides["ours"])
        ratios.append(ours / peer)
        print(f"{command}: {peer:.1f} s then, {ours:.1f} s now, {ours / peer:.2f} times as long")
    sys.exit(0 if max(ratios) <= MOST_SLOWER else f"The target of {MOST_SLOWER} was missed.")


if __name__ == "__main__":
    main()
