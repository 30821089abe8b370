"""Makes multiple-choice questions: the truth, three distractors, and "none of the above"."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import TypeVar

from actors.symbolic import check
from environments.circuits.exact import perception
from environments.circuits.exact.algebra import RationalFunction, Unsolvable
from environments.circuits.exact.netlist import Part, written
from environments.circuits.synthesis import Rejected
from environments.circuits.synthesis.blocks import Diagram
from environments.circuits.synthesis.grid import Schematic
from environments.circuits.truths import NONE_OF_THE_ABOVE

Subject = TypeVar("Subject")
_TRIES = 60


@dataclass(frozen=True)
class GeneratedQuestion:
    text: str
    truth: str
    subcategory: str
    options: Mapping[str, str] | None = None


def _options(random: Random, truth: str, distractors: list[str]) -> dict[str, str]:
    if len(wrong := sorted(set(distractors) - {truth})) < 3:
        raise Rejected("too few distractors")
    shuffled = random.sample([truth, *random.sample(wrong, 3)], 4)
    return dict(zip("ABCDE", [*shuffled, NONE_OF_THE_ABOVE], strict=True))


def misread(random: Random, parts: Mapping[str, Part]) -> dict[str, Part]:
    """A copy of the circuit with one mistake: two parts exchanged, a source turned round, or a lead on another node."""
    part, other = random.sample([each for each in parts.values() if each.kind in "RLC"], 2)
    sources = [each for each in parts.values() if each.kind in "EFGHI"]
    if (slip := random.randrange(4)) == 0 and sources:
        changed = [random.choice(sources).reversed()]
    elif slip == 1:
        changed = [replace(part, **{random.choice(["plus", "minus"]): other.plus})]  # type: ignore[arg-type]
    else:
        changed = [replace(part, plus=other.plus, minus=other.minus), replace(other, plus=part.plus, minus=part.minus)]
    return {**parts, **{each.name: each for each in changed}}


def _plausible_and_wrong(value: RationalFunction, truth: RationalFunction) -> bool:
    """Whether a distractor is about as long as the truth, and the checker finds it different.

    The checker's word is a second proof, since it reads the texts and shares no code with `RationalFunction`.
    """
    alike = bool(value.names) and 1 / 3 < len(str(value)) / len(str(truth)) < 3
    return alike and check(str(truth), str(value)).verdict == "different"


def formulas(
    random: Random,
    subject: Subject,
    slip: Callable[[Random, Subject], Subject],
    solve: Callable[[Subject], RationalFunction],
) -> dict[str, str]:
    """The options A to E of a symbolic question about `subject`: its truth, three distractors and "none of the above".

    `solve` gives the answer for a circuit or diagram, and `slip` copies one with a mistake. Each distractor is the
    answer for such a copy, and differs from the others by more than its sign. The four form a chain of slips with the
    truth at any place, so it is not the one that is most like the rest. Raises `Rejected` if too few are found.
    """
    truth = solve(subject)
    chain, offered, leftward = deque([subject]), [truth], random.randrange(4)
    for attempt in range(_TRIES):
        left = len(chain) <= leftward
        slipped = slip(random, chain[0] if left else chain[-1])
        with contextlib.suppress(Unsolvable):
            value = solve(slip(random, slipped) if attempt > _TRIES / 2 else slipped)
            if value not in offered and -value not in offered and _plausible_and_wrong(value, truth):
                offered.append(value)
                chain.insert(0 if left else len(chain), slipped)
        if len(offered) == 4:
            break
    return _options(random, str(truth), list(map(str, offered)))


def _near(random: Random, count: str) -> list[str]:
    """Four consecutive numbers as text, none of them negative, with `count` at a random place among them."""
    first = max(int(count) - random.randrange(4), 0)
    return [str(number) for number in range(first, first + 4)]


def _perception_question(
    random: Random, netlist: str, text: str, subcategory: str, others: list[str] | None = None
) -> GeneratedQuestion:
    truth = str(perception.observe(netlist, text))
    return GeneratedQuestion(
        text, truth, subcategory, _options(random, truth, _near(random, truth) if others is None else others)
    )


def of_schematic(random: Random, schematic: Schematic) -> GeneratedQuestion:
    """A perception question about a schematic. It avoids the ammeters, which are in the netlist but not the picture."""
    parts = schematic.parts()
    netlist, metered = written(parts.values()), [each.part for each in schematic.branches if each.current]
    plain = [each.part for each in schematic.branches if not each.current]
    pairs = [{part.plus, part.minus} for part in [*parts.values(), *metered]]
    nodes = sorted(set(schematic.nodes.values()), key=int)
    passive = [part for part in plain if part.kind in "RLC"]
    alone = [part for part in plain if pairs.count({part.plus, part.minus}) == 1]
    clear = sorted({node for part in passive for node in (part.plus, part.minus)} - {part.minus for part in metered})
    match random.randrange(4):
        case 0 if alone:
            part = random.choice(alone)
            text = perception.WHAT_KIND.format(*sorted([part.plus, part.minus], key=int))
            kinds = [perception.KINDS[kind] for kind in ("EFGH" if part.kind in "EFGH" else "RLCVI")]
            return _perception_question(random, netlist, text, "component_detection", kinds)
        case 1 if passive and len(nodes) > 3:
            text = perception.WHICH_NODES.format(random.choice(passive).name)
            others = [f"nodes {perception.listed(pair)}" for pair in itertools.combinations(nodes, 2)]
            return _perception_question(random, netlist, text, "connection_identification", others)
        case 1 | 2 if clear and len(names := [part.name for part in parts.values() if part.kind in "RLC"]) > 3:
            node = random.choice(clear)
            touching = {name for name in names if node in (parts[name].plus, parts[name].minus)}
            # Every option differs in one part from a common list, which is itself not offered.
            common = touching ^ {random.choice(names)}
            others = [perception.listed(common ^ {name}) for name in names if common != {name}]
            return _perception_question(
                random, netlist, perception.WHICH_PARTS.format(node), "connection_identification", others
            )
    kind = random.choice([perception.kind_of(part) for part in parts.values() if part.kind in "RLC"])
    return _perception_question(random, netlist, perception.HOW_MANY.format(kind), "component_detection")


def of_diagram(random: Random, diagram: Diagram) -> GeneratedQuestion:
    """A perception question about a block diagram."""
    if random.random() < 0.5:
        text = random.choice([perception.HOW_MANY_BLOCKS, perception.HOW_MANY_SUMS])
        return _perception_question(random, diagram.netlist(), text, "component_detection")
    text = perception.WHICH_SIGNAL.format(random.choice(diagram.blocks))
    signals = [diagram.signal(number) for number in range(len(diagram.stages) + 1)]
    return _perception_question(random, diagram.netlist(), text, "connection_identification", signals)
