"""A row's cells by column, and their values as text, as lists and as pictures."""

import ast
import base64
import contextlib
import io
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator import File

_LONGEST_WRITTEN_LIST = 100_000


class Unusable(Exception):
    """A row cannot become a task, for the reason given."""


class Cells(dict[str, Any]):
    """A row's values by column, without the nulls."""

    __slots__ = ()

    @classmethod
    def of(cls, pairs: Sequence[tuple[str, Any]]) -> "Cells":
        """Raises `Unusable` if two columns have one name."""
        filled = [(name.strip(), value) for name, value in pairs if value is not None]
        if len(cells := cls(filled)) < len(filled):
            names = [name for name, _ in filled]
            raise Unusable(f'there are two columns named "{max(names, key=names.count)}"')
        return cells

    def column(self, name: str) -> str | None:
        """The column that a name stands for, in any letter case; or for `a.b`, the column `a`. None if it is absent."""
        if name in self:
            return name
        found = [column for column in self if column.lower() == name.lower()]
        if len(found) > 1:
            raise Unusable(f'there are two columns named "{name}"')
        return found[0] if found else self.column(name.partition(".")[0]) if "." in name else None

    def value(self, name: str) -> Any:
        """A column's value; or for `a.b`, the field `b` of the object in the column `a`. None if it is absent."""
        if (column := self.column(name)) is None:
            return None
        found = self[column]
        for field in name[len(column) + 1 :].split(".") if len(name) > len(column) else ():
            found = found.get(field) if isinstance(found, dict) else None
        return found


def is_number(value: Any) -> bool:
    """Whether the file held a number, and not text that looks like one."""
    return isinstance(value, int | float) or (isinstance(value, str) and hasattr(value, "value"))


class _TypedFloat(float):
    """A number that a template can calculate with, and that it shows as it was typed: 1.10 stays 1.10."""

    typed: str

    def __repr__(self) -> str:
        return self.typed


def plain(value: Any, *, floats_as_typed: bool = False) -> Any:
    """The value as JSON, with real numbers in place of typed ones. With `floats_as_typed`, 1.10 is shown as such."""
    if isinstance(value, dict):
        return {str(name): plain(item, floats_as_typed=floats_as_typed) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, floats_as_typed=floats_as_typed) for item in value]
    if isinstance(value, str) and is_number(value):
        number = value.value  # type: ignore[attr-defined]
        if floats_as_typed and isinstance(number, float):
            number = _TypedFloat(number)
            number.typed = str(value)
        return number
    if isinstance(value, _TypedFloat) and not floats_as_typed:
        return float(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def as_text(value: Any) -> str:
    """A value as it was typed. A list or an object becomes JSON, and a gap empty text."""
    if isinstance(value, str):
        return str(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, int | float | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def as_list(value: Any) -> list[Any] | None:
    """The list in a cell, which a CSV file holds as text in JSON's or Python's notation. None if there is no list."""
    if isinstance(value, str) and value.lstrip().startswith("[") and len(value) < _LONGEST_WRITTEN_LIST:
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return as_list(parse(value.strip()))
    return list(value) if isinstance(value, list | tuple) else None


def as_picture(value: Any, folder: Path) -> tuple[str, File]:
    """The suffix and the content of a picture: a file in `folder`, a `data:` address, bytes, or the hub's object."""
    import PIL.Image

    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    try:
        if isinstance(value, PIL.Image.Image):
            value.save(stream := io.BytesIO(), "PNG")
            file = File.of(stream.getvalue())
        elif isinstance(value, bytes):
            file = File.of(value)
        elif str(value).startswith("data:"):
            file = File.of(base64.b64decode(value.partition(",")[2]))
        elif str(value).startswith(("http://", "https://")):
            raise Unusable("its picture is on the web. Download it, and name the file.")
        else:
            file = File.at(folder / str(value).strip())
        kind = PIL.Image.open(io.BytesIO(file.read_bytes()), formats=("PNG", "JPEG", "GIF", "WEBP")).format
    except PIL.UnidentifiedImageError:
        raise Unusable("its picture is not a PNG, JPEG, GIF or WebP file") from None
    except (OSError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise Unusable(f"its picture cannot be read: {error}") from None
    return {"JPEG": "jpg", "MPO": "jpg"}.get(str(kind), str(kind).lower()), file
