"""Samples a block diagram, and finds its transfer function by Mason's formula."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add, mul
from random import Random

import networkx as nx

from environments.circuits.exact.algebra import RationalFunction, symbols
from environments.circuits.exact.signals import INPUT, OUTPUT, value_of
from environments.circuits.synthesis import Rejected

_FORMS = ("{k}", "{k}/s", "{k}/(s + {a})", "{k}/(s + {a})", "(s + {a})/(s + {b})", "{k}/(s^2 + {a}*s + {b})", "{k}*s")


@dataclass(frozen=True)
class Stage:
    """A block or a summing junction on the main path. Stage n, from 1, turns signal n - 1 into signal n."""

    block: str = ""
    sign: int = 1


@dataclass(frozen=True)
class SignalPath:
    """An arrow from a signal into a stage.

    Off the main path it enters a summing junction: as feedback if the junction comes before the signal, and otherwise
    as feed-forward.
    """

    signal: int
    stage: int
    sign: int
    block: str
    above: bool

    @property
    def span(self) -> tuple[float, float]:
        """Where the path's two ends lie along the main path, left first, counted in stages."""
        ends = self.signal + 0.5, self.stage
        return min(ends), max(ends)


@dataclass(frozen=True)
class Diagram:
    stages: Sequence[Stage]
    paths: Sequence[SignalPath]
    contents: Mapping[str, str]
    """Each block's formula in s. Empty if the blocks stay symbols."""

    def signal(self, number: int) -> str:
        return INPUT if number == 0 else OUTPUT if number == len(self.stages) else f"x{number}"

    @property
    def blocks(self) -> list[str]:
        return [each.block for group in (self.stages, self.paths) for each in group if each.block]

    def arrows(self) -> Iterator[SignalPath]:
        """The signal-flow graph: the main path's steps, and then the other paths."""
        yield from (SignalPath(n, n + 1, stage.sign, stage.block, False) for n, stage in enumerate(self.stages))
        yield from self.paths

    def netlist(self) -> str:
        lines = [f"{name} = {formula}" for name, formula in self.contents.items()]
        for number in range(1, len(self.stages) + 1):
            terms = []
            for arrow in self.arrows():
                if arrow.stage == number:
                    gain = f"{arrow.block}*" if arrow.block else ""
                    terms.append(f"{'+' if arrow.sign > 0 else '-'} {gain}{self.signal(arrow.signal)}")
            lines.append(f"{self.signal(number)} = {' '.join(terms).removeprefix('+ ')}".replace("= - ", "= -"))
        return "\n".join(lines)

    def fingerprint(self) -> str:
        return self.netlist()


def _clash(first: SignalPath, second: SignalPath) -> bool:
    """Whether two paths would repeat each other, cross, or enter a junction from the same side."""
    (a, b), (c, d) = sorted([first.span, second.span])
    same_side = first.above == second.above and (first.stage == second.stage or a < c < b < d)
    return same_side or first.span == second.span


def _paths(random: Random, stages: list[Stage]) -> list[SignalPath]:
    """Random feedback and feed-forward paths. Raises `Rejected` unless each junction gets one, and one feeds back."""
    junctions = [number for number, stage in enumerate(stages, 1) if not stage.block]
    paths: list[SignalPath] = []
    for stage in [*junctions, *random.choices(junctions, k=random.randint(0, 2))]:
        forward = stage > 1 and random.random() < 0.4
        signal = random.randrange(stage - 1) if forward else random.randint(stage, len(stages))
        sign = random.choice([1, 1, -1] if forward else [-1, -1, 1])
        bypassed = stages[signal : stage - 1] if forward else stages[stage:signal]
        options = [SignalPath(signal, stage, sign, "", above) for above in (forward, not forward)]
        if any(each.block for each in bypassed):
            paths += [path for path in options if not any(_clash(path, other) for other in paths)][:1]
    if {path.stage for path in paths} != set(junctions) or all(path.signal < path.stage for path in paths):
        raise Rejected("topology: a junction with one input, or no feedback")
    names = (f"H{number}" for number in itertools.count(1))
    paths.sort(key=lambda path: path.span)
    return [replace(path, block=next(names)) if random.random() < 0.5 else path for path in paths]


def sample(random: Random) -> Diagram:
    summing = [True] * random.randint(0, 3) + [False] * random.randint(2, 4)
    random.shuffle(summing)
    names = (f"G{number}" for number in itertools.count(1))
    stages = [Stage(sign=random.choice([1] * 5 + [-1])) if sums else Stage(next(names)) for sums in [True, *summing]]
    diagram = Diagram(stages, _paths(random, stages), {})
    if random.random() < 0.5:
        return diagram
    contents = {}
    for name in diagram.blocks:
        k, a, b = random.sample(range(2, 10), 3)
        contents[name] = random.choice(_FORMS).format(k=k, a=a, b=b)
    return replace(diagram, contents=contents)


def mason(diagram: Diagram) -> RationalFunction:
    """The diagram's transfer function, by Mason's formula.

    That is the sum of each forward path's gain times the determinant of the loops that it misses, over the determinant.
    """
    known = {name: RationalFunction.of(symbol) for name, symbol in symbols(diagram.blocks).items()}
    graph = nx.DiGraph()
    for arrow in diagram.arrows():
        gain = value_of(diagram.contents.get(arrow.block, arrow.block) or "1", known)
        graph.add_edge(arrow.signal, arrow.stage, gain=gain if arrow.sign > 0 else -gain)

    def gain_along(signals: list[int]) -> RationalFunction:
        return reduce(mul, (graph.edges[step]["gain"] for step in itertools.pairwise(signals)))  # type: ignore[no-any-return]

    def determinant(loops: list[list[int]]) -> RationalFunction:
        """The determinant of these loops, by recursion.

        Each set of loops that do not touch either lacks the first loop, or holds it and none that it touches.
        """
        if not loops:
            return value_of("1", known)
        first, *rest = loops
        return determinant(rest) - gain_along([*first, first[0]]) * determinant(apart(rest, first))

    def apart(loops: list[list[int]], signals: list[int]) -> list[list[int]]:
        return [loop for loop in loops if set(loop).isdisjoint(signals)]

    loops, forward = list(nx.simple_cycles(graph)), nx.all_simple_paths(graph, 0, len(diagram.stages))
    total: RationalFunction = reduce(add, (gain_along(path) * determinant(apart(loops, path)) for path in forward))
    return total / determinant(loops)


def misread(random: Random, diagram: Diagram) -> Diagram:
    """A copy of the diagram with one mistake: a path's sign, where a path starts, or two blocks exchanged."""
    paths, stages = list(diagram.paths), list(diagram.stages)
    index, slip = random.randrange(len(paths)), random.randrange(3)
    if slip == 0:
        paths[index] = replace(paths[index], sign=-paths[index].sign)
    elif slip == 1:
        moved = paths[index].signal + random.choice([-1, 1])
        paths[index] = replace(paths[index], signal=min(max(moved, 0), len(stages)))
    else:
        a, b = random.sample([n for n, stage in enumerate(stages) if stage.block], 2)
        stages[a], stages[b] = stages[b], stages[a]
    return replace(diagram, stages=stages, paths=paths)
