"""Draws a block diagram: the main path from left to right, and the other paths in lanes above and below it."""

import re

from schemdraw import flow

from environments.circuits.synthesis.blocks import Diagram, SignalPath
from environments.circuits.synthesis.canvas import BLUE, RED, XY, Sheet

_LINK, _PICK_OFF = 2.1, 1.05
_RADIUS, _LANE = 0.42, 2.2
_HEIGHT = 1.3


def _width(diagram: Diagram, block: str) -> float:
    return 2.9 if "^" in diagram.contents.get(block, "") else 1.7


def _block(sheet: Sheet, diagram: Diagram, name: str, at: XY) -> None:
    sheet.add(flow.Box(w=_width(diagram, name), h=_HEIGHT).right().anchor("center").at(at))
    if not (formula := diagram.contents.get(name)):
        sheet.text(at, name, size=15)
        return
    top, _, bottom = re.sub(r"[()*]", "", formula).replace("^2", "²").partition("/")
    sheet.text((at[0], at[1] + _HEIGHT / 2 + 0.3), name, size=12)
    sheet.text((at[0], at[1] + (0.3 if bottom else 0)), top)
    if bottom:
        half = 0.11 * max(len(top), len(bottom)) + 0.1
        sheet.wire((at[0] - half, at[1]), (at[0] + half, at[1]))
        sheet.text((at[0], at[1] - 0.34), bottom)


def _lanes(diagram: Diagram) -> dict[SignalPath, float]:
    """Each path's height, beyond that of every path that it encloses."""
    lanes: dict[SignalPath, float] = {}
    for path in sorted(diagram.paths, key=lambda path: path.span[1] - path.span[0]):
        low, high = path.span
        inside = [abs(y) for p, y in lanes.items() if p.above == path.above and low <= p.span[0] and p.span[1] <= high]
        lanes[path] = (max(inside, default=0.2) + _LANE) * (1 if path.above else -1)
    return lanes


def _sign(sheet: Sheet, at: XY, sign: int) -> None:
    sheet.text(at, "+" if sign > 0 else "−", color=RED, size=16)


def draw(diagram: Diagram) -> Sheet:
    halves = [_width(diagram, stage.block) / 2 if stage.block else _RADIUS for stage in diagram.stages]
    starts = [0.0]
    for half in halves:
        starts.append(starts[-1] + _LINK + 2 * half)
    centres = [start + _LINK + half for start, half in zip(starts, halves, strict=False)]
    lanes = _lanes(diagram)
    sheet = Sheet((-0.8, min(0, *lanes.values()) - 1.3), (starts[-1] + _LINK + 0.8, max(0, *lanes.values()) + 1.7))

    for number, start in enumerate(starts):
        sheet.wire((start, 0), (start + _LINK, 0), arrow=True)
        if 0 < number < len(diagram.stages):
            sheet.text((start + 0.52, 0.35), diagram.signal(number), color=BLUE, size=12)
    sheet.text((0.1, 0.45), "R(s)", color=BLUE)
    sheet.text((starts[-1] + _LINK, 0.5), "C(s)", color=BLUE)
    for stage, centre in zip(diagram.stages, centres, strict=True):
        if stage.block:
            _block(sheet, diagram, stage.block, (centre, 0))
        else:
            sheet.add(flow.Circle(r=_RADIUS).right().anchor("center").at((centre, 0)))
            sheet.text((centre, 0), "Σ", size=13)
            _sign(sheet, (centre - 0.85, 0.42), stage.sign)
    for path, y in lanes.items():
        source, sink, side = starts[path.signal] + _PICK_OFF, centres[path.stage - 1], 1 if path.above else -1
        sheet.dot((source, 0))
        if any(p != path and p.signal == path.signal and other / y >= 1 for p, other in lanes.items()):
            sheet.dot((source, y))
        leaving = source, y
        if path.block:
            middle, half = (source + sink) / 2, _width(diagram, path.block) / 2 * (1 if sink > source else -1)
            sheet.wire((source, 0), leaving, (middle - half, y), arrow=True)
            _block(sheet, diagram, path.block, (middle, y))
            leaving = middle + half, y
        else:
            sheet.wire((source, 0), leaving)
        sheet.wire(leaving, (sink, y), (sink, side * _RADIUS), arrow=True)
        _sign(sheet, (sink + 0.42, side * 0.95), path.sign)
    return sheet
