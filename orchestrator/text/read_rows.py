"""Reads a user's table as text: saved replies, pairs to check, and plug-ins' data."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.api import BadInput
from orchestrator.text.table_formats import read_records


class Row(NamedTuple):
    place: str
    """The file and line, for messages."""
    cells: dict[str, str]
    """Text as it was typed, by column. A null or absent value is left out."""


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Yields the rows of any file that `read_records` reads, with every value as text. Blank rows are left out.

    The `required` and `optional` columns match in any letter case, and are given as they are named here. Other columns
    are given too, as the file spells them. Raises `BadInput` for a malformed row, or one that lacks a required column.
    """
    known = {name.lower(): name for name in (*required, *optional)}
    for place, pairs, problem in read_records(path, required):
        if problem:
            raise BadInput(f"{place}: {problem}")
        cells: dict[str, str] = {}
        for column, value in pairs:
            name = known.get(column.strip().lower(), column.strip())
            if name in cells:
                raise BadInput(f'{place}: there are two columns named "{name}"')
            if name.lower() in known and isinstance(value, list | dict):
                raise BadInput(f'{place}: "{name}" must be text or a number, not a list or an object')
            if value is not None:
                cells[name] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        if not any(value.strip() for value in cells.values()):
            continue
        if missing := [name for name in required if name not in cells]:
            raise BadInput(
                f'{place}: no "{missing[0]}", or a null one. Each row needs: {", ".join(required)}. '
                f"This one has: {', '.join(cells)}."
            )
        yield Row(place, cells)
