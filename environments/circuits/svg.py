"""Turns SVG into PNG with Matplotlib's fonts alone, so that every machine gets the same bytes, and the same keys."""

import functools
from importlib.util import find_spec
from pathlib import Path


@functools.cache
def _files(font: str) -> list[str]:
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    return sorted(map(str, Path(matplotlib.origin).parent.glob(f"mpl-data/fonts/ttf/{font.replace(' ', '')}[-.]*")))


def rendered(svg: str, font: str, size: int | None = None) -> bytes:
    """Renders SVG as PNG, on white and with all text in `font`. Raises `ValueError` for bad SVG.

    The picture is scaled to fit a square of `size` pixels, or keeps its own size if that is None.
    """
    import resvg_py

    families = dict.fromkeys(("font_family", "serif_family", "sans_serif_family", "monospace_family"), font)
    return resvg_py.svg_to_bytes(
        svg,
        background="white",
        width=size,
        height=size,
        dpi=96,
        skip_system_fonts=True,
        font_files=_files(font),
        **families,  # type: ignore[arg-type]
    )
