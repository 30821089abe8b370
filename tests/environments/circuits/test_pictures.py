import itertools
import math
from random import Random

import numpy as np
import pytest

from environments.circuits.synthesis import Rejected, blocks, draw_diagram, draw_schematic, grid
from environments.circuits.synthesis.canvas import RED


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


def faults(sheet):
    """The labels that leave the sheet, or touch another label or a line."""
    labels, size = list(sheet.figure.axes[0].texts), sheet.pixels().size
    boxes = []
    for label in labels:
        box = label.get_window_extent()
        # A lone sign's box is as high as a line of text, and far larger than its ink.
        boxes.append(box.expanded(0.7, 0.5) if label.get_text() in "+−" else box.expanded(1, 0.8))
        label.set_visible(False)
    ink = np.asarray(sheet.pixels().convert("L"))[::-1] < 200
    return [
        label.get_text()
        for label, box in zip(labels, boxes, strict=True)
        if not (0 < box.x0 < box.x1 < size[0] and 0 < box.y0 < box.y1 < size[1])
        or box.count_overlaps(boxes) > 1
        or ink[round(box.y0) : round(box.y1), round(box.x0) : round(box.x1)].any()
    ]


@pytest.mark.parametrize("count", [6, pytest.param(100, marks=pytest.mark.lengthy)])
@pytest.mark.parametrize("level", [0, 1, 2, 4, 5])
def test_no_label_touches_another_or_a_line(level, count):
    assert [faults(drawn(subject)) for subject in samples(level, count)] == [[]] * count


def test_a_label_on_a_wire_would_be_noticed():
    sheet = drawn(samples(5, 1)[0])
    sheet.text((0.5, 0), "astray")
    assert "astray" in faults(sheet)


def nearest(texts, point, words):
    return min((text for text in texts if words(text)), key=lambda text: math.dist(text.get_position(), point))


def test_each_plus_sign_is_on_the_side_of_the_node_that_the_netlist_names_first():
    for schematic in samples(2, 10):
        texts = draw_schematic.draw(schematic).figure.axes[0].texts
        marked = [(each.voltage, each.part, RED) for each in schematic.branches if each.voltage]
        for label, part, color in [*marked, ("V1", schematic.parts()["V1"], "black")]:
            at = nearest(texts, (0, 0), lambda text, label=label: text.get_text() == label).get_position()
            sign = nearest(texts, at, lambda text, color=color: (text.get_text(), text.get_color()) == ("+", color))
            assert nearest(texts, sign.get_position(), lambda text: text.get_text().isdigit()).get_text() == part.plus
