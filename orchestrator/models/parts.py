"""Turns files into the parts of a message, and bounds the tokens that parts can take."""

import io
from collections.abc import Iterable

from orchestrator.api import File

_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
IMAGE_TOKENS = 8000
BYTES_PER_TOKEN = 3
"""A cautious average, for estimating a request's tokens from its size."""
_TOKENS_BETWEEN_PARTS = 8

Part = str | File
"""Text, or a picture."""


def picture_type(file: File) -> str | None:
    """The file's media type if it is a picture, or else None. The content decides, whatever the file's name says."""
    import PIL.Image

    try:
        found = PIL.Image.open(io.BytesIO(file.read_bytes()), formats=_IMAGE_FORMATS).format
    except PIL.UnidentifiedImageError:
        return None
    return f"image/{'jpeg' if found == 'MPO' else str(found).lower()}"


def as_part(name: str, file: File) -> Part:
    """The file as a picture, or else as text under its name. Raises `UnicodeDecodeError` if it is neither."""
    return file if picture_type(file) else f"File {name}:\n{file.read_bytes().decode()}"


def most_tokens(parts: Iterable[Part]) -> int:
    """An upper bound on the tokens in these parts: one for each byte of text, and `IMAGE_TOKENS` for a picture."""
    return sum(
        len(part.encode(errors="replace")) + _TOKENS_BETWEEN_PARTS if isinstance(part, str) else IMAGE_TOKENS
        for part in parts
    )
