"""Measures how tidy a block diagram is, from an .slx without MATLAB.

Ports' coordinates are not stored, so they are taken to be evenly spaced and crossings are an estimate.
"""

import io
import math
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

MOST_BYTES = 32 * 2**20
MOST_PAIRS = 2_000_000
_PART = re.compile(r"simulink/(blockdiagram|systems/[^/]+)\.xml")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_PORT = re.compile(r"(.+)#([a-z]+)(?::(\d+))?", re.IGNORECASE)
_TURNS = {"right": 0, "down": 1, "left": 2, "up": 3}

Point = tuple[float, float]


class Layout(NamedTuple):
    """Counts of a diagram's blocks, overlapping blocks and crossing lines, summed over its subsystems."""

    blocks: int
    overlaps: int
    crossings: int


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


def read_layout(content: bytes) -> Layout | None:
    """Measures the layout of an .slx file. None if it is not one, is damaged, or is too large to measure quickly."""
    try:
        systems = [system for part in _parts(content) for system in part.iter("System")]
        return _measure(systems) if systems else None
    except Exception:  # Each decompressor has errors of its own, and an agent wrote the file.
        return None


def _parts(content: bytes) -> Iterator[Element]:
    """The XML documents in an .slx archive that hold block diagrams."""
    left = MOST_BYTES
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for entry in archive.infolist():
            if not _PART.fullmatch(entry.filename):
                continue
            # Only for these two methods does a bounded read bound the memory.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("not compressed as Simulink does it")
            with archive.open(entry) as stream:
                text = stream.read(left + 1)
            left -= len(text)
            if left < 0 or b"<!DOCTYPE" in text or b"\0" in text:
                raise ValueError("too large, or it may expand")
            yield ElementTree.fromstring(text)


def _measure(systems: Sequence[Element]) -> Layout:
    blocks = overlaps = crossings = 0
    allowance = iter(range(MOST_PAIRS))
    for system in systems:
        found = system.findall("Block")
        positions = {block: _box(block) for block in found}
        placed = {block: box for block, box in positions.items() if box}
        boxes = list(placed.values())
        blocks += len(found)
        overlaps += sum(_overlap(boxes[i], boxes[j]) for i, j in _near(boxes, allowance))
        by_id = {block.get("SID", ""): _Ports.of(block, box) for block, box in placed.items()}
        legs = [(n, *leg) for n, line in enumerate(system.findall("Line")) for leg in _legs(line, by_id)]
        spans = [_Box(min(a[0], b[0]), min(a[1], b[1]), max(a[0], b[0]), max(a[1], b[1])) for _, a, b in legs]
        pairs = ((legs[i], legs[j]) for i, j in _near(spans, allowance))
        crossings += sum(one[0] != other[0] and _cross(*one[1:], *other[1:]) for one, other in pairs)
    return Layout(blocks, overlaps, crossings)


def _parameter(element: Element, name: str) -> str:
    return next((each.text or "" for each in element.iterfind("P") if each.get("Name") == name), "")


def _numbers(element: Element, name: str) -> list[float]:
    return [float(number) for number in _NUMBER.findall(_parameter(element, name))]


def _box(block: Element) -> _Box | None:
    corners = _numbers(block, "Position")
    return _Box(*corners) if len(corners) == 4 else None


class _Ports(NamedTuple):
    """What places a block's ports: its outline, its number of ports of each kind, and its rotation."""

    box: _Box
    counts: Mapping[str, float]
    turns: int
    """Quarter turns clockwise from outputs on the right."""

    @classmethod
    def of(cls, block: Element, box: _Box) -> "_Ports":
        kinds = ("in", "out", "enable", "trigger", "state", "lconn", "rconn")
        counts = dict(zip(kinds, _numbers(block, "Ports"), strict=False))
        if (listed := block.find("PortCounts")) is not None:
            counts = {kind.lower(): float(count) for kind, count in listed.items() if count.isdecimal()}
        turns = int(sum(_numbers(block, "BlockRotation")) // 90)
        if _parameter(block, "BlockMirror") == "on":
            turns += 2
        return cls(box, counts, _TURNS.get(_parameter(block, "Orientation"), turns))

    def at(self, kind: str, number: int) -> Point:
        left, top, right, bottom = self.box
        share = (number - 0.5) / max(self.counts.get(kind, 1), number)
        x, y = left + share * (right - left), top + share * (bottom - top)
        side = {"out": 0, "rconn": 0, "in": 2, "lconn": 2}.get(kind, 3)
        return [(right + 5, y), (x, bottom + 5), (left - 5, y), (x, top - 5)][(side + self.turns) % 4]


def _end(line: Element, name: str, blocks: Mapping[str, _Ports]) -> Point | None:
    """The position of the port that a line names as its `Src` or `Dst`, if it names one."""
    found = _PORT.fullmatch(_parameter(line, name))
    return blocks[found[1]].at(found[2].lower(), int(found[3] or 1)) if found and found[1] in blocks else None


def _legs(line: Element, blocks: Mapping[str, _Ports]) -> Iterator[tuple[Point, Point]]:
    """The straight pieces of a line and its branches. Each of `Points` is an offset from the point before.

    A signal's branch starts where its parent ends. A Simscape branch may have a `Src` of its own: it then starts at
    that port, and ends at the junction.
    """
    waiting: list[tuple[Element, Point | None]] = [(line, None)]
    while waiting:
        part, junction = waiting.pop()
        source = _end(part, "Src", blocks)
        here = start = source or junction
        offsets = _numbers(part, "Points")
        for dx, dy in zip(offsets[::2], offsets[1::2], strict=False):
            # A line with no source starts at its first point.
            there = (here[0] + dx, here[1] + dy) if here else (dx, dy)
            if here:
                yield here, there
            here, start = there, start or there
        if here and (end := _end(part, "Dst", blocks) or (junction if source else None)):
            yield here, end
        # `ConnectType` names the parent's end and then the branch's, as in DEST_SRC.
        for branch in part.iterfind("Branch"):
            waiting.append((branch, start if branch.get("ConnectType", "").startswith("SRC_") else here))


def _near(boxes: Sequence[_Box], allowance: Iterator[int]) -> Iterator[tuple[int, int]]:
    """The index pairs of the boxes whose spans from left to right meet.

    Each pair uses up one item of `allowance`. Raises `ValueError` when none is left.
    """
    order = sorted(range(len(boxes)), key=boxes.__getitem__)
    for place, one in enumerate(order):
        for later in range(place + 1, len(order)):
            if boxes[order[later]].left > boxes[one].right:
                break
            if next(allowance, None) is None:
                raise ValueError("too many pairs to compare")
            yield one, order[later]


def _overlap(a: _Box, b: _Box) -> bool:
    return max(a.left, b.left) < min(a.right, b.right) and max(a.top, b.top) < min(a.bottom, b.bottom)


def _cross(a: Point, b: Point, c: Point, d: Point) -> bool:
    """Whether the segments a-b and c-d cross. Touching, or running along each other, is not crossing."""

    def side(start: Point, end: Point, point: Point) -> float:
        area = (end[0] - start[0]) * (point[1] - start[1]) - (end[1] - start[1]) * (point[0] - start[0])
        return math.copysign(1, area) if abs(area) > 1e-6 else 0

    return side(a, b, c) * side(a, b, d) < 0 and side(c, d, a) * side(c, d, b) < 0
