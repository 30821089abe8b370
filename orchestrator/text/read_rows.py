"""Reads users' tables: questions, saved replies and pairs to check."""

import contextlib
import csv
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.api import BadInput

LONGEST_ROW = 64_000_000
LARGEST_TABLE = 4 * 2**30
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
"""How many lines at the top of a CSV file are searched for its header."""


class Number(str):
    """A JSON number as it was typed, so that an answer of 1.10 or an id of 1e3 is not rewritten."""


class Row(NamedTuple):
    place: str
    """The file and line, for messages."""
    cells: dict[str, str]
    """Text as it was typed, by column. A null or absent value is left out."""


def check_size(path: Path, most: int) -> None:
    """Raises `BadInput` if the file has more than `most` bytes."""
    if path.stat().st_size > most:
        raise BadInput(f"{path}: larger than the limit of {most >> 20:,} MiB")


@contextlib.contextmanager
def read_errors_explained(path: Path) -> Iterator[None]:
    """Turns a failure to read or decode the file into a `BadInput` that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise BadInput(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def _lines(path: Path) -> Iterator[str]:
    with read_errors_explained(path), path.open(encoding="utf-8-sig") as stream:
        check_size(path, LARGEST_TABLE)
        for number, line in enumerate(iter(lambda: stream.readline(LONGEST_ROW + 1), ""), 1):
            if len(line) > LONGEST_ROW:
                raise BadInput(f"{path}, line {number}: longer than the limit of {LONGEST_ROW:,} characters")
            yield line


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Yields the rows of a JSONL, CSV or Parquet file, with every value as text. Blank rows are left out.

    Name the `required` and `optional` columns in lower case: they match in any letter case. Other columns are given
    too, as the file spells them. Raises `BadInput` for a malformed file, or a row that lacks a required column.
    """
    known = {*required, *optional}
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        rows = _json_lines(path)
    elif suffix in (".csv", ".tsv", ".txt"):
        rows = _delimited(path, required)
    elif suffix == ".parquet":
        rows = _parquet(path)
    else:
        raise BadInput(f"{path}: expected a .jsonl, .csv or .parquet file")
    for place, pairs in rows:
        cells: dict[str, str] = {}
        for column, value in pairs:
            name = column.strip()
            name = name.lower() if name.lower() in known else name
            if name in cells:
                raise BadInput(f'{place}: there are two columns named "{name}"')
            if name in known and isinstance(value, list | dict):
                raise BadInput(f'{place}: "{name}" must be text or a number, not a list or an object')
            if value is not None:
                cells[name] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        if not any(value.strip() for value in cells.values()):
            continue
        if missing := [name for name in required if name not in cells]:
            raise BadInput(f'{place}: no "{missing[0]}", or a null one. Each row needs: {", ".join(required)}.')
        yield Row(place, cells)


_Pairs = Iterator[tuple[str, list[tuple[str, object]]]]
"""For each row, its place and its (column, value) pairs."""


def _json_lines(path: Path) -> _Pairs:
    decode = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=lambda _: None).decode
    for number, line in enumerate(_lines(path), 1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            row = decode(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise BadInput(f"{place}: not JSON ({cause}). Each line must be one whole JSON object.") from None
        if not isinstance(row, dict):
            raise BadInput(f"{place}: each line must be one JSON object")
        yield place, list(row.items())


def _delimited(path: Path, required: Sequence[str]) -> _Pairs:
    csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
    rest = _lines(path)
    top = list(itertools.islice(rest, _HEADER_WITHIN))
    separator, above = _find_header(path, top, required)
    lines = itertools.chain(top[above:], rest)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    line = above + 1
    try:
        header = next(reader)
        line = above + reader.line_num + 1
        for cells in reader:
            place, line = f"{path}, line {line}", above + reader.line_num + 1
            if any(cell.strip() for name, cell in itertools.zip_longest(header, cells, fillvalue="") if not name):
                raise BadInput(f"{place}: a value has no column. Put quotes round text that holds {separator!r}.")
            if [cell.strip() for cell in cells] != [name.strip() for name in header]:
                yield place, [(name, cell) for name, cell in zip(header, cells, strict=False) if name]
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: a quoted value is not closed properly ({error})") from None


def _find_header(path: Path, top: Sequence[str], required: Sequence[str]) -> tuple[str, int]:
    """The separator, and the number of lines above the first that names the required columns."""
    for above, line in enumerate(top):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if {cell.strip().lower() for cell in cells}.issuperset(required):
                return separator, above
    raise BadInput(f"{path}: no header names the columns {', '.join(required)}")


def _parquet(path: Path) -> _Pairs:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(path) if path.is_file() else None
        groups = map(metadata.row_group, range(metadata.num_row_groups)) if metadata else ()
        if sum(group.total_byte_size for group in groups) > LARGEST_TABLE:
            raise BadInput(f"{path}: unpacked, it is larger than the limit of {LARGEST_TABLE >> 20:,} MiB")
        table = pyarrow.parquet.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise BadInput(f"{path}: not a readable Parquet file ({error})") from None
    # Pandas turns whole numbers into floats beside a gap; Arrow's cast writes 5.0 as 5 again.
    columns = {
        name: (column.cast(pa.string()) if pa.types.is_floating(column.type) else column).to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    }
    for number, values in enumerate(zip(*columns.values(), strict=True), 1):
        yield f"{path}, row {number}", list(zip(columns, values, strict=True))
