"""Pairs a CPU second on one core: the checker, the paper's simplify method, lambdify with NumPy, and Math-Verify.

Usage, from the root of the checkout, in a venv made from benchmarks/requirements-checker.txt:

    python -m benchmarks.checker [--slow-pairs 40] [--lambdify-pairs 300]

The checker reads whole replies. The two SymPy peers are given each answer ready in SymPy syntax, and Math-Verify is
given the reply and a LaTeX reference. Peers run on a seeded sample, and each ratio is against the checker's time on
that same sample. Exits with 1 if a target is missed.
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import re
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from actors.symbolic import check
from actors.symbolic.equivalence import reference, simple
from actors.symbolic.parsing import labels, lexer

PAIRS = Path(__file__).resolve().parents[1] / "tests/actors/symbolic/data/speed_pairs.jsonl"
TARGETS = {"simplify": 1000, "lambdify": 100}
SIMPLIFY_SECONDS = 5
POINTS = 100
TURNS = 6
REFERENCE_CACHES: tuple[Any, ...] = (reference.read_reference, reference.simple_reference)
WORD_CACHES: tuple[Any, ...] = (
    lexer.lexicon,
    lexer.monomial,
    lexer.factors_of,
    labels.short_label,
    simple.factor_value,
    simple.read_run,
)
Row = dict[str, Any]


class Measured(NamedTuple):
    cpu_seconds: float
    right_verdicts: int


def ours(rows: list[Row], *, reuse_references: bool, method: Any = "auto") -> Measured:
    """Times the checker, as the median of five passes that each start with empty caches. No verdict is ever cached."""
    passes = []
    for _ in range(5):
        for cache in (*REFERENCE_CACHES, *WORD_CACHES):
            cache.cache_clear()
        right, start = 0, time.process_time()
        for row in rows:
            if not reuse_references:
                for cache in REFERENCE_CACHES:
                    cache.cache_clear()
            if check(row["reference"], row["answer"], method=method).verdict == row["expected"]:
                right += 1
        passes.append(time.process_time() - start)
    return Measured(statistics.median(passes), right)


def _parsed(row: Row) -> tuple[Any, Any, list[Any]]:
    """The reference, the answer and their symbols, in SymPy. Only this project's own data reaches `parse_expr`."""
    import sympy

    texts = row["reference"], row["answer_sympy"]
    symbols = {name: sympy.Symbol(name) for name in sorted(set(re.findall(r"[A-Za-z]\w*", " ".join(texts))))}
    return sympy.parse_expr(texts[0], symbols), sympy.parse_expr(texts[1], symbols), list(symbols.values())


def _lambdified(row: Row) -> bool:
    import numpy as np
    import sympy

    wanted, given, symbols = _parsed(row)
    draw = np.random.default_rng(0)
    points = draw.uniform(0.5, 2, (len(symbols), POINTS)) * np.exp(1j * draw.uniform(0, 6.28, (len(symbols), POINTS)))
    values = [sympy.lambdify(symbols, side, "numpy")(*points) for side in (wanted, given)]
    return bool(np.allclose(*values, rtol=1e-9, atol=0))


def _at_points(row: Row) -> bool:
    wanted, given, symbols = _parsed(row)
    draw = random.Random(0)
    for _ in range(POINTS):
        point = {symbol: complex(draw.uniform(0.5, 2), draw.uniform(-2, 2)) for symbol in symbols}
        a, b = complex(wanted.evalf(subs=point)), complex(given.evalf(subs=point))
        if abs(a - b) > 1e-9 * abs(a):
            return False
    return True


def _simplifies(row: Row, results: Connection) -> None:
    import sympy

    start = time.process_time()
    wanted, given, _ = _parsed(row)
    results.send((sympy.simplify(wanted - given) == 0, time.process_time() - start))


def simplify(rows: list[Row]) -> Measured:
    """Subtract and simplify, then fall back to 100 random points, stopping at the first that differs.

    Each simplification runs in a fork of this warm process so that it can be stopped. Forking is not counted.
    """
    import sympy

    sympy.simplify(_parsed(rows[0])[2][0] / (1 + sympy.Symbol("x")) + 1)
    seconds, right = 0.0, 0
    for row in rows:
        receiving, sending = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=_simplifies, args=(row, sending))
        child.start()
        equal, spent = receiving.recv() if receiving.poll(SIMPLIFY_SECONDS) else (False, None)
        before = os.times().children_user
        child.kill()
        child.join()
        seconds += spent or os.times().children_user - before
        start = time.process_time()
        if (equal or _at_points(row)) == (row["expected"] == "equivalent"):
            right += 1
        seconds += time.process_time() - start
    return Measured(seconds, right)


def _timed(rows: list[Row], equal: Callable[[Row], bool]) -> Measured:
    """Times a peer's test of equality over the rows, after one call to warm it up."""
    equal(rows[0])
    start = time.process_time()
    right = sum(equal(row) == (row["expected"] == "equivalent") for row in rows)
    return Measured(time.process_time() - start, right)


def math_verify(rows: list[Row]) -> Measured:
    import sympy
    from math_verify import parse, verify

    logging.disable(logging.ERROR)
    golds = {row["id"]: f"${sympy.latex(_parsed(row)[0])}$" for row in rows}
    marked = {r["id"]: r["answer"] if r["style"] in ("latex", "long_reply") else f"${r['answer']}$" for r in rows}
    return _timed(rows, lambda row: bool(verify(parse(golds[row["id"]]), parse(marked[row["id"]]))))


def in_turns(peer: Callable[[list[Row]], Measured], sample: list[Row]) -> tuple[Measured, float]:
    """Times a peer, and gives also how many times as fast the checker is.

    A machine's speed drifts, so the checker is timed on the whole sample after each part of the peer's run.
    """
    parts, own = [], []
    for turn in range(min(TURNS, len(sample))):
        parts.append(peer(sample[turn::TURNS]))
        own.append(ours(sample, reuse_references=False).cpu_seconds)
    seconds = sum(spent for spent, _ in parts)
    return Measured(seconds, sum(right for _, right in parts)), seconds / statistics.mean(own)


def show(name: str, rows: list[Row], measured: Measured, note: str = "") -> None:
    seconds, right = measured
    print(f"{name:34} {len(rows) / seconds:9.1f} pairs/s  {right:4}/{len(rows):<4} right  {note}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slow-pairs", type=int, default=40, help="sample for simplify and Math-Verify; 0 skips them")
    parser.add_argument("--lambdify-pairs", type=int, default=300)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows = [json.loads(line) for line in PAIRS.read_text(encoding="utf-8").splitlines()]
    show("checker", rows, ours(rows, reuse_references=False))
    show("checker, each reference read once", rows, ours(rows, reuse_references=True))
    show("checker, numeric method alone", rows[::20], ours(rows[::20], reuse_references=False, method="numeric"))
    peers: list[tuple[str, int, Callable[[list[Row]], Measured]]] = [
        ("lambdify", options.lambdify_pairs, lambda sample: _timed(sample, _lambdified)),
        ("simplify", options.slow_pairs, simplify),
        ("Math-Verify", options.slow_pairs, math_verify),
    ]
    missed = False
    for name, count, peer in peers:
        if count:
            chosen = sorted(random.Random(0).sample(range(len(rows)), min(count, len(rows))))
            sample = [rows[index] for index in chosen]
            measured, ratio = in_turns(peer, sample)
            if ratio < TARGETS.get(name, 0):
                missed = True
            target = f" (target {TARGETS[name]:,})" if name in TARGETS else ""
            show(name, sample, measured, f"the checker is {ratio:,.0f} times as fast{target}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
