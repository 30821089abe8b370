"""Gives an item's picture in a format that models accept."""

from pathlib import Path

from environments.circuits import svg
from environments.circuits.tree import ItemFiles, Unusable
from orchestrator import File

ENDINGS = tuple(f"image.{suffix}" for suffix in ("png", "jpg", "jpeg", "webp", "gif", "svg"))
_WIDTH = 1600


def _rendered(path: Path) -> bytes:
    try:
        return svg.rendered(path.read_text("utf-8-sig"), "DejaVu Sans", _WIDTH)
    except ValueError as error:
        raise Unusable(f"its SVG picture cannot be drawn: {error}") from None


def picture_of(item: ItemFiles) -> dict[str, File]:
    try:
        if not (path := item.find(*ENDINGS)) or not path.stat().st_size:
            advice = "; `input: netlist` needs none" if item.find("netlist.txt") else ""
            raise Unusable(f"it has no PNG, JPEG, WebP, GIF or SVG picture{advice}")
        if path.suffix.lower() == ".svg":
            return {"circuit.png": File.of(_rendered(path))}
        return {f"circuit{path.suffix.lower()}": File.at(path)}
    except OSError as error:
        raise Unusable(f"its picture cannot be read: {error.strerror}") from None
