"""Draws a schematic. A part's name stands above it or to its right, and its marks on the other side."""

import itertools
from collections.abc import Callable

from schemdraw import elements

from environments.circuits.synthesis.canvas import RED, XY, Sheet
from environments.circuits.synthesis.grid import Amplifier, Branch, Schematic

_SYMBOLS: dict[str, Callable[[], elements.Element2Term]] = {
    "R": elements.Resistor,
    "C": elements.Capacitor,
    "L": elements.Inductor2,
    "V": elements.Source,
    "I": elements.SourceI,
    "E": elements.SourceControlled,
    "H": elements.SourceControlled,
    "G": elements.SourceControlledI,
    "F": elements.SourceControlledI,
}
_COLUMN, _ROW = 4.8, 4.2
_AMPLIFIER_COLUMN = 9.0
_RUNG = 1.4
"""The distance between the parallel parts of an op-amp's feedback."""


def _branch(sheet: Sheet, branch: Branch, plus: XY, minus: XY, voltage: str, current: str) -> None:
    """Draws one part between its two ends, with its name and any marks for its voltage and its current."""
    part, upright = branch.part, plus[0] == minus[0]
    # An arrow's tip is at the end, and all coils bulge the same way.
    ends = (plus, minus) if part.kind == "F" else (minus, plus)
    if part.kind == "L":
        ends = min(ends), max(ends)
    sheet.add(_SYMBOLS[part.kind]().endpoints(*ends))
    middle = (plus[0] + minus[0]) / 2, (plus[1] + minus[1]) / 2
    towards_plus = 1 if plus > minus else -1

    def at(along: float, aside: float) -> XY:
        along *= towards_plus
        return (middle[0] + aside, middle[1] + along) if upright else (middle[0] + along, middle[1] + aside)

    if part.kind in "VEH":
        # The signs in schemdraw's own symbol turn with it, and a minus sign on end is hard to recognise.
        sheet.text(at(0.21, 0), "+", size=11)
        sheet.text(at(-0.21, 0), "−", size=11)
    label = f"{part.value}·{branch.controlled_by}" if branch.controlled_by else part.name
    clearance = (0.52 if part.kind in "RLC" else 0.68) + (0 if upright else 0.2)
    over_the_coils = 0.1 if part.kind == "L" and not upright else 0
    sheet.text(at(0, clearance + over_the_coils), label, "left" if upright else "center")
    side = "right" if upright else "center"
    if voltage:
        sheet.text(at(0.95, -0.45), "+", color=RED, size=16)
        sheet.text(at(-0.95, -0.45), "−", color=RED, size=16)
        sheet.text(at(0, -clearance - 0.05), voltage, side, RED)
    if current:
        arrow = elements.Arrow(headwidth=0.3, headlength=0.35).endpoints(at(1.5, 0), at(0.9, 0))
        sheet.add(arrow.color(RED).zorder(6))
        sheet.text(at(1.2, -0.35 if upright else -0.55), current, side, RED)


def _amplifier(sheet: Sheet, amplifier: Amplifier, start: XY, end: XY) -> None:
    x, y = start
    junction, output = (x + 3.4, y), (x + 7.6, y)
    sheet.add(elements.Resistor().endpoints(start, junction))
    sheet.text((x + 1.7, y + 0.65), amplifier.resistor.name)
    opamp = sheet.add(elements.Opamp().right().anchor("in1").at((x + 4.7, y)))
    sheet.wire(junction, opamp.in1)
    sheet.wire(opamp.out, (output[0], opamp.out[1]), output, end)
    sheet.wire(opamp.in2, (x + 4.1, opamp.in2[1]))
    sheet.add(elements.Ground().right().at((x + 4.1, opamp.in2[1])))
    for rung, part in enumerate(amplifier.feedback, 1):
        left, right = (junction[0], y + rung * _RUNG), (output[0], y + rung * _RUNG)
        sheet.add(_SYMBOLS[part.kind]().endpoints(left, right))
        sheet.text((x + 5.5, left[1] + 0.62), part.name)
        for corner in (left, right):
            sheet.wire((corner[0], corner[1] - _RUNG), corner)
            if rung < len(amplifier.feedback):
                sheet.dot(corner)
    sheet.dot(output)
    sheet.node(junction, amplifier.resistor.minus)


def draw(schematic: Schematic, *, output: str = "", source_current: bool = False) -> Sheet:
    """Draws a schematic, marking the polarity of the part `output`, or the direction of V1's current."""
    columns, rows = (range(min(axis), max(axis) + 1) for axis in zip(*schematic.nodes, strict=True))
    amplifiers = schematic.amplifiers
    wide = {each.start[0] for each in amplifiers}
    widths = [_AMPLIFIER_COLUMN if column in wide else _COLUMN for column in columns]
    above = {row: max((len(a.feedback) * _RUNG for a in amplifiers if a.start[1] == row), default=0) for row in rows}
    below = {row: 1.6 if any(each.start[1] == row for each in amplifiers) else 0.0 for row in rows}
    heights = [max(_ROW, above[row] + below.get(row + 1, 0) + 2.6) for row in rows]
    xs = dict(zip(columns, itertools.accumulate(widths, initial=0.0), strict=False))
    ys = dict(zip(rows, itertools.accumulate(heights, initial=0.0), strict=False))
    place = {point: (xs[point[0]], ys[point[1]]) for point in schematic.nodes}

    sheet = Sheet((-2, -1.6 - below[rows[0]] / 2), (xs[columns[-1]] + 2.6, ys[rows[-1]] + above[rows[-1]] + 1.6))
    for a, b in schematic.wires:
        sheet.wire(place[a], place[b])
    for branch in schematic.branches:
        voltage = "Vo" if branch.part.name == output else branch.voltage
        current = "iv1" if source_current and branch.part.name == "V1" else branch.current
        _branch(sheet, branch, place[branch.start], place[branch.end], voltage, current)
    for amplifier in amplifiers:
        _amplifier(sheet, amplifier, place[amplifier.start], place[amplifier.end])
    x, y = place[schematic.ground]
    sheet.wire((x, y), (x, y - 0.3))
    sheet.add(elements.Ground().right().at((x, y - 0.3)))
    for point, name in schematic.nodes.items():
        sheet.node(place[point], name)
    return sheet
