import io
import itertools
import math
from random import Random

import numpy as np
import PIL.Image
import PIL.ImageFont
import pytest
from matplotlib.font_manager import findfont
from matplotlib.transforms import Bbox

from environments.circuits.synthesis import Rejected, blocks, draw_diagram, draw_schematic, grid
from environments.circuits.synthesis.canvas import FONT, PIXELS, POINTS, RED


def samples(level, count):
    found = []
    for seed in itertools.count():
        try:
            found.append(blocks.sample(Random(seed)) if level == 5 else grid.sample(Random(seed), level))
        except Rejected:
            continue
        if len(found) == count:
            return found


def drawn(subject):
    """With every mark that a question may ask for."""
    if isinstance(subject, blocks.Diagram):
        return draw_diagram.draw(subject)
    free = [
        each.part.name for each in subject.branches if each.part.kind in "RLC" and not (each.voltage or each.current)
    ]
    return draw_schematic.draw(subject, output=free[-1] if free else "", source_current=True)


def ink(png):
    return np.asarray(PIL.Image.open(io.BytesIO(png)).convert("L")) < 200


def box_of(label, sheet):
    """In pixels, by Pillow's measure of the same font, with one to spare."""
    font = PIL.ImageFont.truetype(findfont(FONT), label.size * PIXELS / POINTS)
    left, top, right, bottom = font.getbbox(label.text, anchor=f"{label.align[0].replace('c', 'm')}s")
    x, y = (label.at[0] - sheet.low[0]) * PIXELS, (sheet.high[1] - label.at[1]) * PIXELS
    if label.text in "+−":
        return Bbox.from_extents(x - font.size / 3, y - font.size / 3, x + font.size / 3, y + font.size / 3)
    return Bbox.from_extents(left, top, right, bottom).translated(x, y + 0.36 * font.size).padded(1)


def faults(sheet):
    """The labels that are not drawn, leave the sheet, or touch another label or a line."""
    labels, whole = sheet.labels, ink(sheet.png())
    boxes, sheet.labels = [box_of(label, sheet) for label in labels], []
    lines = ink(sheet.png())
    areas = [np.s_[round(box.y0) : round(box.y1), round(box.x0) : round(box.x1)] for box in boxes]
    return [
        label.text
        for label, box, area in zip(labels, boxes, areas, strict=True)
        if not (0 < box.x0 < box.x1 < whole.shape[1] and 0 < box.y0 < box.y1 < whole.shape[0])
        or box.count_overlaps(boxes) > 1
        or lines[area].any()
        or not whole[area].any()
    ]


@pytest.mark.parametrize("count", [6, pytest.param(100, marks=pytest.mark.lengthy)])
@pytest.mark.parametrize("level", [0, 1, 2, 4, 5])
def test_no_label_touches_another_or_a_line(level, count):
    assert [faults(drawn(subject)) for subject in samples(level, count)] == [[]] * count


def test_a_label_on_a_wire_would_be_noticed():
    sheet = drawn(samples(5, 1)[0])
    sheet.text((0.5, 0), "astray")
    assert "astray" in faults(sheet)


def nearest(labels, point):
    return min(labels, key=lambda label: math.dist(label.at, point))


def test_each_plus_sign_is_on_the_side_of_the_node_that_the_netlist_names_first():
    for schematic in samples(2, 20):
        labels = draw_schematic.draw(schematic).labels
        marked = [(each.voltage, each.part, RED) for each in schematic.branches if each.voltage]
        for name, part, color in [*marked, ("V1", schematic.parts()["V1"], "black")]:
            (at,) = (label.at for label in labels if label.text == name)
            sign = nearest([label for label in labels if (label.text, label.color) == ("+", color)], at)
            assert nearest([label for label in labels if label.text.isdigit()], sign.at).text == part.plus
