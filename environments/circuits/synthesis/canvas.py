"""A sheet that schemdraw draws on as SVG, which needs no LaTeX and is several times as fast as Matplotlib."""

from typing import Any, NamedTuple
from xml.etree.ElementTree import SubElement, tostring

import schemdraw
from schemdraw import elements

from environments.circuits import svg

XY = tuple[float, float]
BLUE, RED = "#0040c0", "#c00000"
FONT = "DejaVu Serif"
"""A font with serifs, so that the I of a current is not taken for an l."""
POINTS, PIXELS = 36, 55
"""The points and the pixels in one of schemdraw's units."""
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}


class TextLabel(NamedTuple):
    at: XY
    text: str
    align: str
    color: str
    size: float


class Sheet:
    """A drawing whose lower left and upper right corners are `low` and `high`."""

    def __init__(self, low: XY, high: XY) -> None:
        self.low, self.high = low, high
        self.labels: list[TextLabel] = []
        self._drawing = schemdraw.Drawing(show=False, lw=1.8, inches_per_unit=POINTS / 72)

    def add(self, element: Any) -> Any:
        return self._drawing.add(element)

    def wire(self, *points: XY, arrow: bool = False) -> None:
        for index in range(1, len(points)):
            tipped = arrow and index == len(points) - 1
            line = elements.Arrow(headwidth=0.22, headlength=0.3) if tipped else elements.Line()
            self.add(line.endpoints(points[index - 1], points[index]))

    def dot(self, at: XY) -> None:
        self.add(elements.Dot(radius=0.09).at(at))

    def text(self, at: XY, text: str, align: str = "center", color: str = "black", size: float = 14) -> None:
        self.labels.append(TextLabel(at, text, align, color, size))

    def node(self, at: XY, name: str) -> None:
        self.add(elements.Dot(radius=0.32, open=True).at(at).color(BLUE).zorder(8))
        self.text(at, name, color=BLUE, size=11)

    def png(self) -> bytes:
        (left, bottom), (right, top) = self.low, self.high
        width, height = right - left, top - bottom
        view = " ".join(f"{POINTS * each:.2f}" for each in (left, -top, width, height))
        root = self._drawing.draw(show=False, canvas="svg").getsvg()
        root.attrib.update(width=f"{PIXELS * width:.0f}", height=f"{PIXELS * height:.0f}", viewBox=view)
        for (x, y), text, align, color, points in self.labels:
            style = {"text-anchor": _ANCHORS[align], "font-size": str(points), "fill": color}
            # The baseline lies so far below the middle of a capital, or of a sign.
            drop = points * (0.31 if text in "+−" else 0.36)
            SubElement(root, "text", style, x=f"{POINTS * x:.2f}", y=f"{drop - POINTS * y:.2f}").text = text
        return svg.rendered(tostring(root, encoding="unicode"), FONT)
