"""Feeds the checker and the graders damaged and random replies under a memory cap, and times them on long replies.

Usage, from the root of the checkout:

    python -m benchmarks.checker_fuzz [--runs 200000] [--seed 0] [--no-timing]

Exits with 1 on an exception, on a reply that takes over two CPU seconds, or on growth that is far from linear.
"""

import argparse
import itertools
import json
import os
import random
import re
import resource
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from actors.symbolic import Checker, reference_problem
from environments.graders import choice, contains, exact, quantity

DATA = Path(__file__).resolve().parents[1] / "tests/actors/symbolic/data"
MEMORY = 2**30
SLOW_SECONDS = 2
PIECES = [
    *re.findall(
        r"\S+",
        r"""( ) [ ] { } + - * / ^ ** _ = ≈ | || , . ; : ' ! % ° ∠ √ ± ² ⁻¹ ₁ ω Ω µ ½ $ $$ ` ``` \ \\ \[ \] \( \) & # ⟦ ⟧
        \frac \sqrt \boxed{ \text{ \mathrm{ \left( \right) \right. \over \cdot \quad \begin{aligned} \end{aligned} \,
        <answer> </answer> <think> </think> <sub> R1 C1 s t j e pi u delta sin log exp atan2 pow Abs DiracDelta H(s) Eq(
        \begin{pmatrix} \end{pmatrix} \{ \} \cup \infty \pm \overline{ \binom \log_ < \le _8 #### A: (B) Question:
        0 1 2 9999 0.5 1e9 1e-400 1e9999 kΩ pF mA k where or and wait not is Answer: tau --- ٣ 𝑥 为""",
    ),
    *(" ", " ", " ", "\n", "\n\n", "\0", "\x02", "\ud800", "\ue000"),
]
PATTERNS = [
    *(
        "word ",
        "a",
        "1",
        " ",
        "\n",
        "R1*",
        "R1 + ",
        "R_1",
        "R_{",
        "x = ",
        "H(s) = 1/(s + 1)\n",
        "x = y, where ",
        "s or ",
    ),
    *(
        "(",
        ")",
        "{",
        "$",
        "$a$ ",
        "\\[",
        "\\(",
        "`",
        "**a ",
        "*a ",
        " _a ",
        "\\",
        "-",
        "---\n",
        "=\n",
        "1,000",
        "1 kΩ ",
    ),
    *("\\boxed{", "\\boxed{s} ", "\\boxed{s} wait ", "<answer>", "<answer>s</answer>", "<think>", "\\text{a ", ". "),
    *("\\begin{align}", "\\frac{1}{s} + ", "a-", "a'", "Answer: ", "(see ", "\\left", "sin ", "is , ", "/"),
    *('{"a":"', '{"a": 1, ', "| a | b |\n", "| ", "where a is ", "\\stackrel{", "V1(s)*", "= { ", "ᵗ", "<answer a="),
    *("1, ", "(A) ", "A or ", "#### 1\n", "\nQuestion: ", "The answer is 1. ", "0.3", "5 m ", "1!", "no, ", " (a"),
]


def damaged(text: str, draw: random.Random) -> str:
    """The text with a few random insertions, deletions and repetitions near its end."""
    for _ in range(draw.randint(1, 4)):
        at = draw.randint(max(0, len(text) - 200), len(text))
        end = at + draw.choice((0, 0, 1, 2, 8, 10_000))
        piece = draw.choice((draw.choice(PIECES), draw.choice(PIECES), "", text[at - 6 : at] * draw.choice((2, 150))))
        text = text[:at] + piece + text[end:]
    return text


def graders(checker: Checker) -> dict[str, Callable[[str], object]]:
    """Each way of reading a reply, against a truth of its own kind."""
    return {
        "symbolic": lambda reply: checker.check("1/(R1*s + 1)", reply),
        "math": lambda reply: checker.check_math("1, 2", reply),
        "choice": lambda reply: choice.grade("B", reply, ["1", "two"]),
        "quantity": lambda reply: quantity.compare("1 kΩ", reply, 0.01, 0, recall_unit=True),
        "exact": lambda reply: exact.grade("s", reply),
        "contains": lambda reply: contains.grade("s", reply),
    }


def fuzz(checker: Checker, runs: int, seed: int, timed: bool) -> int:
    """Checks random inputs, and gives the number that crashed the checker or, if `timed`, were slow."""
    files = (DATA / "cases.jsonl", *sorted(DATA.glob("replies*.jsonl")))
    rows = [json.loads(line) for path in files for line in path.read_text(encoding="utf-8").splitlines()]
    draw = random.Random(seed)
    faults, slowest = 0, 0.0
    readers = list(graders(checker).values())
    quantity.Units().start()
    for _ in range(runs):
        row = draw.choice(rows)
        noise = "".join(draw.choices(PIECES, k=draw.randint(1, 9)))
        reference = draw.choice((row["reference"],) * 4 + (damaged(row["reference"], draw), noise))
        answer = draw.choice((damaged(row["answer"][-1500:], draw),) * 2 + (noise, reference))
        start = time.process_time()
        try:
            reference_problem(reference)
            checker.check(reference, answer).reason.encode()
            checker.check_math(reference, answer).reason.encode()
            draw.choice(readers)(answer)
        except Exception:
            faults += 1
            print(f"crash on {reference[:200]!a}, {answer[-200:]!a}\n{traceback.format_exc(limit=-2)}")
        seconds = time.process_time() - start
        slowest = max(slowest, seconds)
        if timed and seconds > SLOW_SECONDS:
            faults += 1
            print(f"{seconds:.1f} s on {reference[:200]!a}, {answer[-200:]!a}")
    print(f"{runs:,} inputs, {faults} faults, slowest {slowest * 1000:.0f} ms")
    return faults


def growth(checker: Checker) -> int:
    """Times each grader on short and long repetitions of each pattern, and gives the number that grow too fast.

    Eight times the text should take eight times as long. Quadratic growth would take 64.
    """

    def seconds(grade: Callable[[str], object], pattern: str, length: int, ending: str) -> float:
        reply = "So " + pattern * (length // len(pattern)) + ending
        times = []
        for _ in range(2):
            start = time.process_time()
            grade(reply)
            times.append(time.process_time() - start)
        return min(times)

    results = []
    for (name, grade), pattern in itertools.product(graders(checker).items(), PATTERNS):
        for ending in ("x", "\nH(s) = 1/(1 + s*tau)"):
            short, long = seconds(grade, pattern, 10_000, ending), seconds(grade, pattern, 80_000, ending)
            results.append((long / max(short, 1e-3), long, f"{name}, {pattern!r}"))
    faults = [result for result in results if result[0] > 20]
    for ratio, long, pattern in faults:
        print(f"{pattern} repeated: {ratio:.0f} times as long, {long:.2f} s")
    slowest = max(long for _, long, _ in results)
    print(f"{len(results)} patterns at 8 times the length: at worst {max(results)[0]:.1f} times, {slowest:.2f} s")
    return len(faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-timing", action="store_true", help="look only for exceptions")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    with closing(Checker(sympy_seconds=1)) as checker:
        faults = fuzz(checker, options.runs, options.seed, not options.no_timing)
        if not options.no_timing:
            faults += growth(checker)
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
