"""Samples a schematic on a grid, whose every edge is a part, a wire or a gap."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from random import Random

import networkx as nx

from environments.circuits.exact.netlist import OP_AMP_GAIN, Part
from environments.circuits.synthesis import Rejected

Point = tuple[int, int]
"""A column and a row, from the bottom left."""
Edge = tuple[Point, Point]

_SHAPES = {(2, 2): 1, (3, 2): 6, (2, 3): 2, (4, 2): 4, (3, 3): 5, (4, 3): 2}
"""The odds of each size of grid, in columns and rows. The next tables give the odds of edges, and of parts."""
_OUTER = {"part": 72, "wire": 24, "gap": 4}
_INNER = {"part": 66, "wire": 10, "gap": 24}
_PARTS = {0: {"R": 20, "I": 1}, 1: {"R": 20, "C": 11, "L": 9, "I": 1}, 2: {"R": 26, "C": 8, "L": 5, "I": 1}}
_PARTS[4] = {"R": 26, "C": 8, "L": 5}
_GAINS = {"E": "x", "G": "y", "F": "k", "H": "z"}
_FEEDBACK = (("Cint",), ("Cint",), ("Rf",), ("Rf", "Cint"))
MOST_PARTS = 12


@dataclass(frozen=True)
class Branch:
    """A part as it is drawn, from its + end to its - end."""

    start: Point
    end: Point
    part: Part
    controlled_by: str = ""
    voltage: str = ""
    current: str = ""
    """The name of the part's current if that controls a source, or else empty.

    `voltage` is the same for its voltage.
    """


@dataclass(frozen=True)
class Amplifier:
    """An input resistor, then an inverting op-amp with parts in parallel as its feedback."""

    start: Point
    end: Point
    resistor: Part
    feedback: tuple[Part, ...]
    source: Part


@dataclass(frozen=True)
class Schematic:
    nodes: Mapping[Point, str]
    ground: Point
    wires: list[Edge]
    branches: list[Branch]
    amplifiers: list[Amplifier]

    def parts(self) -> dict[str, Part]:
        """The netlist's parts, by name. Each controlling current gets an ammeter: a source of 0 V in series."""
        parts, meters = [], itertools.count(1)
        for branch in self.branches:
            if branch.current:
                inner = f"N{next(meters)}"
                meter = Part(_meter(branch.current), inner, branch.part.minus, (), Fraction(0))
                parts += [replace(branch.part, minus=inner), meter]
            else:
                parts.append(branch.part)
        for amplifier in self.amplifiers:
            parts += [amplifier.resistor, *amplifier.feedback, amplifier.source]
        # Lcapy's equations are singular if an ammeter comes after the source that it controls.
        return {part.name: part for part in sorted(parts, key=lambda part: (part.kind != "V", part.name != "V1"))}

    def fingerprint(self) -> str:
        """A hash of which kinds of part join which nodes.

        It ignores names, directions, controls and which node is ground.
        """
        graph = nx.Graph()
        for part in self.parts().values():
            graph.add_node(part.name, kind=part.kind)
            for node in (part.plus, part.minus):
                graph.add_node(node, kind="node")
                graph.add_edge(part.name, node)
        return str(nx.weisfeiler_lehman_graph_hash(graph, node_attr="kind", iterations=6))


def _meter(current: str) -> str:
    return f"V{current}"


def _pick(random: Random, odds: Mapping[str, int]) -> str:
    return random.choices(list(odds), list(odds.values()))[0]


def _edges(random: Random) -> tuple[list[Edge], list[Edge]]:
    """The wires, and the edges that hold parts."""
    columns, rows = random.choices(list(_SHAPES), list(_SHAPES.values()))[0]
    grid = nx.Graph()
    for a, b in sorted(nx.grid_2d_graph(columns, rows).edges):
        outer = a[0] == b[0] in (0, columns - 1) or a[1] == b[1] in (0, rows - 1)
        if (use := _pick(random, _OUTER if outer else _INNER)) != "gap":
            grid.add_edge(a, b, use=use)
    kept = sorted((min(a, b), max(a, b), use) for a, b, use in nx.k_core(grid, 2).edges(data="use"))
    return [(a, b) for a, b, use in kept if use == "wire"], [(a, b) for a, b, use in kept if use == "part"]


def _nodes(random: Random, wires: list[Edge], held: list[Edge]) -> tuple[dict[Point, str], Point]:
    """Gives each point's node, and the point that is grounded. Raises `Rejected` for a bad topology."""
    if not 3 <= len(held) <= MOST_PARTS:
        raise Rejected("topology: too few or too many parts")
    joined = nx.Graph(wires)
    joined.add_nodes_from(point for edge in held for point in edge)
    if not nx.is_forest(joined):
        raise Rejected("topology: a loop of wires")
    bottom = min(row for _, row in joined)
    ground = random.choice(sorted(point for point in joined if point[1] == bottom))
    nets = sorted(nx.connected_components(joined), key=lambda net: (ground not in net, min((-y, x) for x, y in net)))
    nodes = {point: str(number) for number, net in enumerate(nets) for point in sorted(net)}
    if any(nodes[a] == nodes[b] for a, b in held):
        raise Rejected("topology: a part is shorted")
    if not nx.is_biconnected(nx.Graph((nodes[a], nodes[b]) for a, b in held)):
        raise Rejected("topology: a floating node or loop")
    return nodes, ground


def _amplifier(random: Random, edge: Edge, nodes: Mapping[Point, str], number: int) -> Amplifier:
    source, output, inverting = nodes[edge[0]], nodes[edge[1]], str(len(set(nodes.values())) + number - 1)
    feedback = [Part(f"{name}{number}", output, inverting, (), f"{name}{number}") for name in random.choice(_FEEDBACK)]
    resistor = Part(f"Rint{number}", source, inverting, (), f"Rint{number}")
    return Amplifier(
        *edge, resistor, tuple(feedback), Part(f"Eint{number}", output, "0", ("0", inverting), OP_AMP_GAIN)
    )


def _control(random: Random, branches: list[Branch]) -> None:
    """Gives each controlled source in `branches`, in place, a passive part whose voltage or current it follows.

    Raises `Rejected` if there are fewer than two passive parts, or fewer than the controlled sources.
    """
    sources = [index for index, branch in enumerate(branches) if branch.part.kind in _GAINS]
    passive = [index for index, branch in enumerate(branches) if branch.part.kind in "RLC"]
    if len(passive) < max(2, len(sources)):
        raise Rejected("topology: too few or too many parts")
    for source, sensed, letter in zip(sources, random.sample(passive, len(sources)), "ab", strict=False):
        part, other = branches[source].part, branches[sensed].part
        if part.kind in "EG":
            name, control = f"V{letter}", [other.plus, other.minus]
            branches[sensed] = replace(branches[sensed], voltage=name)
        else:
            name, control = f"I{letter}", [_meter(f"I{letter}")]
            branches[sensed] = replace(branches[sensed], current=name)
        branches[source] = replace(branches[source], part=replace(part, control=tuple(control)), controlled_by=name)


def sample(random: Random, level: int) -> Schematic:
    wires, held = _edges(random)
    nodes, ground = _nodes(random, wires, held)
    # The number of controlled sources at level 2, and of op-amps at level 4.
    special = random.choice([1, 1, 1, 2])
    amplifiers = []
    if level == 4:
        level_edges = [(a, b) for a, b in held if a[1] == b[1] and "0" not in (nodes[a], nodes[b])]
        if len(level_edges) < special or len(held) + 2 * special > MOST_PARTS:
            raise Rejected("topology: no room for an op-amp")
        chosen = sorted(random.sample(level_edges, special))
        amplifiers = [_amplifier(random, edge, nodes, number) for number, edge in enumerate(chosen, 1)]
        held = [edge for edge in held if edge not in chosen]
    kinds = ["V", *random.choices(list(_GAINS), k=special if level == 2 else 0)]
    kinds += [_pick(random, _PARTS[level]) for _ in range(len(held) - len(kinds))]
    random.shuffle(kinds)
    branches, counts = [], Counter[str]()
    for edge, kind in zip(sorted(held, key=lambda edge: (-edge[0][1] - edge[1][1], edge)), kinds, strict=True):
        start, end = random.sample(edge, 2)
        counts[kind] += 1
        name, value = f"{kind}{counts[kind]}", f"{_GAINS.get(kind, kind)}{counts[kind]}"
        branches.append(Branch(start, end, Part(name, nodes[start], nodes[end], (), value)))
    if level != 4:
        _control(random, branches)
    return Schematic(nodes, ground, wires, branches, amplifiers)
