"""Writes a set of new questions in the published layout."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from environments.circuits.synthesis.checks import Lcapy
from environments.circuits.synthesis.choices import Question
from environments.circuits.truths import lettered

LEVELS = {0: "level0", 1: "level1", 2: "level2", 4: "level4", 5: "level5_bd"}
KINDS = {"symbolic": "Analysis/synthetic", "choice": "Analysis/synthetic_mc", "perception": "Perception/synthetic"}
RECORD = "generation.json"
_MIX = (("symbolic", "choice"), ("symbolic", "perception"), ("symbolic",))
_MOST_DUPLICATES = 500


@dataclass(frozen=True)
class Made:
    netlist: str
    picture: bytes
    fingerprint: str
    questions: Mapping[str, Question]
    rejections: Counter[str]


@dataclass(frozen=True)
class Order:
    """A worker's job."""

    seed: int
    level: int
    number: int

    def __call__(self, lcapy: Lcapy) -> Made | str:
        """Or else what went wrong."""
        try:
            from environments.circuits.synthesis.canvas import plain_style
            from environments.circuits.synthesis.problems import problem

            rejections: Counter[str] = Counter()
            found = problem(self.seed, self.level, self.number, lcapy, rejections)
            with plain_style():
                return Made(found.netlist, found.draw().png(), found.fingerprint, found.questions, rejections)
        except Exception as error:
            return f"level {self.level}, circuit {self.number}: {type(error).__name__}: {error}"


def _kinds_by_circuit(count: int, level: int, kinds: Sequence[str]) -> Iterator[Sequence[str]]:
    """What to ask of each of a level's circuits. The levels start the mix at different places, for small sets' sake."""
    for group in itertools.islice(itertools.cycle([kinds] if kinds else _MIX), level, None):
        if count <= 0:
            return
        yield group[:count]
        count -= len(group)


def _write(folder: Path, question: Question, made: Made) -> None:
    """A folder appears whole or not at all."""
    texts = {"question": question.text, "ta": question.truth, "netlist": made.netlist, "category": question.subcategory}
    if question.options:
        (letter,) = (letter for letter, text in question.options.items() if text == question.truth)
        texts |= {"mc": lettered(question.options), "a": letter}
    draft = folder.with_name(f".{folder.name}")
    draft.mkdir(parents=True)
    for name, text in texts.items():
        (draft / f"{folder.name}_{name}.txt").write_text(f"{text}\n", "utf-8")
    (draft / f"{folder.name}_image.png").write_bytes(made.picture)
    draft.rename(folder)


@dataclass
class Generation:
    """Circuits are taken in the order of their numbers, so the set does not depend on which worker is quicker."""

    out: Path
    count: int
    seed: int
    levels: Sequence[int] = tuple(LEVELS)
    kinds: Sequence[str] = ()
    """Empty for the usual mix."""
    written: Counter[str] = field(default_factory=Counter, init=False)
    rejections: Counter[str] = field(default_factory=Counter, init=False)

    def run(self, results: Callable[[Iterable[Order]], Iterable[Made | str]], advance: Callable[[int], Any]) -> None:
        """`results` does the orders and gives their results in the same order. Raises `OSError` if it cannot finish."""
        shares = {level: len(range(at, self.count, len(self.levels))) for at, level in enumerate(self.levels)}
        wanted = {level: list(_kinds_by_circuit(share, level, self.kinds)) for level, share in shares.items()}
        numbers = {level: itertools.count(1) for level in wanted}
        taken, repeats, seen = Counter[int](), Counter[int](), set[str]()
        while due := sorted((n, level) for level, all_ in wanted.items() for n in range(taken[level], len(all_))):
            orders = [Order(self.seed, level, next(numbers[level])) for _, level in due]
            for order, made in zip(orders, results(orders), strict=True):
                if isinstance(made, str):
                    raise OSError(made)
                level = order.level
                self.rejections += made.rejections
                marks = {made.fingerprint, f"{level} {made.questions['choice'].truth}"}
                repeats[level] = 0 if marks.isdisjoint(seen) else repeats[level] + 1
                if repeats[level] > _MOST_DUPLICATES:
                    raise OSError(f"level {level} has run out of new circuits")
                if repeats[level]:
                    self.rejections["duplicate"] += 1
                    continue
                seen |= marks
                taken[level] += 1
                for kind in wanted[level][taken[level] - 1]:
                    _write(self.out / KINDS[kind] / LEVELS[level] / f"q{taken[level]}", made.questions[kind], made)
                    self.written[f"{KINDS[kind]}/{LEVELS[level]}"] += 1
                    advance(1)
        (self.out / RECORD).write_text(json.dumps(self.summary(), indent=2) + "\n")

    def summary(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "questions": self.written.total(),
            "folders": dict(sorted(self.written.items())),
            "rejections": dict(sorted(self.rejections.items(), key=lambda pair: (-pair[1], pair[0]))),
        }
