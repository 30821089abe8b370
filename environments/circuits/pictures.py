"""An item's picture, in a form that models take."""

from importlib.util import find_spec
from pathlib import Path

from environments.circuits.tree import Item, Unusable
from orchestrator import File

ENDINGS = tuple(f"image.{suffix}" for suffix in ("png", "jpg", "jpeg", "webp", "gif", "svg"))
_WIDTH = 1600


def _rendered(path: Path) -> bytes:
    """With Matplotlib's fonts alone, so that every machine gets the same bytes, and so the same keys."""
    import resvg_py

    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    fonts = sorted(map(str, Path(matplotlib.origin).parent.glob("mpl-data/fonts/ttf/DejaVuSans[-.]*")))
    families = dict.fromkeys(("font_family", "serif_family", "sans_serif_family", "monospace_family"), "DejaVu Sans")
    try:
        return resvg_py.svg_to_bytes(
            path.read_text("utf-8-sig"),
            background="white",
            width=_WIDTH,
            height=_WIDTH,
            dpi=96,
            skip_system_fonts=True,
            font_files=fonts,
            **families,  # type: ignore[arg-type]
        )
    except ValueError as error:
        raise Unusable(f"its SVG picture cannot be drawn: {error}") from None


def picture_of(item: Item) -> dict[str, File]:
    try:
        if not (path := item.find(*ENDINGS)) or not path.stat().st_size:
            advice = "; `input: netlist` needs none" if item.find("netlist.txt") else ""
            raise Unusable(f"it has no PNG, JPEG, WebP, GIF or SVG picture{advice}")
        if path.suffix.lower() == ".svg":
            return {"circuit.png": File.of(_rendered(path))}
        return {f"circuit{path.suffix.lower()}": File.at(path)}
    except OSError as error:
        raise Unusable(f"its picture cannot be read: {error.strerror}") from None
