"""The visual stage: is an asset as like the game's own as they are like each other? It never affects the score."""

import io
import typing
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from environments.worlds.checks import Visual
from environments.worlds.similarity import Aspect, Matrix, Similarity
from orchestrator import BadInput, File, Inputs, Output

if TYPE_CHECKING:
    from PIL.Image import Image

NEIGHBOURS = 5
QUANTILE = 0.15
_LONGEST_SIDE = 4096


def natives_of(asset: Visual, folder: Path) -> dict[str, File]:
    """The game's own pictures in an asset's category, by name. Raises `BadInput` if there are too few."""
    paths = [path for path in sorted(folder.rglob("*.png")) if any(fnmatchcase(path.name, p) for p in asset.category)]
    if len(paths) <= NEIGHBOURS:
        raise BadInput(
            f"the category of {asset.file} matches {len(paths)} pictures in {folder}, and needs {NEIGHBOURS + 1}. "
            "Set `natives` of the game to the folder of its textures."
        )
    return {path.relative_to(folder).as_posix(): File.at(path) for path in paths}


def _picture(file: File) -> "Image":
    from PIL import Image

    picture = Image.open(io.BytesIO(file.read_bytes()), formats=["PNG"])
    if max(picture.size) > _LONGEST_SIDE:
        raise ValueError(f"a picture has at most {_LONGEST_SIDE} pixels a side")
    return picture.convert("RGBA")


def standing(alike: Matrix) -> tuple[float, float]:
    """An asset's score, and the threshold that it must reach, from a matrix of similarities with the asset first.

    The other pictures are the game's own. A picture's score is its mean similarity to the `NEIGHBOURS` of those that
    are most like it, and the threshold is the `QUANTILE` of their own scores.
    """
    to_natives = np.where(np.eye(len(alike), dtype=bool), -np.inf, alike)[:, 1:]
    scores = np.sort(to_natives, axis=1)[:, -NEIGHBOURS:].mean(axis=1)
    return float(scores[0]), float(np.quantile(scores[1:], QUANTILE))


def _judge(file: File | None, natives: Sequence["Image"], similarity: Similarity) -> tuple[set[str], str]:
    """The aspects in which an asset passes, and its figures as text."""
    from PIL import Image

    try:
        picture = _picture(file) if file else None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return set(), f"not a PNG picture of at most {_LONGEST_SIDE} pixels a side"
    if picture is None:
        return set(), "missing"
    if any(native.size == picture.size and native.tobytes() == picture.tobytes() for native in natives):
        return set(), "an unchanged native texture"
    found = {aspect: standing(similarity.between([picture, *natives], aspect)) for aspect in typing.get_args(Aspect)}
    figures = ", ".join(f"{aspect} {score:.4f} (threshold {bar:.4f})" for aspect, (score, bar) in found.items())
    return {aspect for aspect, (score, bar) in found.items() if score >= bar}, figures


def visual(given: Inputs) -> Output:
    assets: Mapping[str, Mapping[str, File]] = given.hidden["visuals"]
    metrics, lines = dict.fromkeys(("visuals_passed", "style_passed", "identity_passed"), 0), []
    for name, natives in assets.items():
        passed, figures = _judge(given.reply.files.get(name), list(map(_picture, natives.values())), given.resource)
        for aspect in passed:
            metrics[f"{aspect}_passed"] += 1
        passed_both = len(passed) == 2
        if passed_both:
            metrics["visuals_passed"] += 1
        lines.append(f"{'pass' if passed_both else 'FAIL'} {name}: {figures}")
    return Output(metrics=metrics, transcript="\n".join(lines))
