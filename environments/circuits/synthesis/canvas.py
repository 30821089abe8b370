"""A sheet that schemdraw draws on, with no window and no LaTeX, whatever the user's Matplotlib settings."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import matplotlib.style
import schemdraw
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from schemdraw import elements

XY = tuple[float, float]
BLUE, RED = "#0040c0", "#c00000"
_INCHES = 0.5
"""In one of schemdraw's units."""
_DPI = 110


class Sheet:
    def __init__(self, low: XY, high: XY) -> None:
        self.figure = Figure(((high[0] - low[0]) * _INCHES, (high[1] - low[1]) * _INCHES), _DPI)
        self._canvas = FigureCanvasAgg(self.figure)
        self._axes = self.figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()
        self._corners = low, high
        self._drawing = schemdraw.Drawing(show=False, lw=1.8)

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
        # With serifs, so that the I of a current is not taken for an l.
        self._axes.text(*at, text, ha=align, va="center", color=color, size=size, family="DejaVu Serif", zorder=10)

    def node(self, at: XY, name: str) -> None:
        self.add(elements.Dot(radius=0.32, open=True).at(at).color(BLUE).zorder(8))
        self.text((at[0], at[1] - 0.02), name, color=BLUE, size=11)

    def finish(self) -> None:
        self._drawing.draw(show=False, canvas=self._axes)
        (left, bottom), (right, top) = self._corners
        self._axes.set(xlim=(left, right), ylim=(bottom, top))

    def pixels(self) -> Image.Image:
        self._canvas.draw()  # type: ignore[no-untyped-call]
        return Image.frombuffer("RGBA", self._canvas.get_width_height(), self._canvas.buffer_rgba()).convert("RGB")  # type: ignore[no-untyped-call]

    def png(self) -> bytes:
        """With a palette, which makes it a third of the size."""
        stream = io.BytesIO()
        self.pixels().quantize(palette=_PALETTE, dither=Image.Dither.NONE).save(stream, "PNG")
        return stream.getvalue()


def _palette() -> Image.Image:
    """White, and eight steps from it to each ink."""
    inks = [bytes.fromhex(color[1:]) for color in ("#000000", BLUE, RED)]
    shades = [255 + (part - 255) * step // 8 for ink in inks for step in range(1, 9) for part in ink]
    palette = Image.new("P", (1, 1))
    palette.putpalette([255, 255, 255, *shades])
    return palette


_PALETTE = _palette()


@contextlib.contextmanager
def plain_style() -> Iterator[None]:
    with matplotlib.style.context("default"):
        yield
