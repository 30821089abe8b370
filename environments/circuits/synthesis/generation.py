"""Writes a set of new questions in the published layout."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from environments.circuits.synthesis import Rejected, blocks, grid
from environments.circuits.synthesis.checks import Lcapy
from environments.circuits.synthesis.choices import GeneratedQuestion
from environments.circuits.truths import lettered

LEVELS = {0: "level0", 1: "level1", 2: "level2", 4: "level4", 5: "level5_bd"}
KINDS = {"symbolic": "Analysis/synthetic", "choice": "Analysis/synthetic_mc", "perception": "Perception/synthetic"}
RECORD = "generation.json"
_MIX = (("symbolic", "choice"), ("symbolic", "perception"), ("symbolic",))
"""The kinds of question to ask of successive circuits, unless the user chooses the kinds."""
_ROUND = 256
"""How many samples go to the workers at once. The next are drawn afterwards, and compared with the set so far."""
_LONGEST_STREAK = 20_000
"""How many samples of one level may be rejected in a row before the generator gives up."""


@dataclass(frozen=True)
class Made:
    """A verified sample: its netlist, its picture as PNG, and its questions by kind."""

    netlist: str
    picture: bytes
    questions: Mapping[str, GeneratedQuestion]


@dataclass(frozen=True)
class Order:
    """A worker's job: to verify, word and draw one sample."""

    level: int
    name: str
    """The sample's name, which also seeds its random choices."""
    subject: grid.Schematic | blocks.Diagram
    fingerprint: str

    def __call__(self, lcapy: Lcapy) -> Made | Rejected | OSError:
        try:
            from environments.circuits.synthesis.problems import problem

            found = problem(Random(f"{self.name} questions"), self.subject, self.level, lcapy)
            return Made(found.netlist, found.draw().png(), found.questions)
        except Rejected as cause:
            return cause
        except Exception as error:
            return OSError(f"{self.name}: {type(error).__name__}: {error}")


Results = Callable[[Iterable[Order]], Iterable[Made | Rejected | OSError]]
"""A function that carries out orders, and gives their results in the same sequence."""


def _kinds_by_circuit(count: int, level: int, kinds: Sequence[str]) -> Iterator[Sequence[str]]:
    """For each of a level's circuits in turn, the kinds of question to ask of it, until there are `count` questions.

    Empty `kinds` means `_MIX`, which each level starts at another place, so that a small set has every kind.
    """
    for group in itertools.islice(itertools.cycle([kinds] if kinds else _MIX), level, None):
        if count <= 0:
            return
        yield group[:count]
        count -= len(group)


def _write(folder: Path, question: GeneratedQuestion, made: Made) -> None:
    """Writes one question's folder, which appears whole or not at all."""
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
    """One run of the generator.

    A level's samples are taken in the order of their numbers, so the set does not depend on the workers.
    """

    out: Path
    count: int
    seed: int
    levels: Sequence[int] = tuple(LEVELS)
    kinds: Sequence[str] = ()
    """The kinds of question to ask of each circuit. Empty for the usual mix."""

    def __post_init__(self) -> None:
        self.written, self.rejections = Counter[str](), Counter[str]()
        self._seen: set[str] = set()
        self._streaks = Counter[int]()

    def _reject(self, level: int, cause: str) -> None:
        self.rejections[cause] += 1
        self._streaks[level] += 1

    def _orders(self, level: int) -> Iterator[Order]:
        """An endless stream of a level's samples.

        Sampling is cheap, so a bad topology, or a circuit that the set already has, is rejected here and not by a
        worker.
        """
        for number in itertools.count(1):
            name = f"seed {self.seed}, level {level}, sample {number}"
            try:
                subject = blocks.sample(Random(name)) if level == 5 else grid.sample(Random(name), level)
                if (fingerprint := f"{level} {subject.fingerprint()}") in self._seen:
                    raise Rejected("duplicate")
                yield Order(level, name, subject, fingerprint)
            except Rejected as cause:
                self._reject(level, str(cause))

    def _accept(self, order: Order, made: Made | Rejected | OSError) -> Made | None:
        """The worker's result if it is a new, verified sample. Otherwise counts the rejection and gives None.

        Raises `OSError` if that is the worker's result, or if the level has had too many rejections in a row.
        """
        if isinstance(made, OSError):
            raise made
        if isinstance(made, Made):
            marks = {order.fingerprint, f"{order.level} {made.questions['choice'].truth}"}
            if marks.isdisjoint(self._seen):
                self._seen |= marks
                self._streaks[order.level] = 0
                return made
        self._reject(order.level, str(made) if isinstance(made, Rejected) else "duplicate")
        if self._streaks[order.level] > _LONGEST_STREAK:
            causes = ", ".join(cause for cause, _ in self.rejections.most_common(3))
            raise OSError(f"level {order.level} yields no new circuit; the commonest causes of rejection: {causes}")
        return None

    def run(self, results: Results, advance: Callable[[int], Any]) -> None:
        """Generates and writes the whole set. Raises `OSError` if it cannot finish.

        `results` carries out the orders, and `advance` is called with 1 for each question that is written.
        """
        shares = {level: len(range(at, self.count, len(self.levels))) for at, level in enumerate(self.levels)}
        wanted = {level: list(_kinds_by_circuit(share, level, self.kinds)) for level, share in shares.items()}
        streams, taken = {level: self._orders(level) for level in wanted}, Counter[int]()
        while due := sorted((n, level) for level, all_ in wanted.items() for n in range(taken[level], len(all_))):
            orders = [next(streams[level]) for _, level in due[:_ROUND]]
            for order, result in zip(orders, results(orders), strict=True):
                if not (made := self._accept(order, result)):
                    continue
                level = order.level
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
