"""The checker's Ray pool on two cores against one core with no Ray, start-up apart.

See docs/reference/benchmarks.md.
"""

import argparse
import itertools
import json
import multiprocessing
import statistics
import sys
import time
from pathlib import Path

from actors.symbolic import Checker
from actors.workers.map_jobs import job_mapper
from orchestrator.cli.check import Pair, batches

PAIRS = Path(__file__).resolve().parents[1] / "tests/actors/symbolic/data/speed_pairs.jsonl"
TARGET = 1.6


def _check_all(pairs: list[Pair]) -> None:
    """Checks the pairs with no Ray. Two processes of this show the most that the machine's two cores can give."""
    checker = Checker()
    for job in batches(pairs, "auto"):
        job(checker)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows = itertools.cycle(map(json.loads, PAIRS.read_text(encoding="utf-8").splitlines()))
    pairs = [(row["id"], row["reference"], row["answer"]) for row in itertools.islice(rows, options.pairs)]
    checker, ratios = Checker(), []
    with multiprocessing.get_context("spawn").Pool(2) as plain, job_mapper(Checker(), 2) as run:
        list(run(batches(pairs[:2000], "auto")))
        for _ in range(options.rounds):
            start = time.perf_counter()
            alone = [job(checker) for job in batches(pairs, "auto")]
            middle = time.perf_counter()
            pooled = list(run(batches(pairs, "auto")))
            one, two = middle - start, time.perf_counter() - middle
            assert pooled == alone
            start = time.perf_counter()
            plain.map(_check_all, [pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]])
            print(f"two plain processes: {one / (time.perf_counter() - start):.2f}; ", end="")
            ratios.append(one / two)
            print(f"one core {len(pairs) / one:,.0f} pairs/s, pool {len(pairs) / two:,.0f} pairs/s: {one / two:.2f}")
    print(f"Median ratio: {statistics.median(ratios):.2f} (target {TARGET})")
    sys.exit(statistics.median(ratios) < TARGET)


if __name__ == "__main__":
    main()
