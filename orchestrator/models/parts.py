"""What a message is made of, and how many tokens that can be at most."""

import base64
import io
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from orchestrator.api import File

_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
IMAGE_TOKENS = 8000
BYTES_PER_TOKEN = 3
"""A cautious average, for estimating a request's tokens from its size."""
_TOKENS_BETWEEN_PARTS = 8


class Image(NamedTuple):
    media_type: str
    base64: str


Part = str | Image


class Tool(NamedTuple):
    """A tool as it is offered to a model, with the JSON schema of its arguments."""

    name: str
    description: str
    schema: Mapping[str, Any]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any
    """The arguments as a dict, unless the model wrote something other than a JSON object."""


def as_image(file: File) -> Image | None:
    """The file as an image, or None if it is not one. The content decides, whatever the file's name says."""
    import PIL.Image

    content = file.read_bytes()
    try:
        found = PIL.Image.open(io.BytesIO(content), formats=_IMAGE_FORMATS).format
    except PIL.UnidentifiedImageError:
        return None
    return Image(f"image/{'jpeg' if found == 'MPO' else str(found).lower()}", base64.b64encode(content).decode())


def as_part(name: str, file: File) -> Part:
    """The file as an image, or else as text under its name. Raises `UnicodeDecodeError` if it is neither."""
    return as_image(file) or f"File {name}:\n{file.read_bytes().decode()}"


def most_tokens(parts: Iterable[Part]) -> int:
    """An upper bound on the tokens in these parts: one for each byte of text, and `IMAGE_TOKENS` for a picture."""
    return sum(
        IMAGE_TOKENS if isinstance(part, Image) else len(part.encode(errors="replace")) + _TOKENS_BETWEEN_PARTS
        for part in parts
    )
