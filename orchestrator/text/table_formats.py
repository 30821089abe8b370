"""Reads the records of a table in any of the formats in which data sets are published."""

import contextlib
import csv
import gzip
import itertools
import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.api import BadInput

LONGEST_ROW = 64_000_000
LARGEST_TABLE = 4 * 2**30
LARGEST_ARRAY = 2**29
"""Characters of a JSON file that is one list, which has to be read whole."""
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
"""How many lines at the top of a CSV file are searched for its header."""


class Number(str):
    """A JSON number as it was typed, so that an answer of 1.10 or an id of 1e3 is not rewritten."""

    @property
    def value(self) -> int | float:
        return int(self) if self.lstrip("-").isdecimal() and len(self) < 1000 else float(self)


class Record(NamedTuple):
    """One row of a table, with its values as the file has them."""

    place: str
    """The file and line, for messages."""
    pairs: Sequence[tuple[str, Any]]
    """Each column's name and value. A JSON number is the text that was typed, with the number itself in `value`."""
    problem: str = ""
    """Why the row cannot be read, in which case it has no pairs."""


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
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{path}: not a whole gzip file ({error})") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def read_records(path: Path, expected: Sequence[str] = (), header: Sequence[str] | None = None) -> Iterator[Record]:
    """Yields the rows of a JSONL, JSON, CSV or TSV file, gzipped or not; of Parquet; or of a log of Inspect AI.

    A CSV file's header is the first line that has the `expected` columns, in any letter case; or, for a file without
    one, `header` names the columns. Raises `BadInput` if the file as a whole cannot be read.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".csv", ".tsv", ".txt"):
        return _delimited(path, [name.lower() for name in expected], header)
    if header:
        raise BadInput(f"{path}: `header` is only for CSV and TSV files. To rename columns, use `columns`.")
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json(path)
    if suffix == ".parquet":
        return _parquet(path)
    if suffix == ".eval":
        from orchestrator.text.inspect_logs import read_samples

        return (Record(place, list(sample.items())) for place, sample in read_samples(path, LARGEST_ARRAY))
    raise BadInput(f"{path}: expected a .jsonl, .json, .csv, .tsv, .parquet or .eval file")


def _lines(path: Path, longest: int = LONGEST_ROW) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with read_errors_explained(path), opener(path, "rt", encoding="utf-8-sig") as stream:
        check_size(path, LARGEST_TABLE)
        size = 0
        for number, line in enumerate(iter(lambda: stream.readline(longest + 1), ""), 1):
            if len(line) > longest:
                raise BadInput(f"{path}, line {number}: longer than the limit of {longest:,} characters")
            if (size := size + len(line)) > LARGEST_TABLE:
                raise BadInput(f"{path}: unpacked, it is larger than the limit of {LARGEST_TABLE >> 20:,} MiB")
            yield line


_decode = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=lambda _: None).decode


def _json_record(place: str, row: object) -> Record:
    return Record(place, list(row.items())) if isinstance(row, dict) else Record(place, (), "not a JSON object")


def _json(path: Path) -> Iterator[Record]:
    """Reads one list of objects, or else an object on each line."""
    is_named_lines = not path.name.lower().removesuffix(".gz").endswith(".json")
    lines = enumerate(_lines(path, LONGEST_ROW if is_named_lines else LARGEST_ARRAY), 1)
    first = next(((number, line) for number, line in lines if line.strip()), (1, ""))
    lines_from_first = itertools.chain([first], lines)
    if first[1].lstrip().startswith("["):
        yield from _json_array(path, lines_from_first, first[0])
        return
    if first[1].strip() == "{":
        raise BadInput(f"{path}: expected a list of objects, or one whole JSON object on each line")
    name = str(path)
    for number, line in lines_from_first:
        if not line.strip():
            continue
        place = f"{name}, line {number}"
        try:
            yield _json_record(place, _decode(line))
        except (ValueError, RecursionError) as error:
            problem = f"not JSON ({getattr(error, 'msg', 'nested too deeply')})"
            if not line.endswith("\n"):
                raise BadInput(f"{place}: {problem}. The file seems to be cut off.") from None
            yield Record(place, (), f"{problem}. Each line must be one whole JSON object.")


def _json_array(path: Path, lines: Iterator[tuple[int, str]], first_line: int) -> Iterator[Record]:
    pieces, size = [], 0
    for _, line in lines:
        pieces.append(line)
        if (size := size + len(line)) > LARGEST_ARRAY:
            raise BadInput(f"{path}: a JSON list may have {LARGEST_ARRAY >> 20} MiB. Save it as JSONL.")
    try:
        rows = _decode("".join(pieces))
    except (ValueError, RecursionError) as error:
        number = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "nested too deeply")
        raise BadInput(f"{path}, line {number}: not a JSON list of objects ({cause})") from None
    return (_json_record(f"{path}, item {number}", row) for number, row in enumerate(rows, 1))


def _delimited(path: Path, expected: Sequence[str], given: Sequence[str] | None) -> Iterator[Record]:
    csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
    rest = _lines(path)
    top = list(itertools.islice(rest, _HEADER_WITHIN))
    separator, above = (_find_separator(top, len(given)), 0) if given else _find_header(path, top, expected)
    lines = itertools.chain(top[above:], rest)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    line = above + 1
    try:
        header = given or next(reader, [])
        names = [name.strip().lower() for name in header]
        # Pandas saves its index as a first column with no name.
        checked_from = 1 if names and not names[0] else 0
        line = above + reader.line_num + 1
        for cells in reader:
            place, line = f"{path}, line {line}", above + reader.line_num + 1
            named = itertools.zip_longest(names[checked_from:], cells[checked_from:], fillvalue="")
            if any(cell.strip() for name, cell in named if not name):
                yield Record(place, (), f"a value has no column. Put quotes round text that holds {separator!r}.")
            elif [cell.strip().lower() for cell in cells] != names:
                yield Record(place, [(name, cell) for name, cell in zip(header, cells, strict=False) if name])
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: a quoted value is not closed properly ({error})") from None


def _find_separator(top: Sequence[str], columns: int) -> str:
    """The separator that splits the most of a file's first rows into that many columns."""

    def fitting_rows(separator: str) -> int:
        return sum(len(cells) == columns for cells in csv.reader(top, delimiter=separator, skipinitialspace=True))

    return max(_SEPARATORS, key=fitting_rows)


def _find_header(path: Path, top: Sequence[str], expected: Sequence[str]) -> tuple[str, int]:
    """The separator, and the number of lines above the first that names the expected columns."""
    likeliest: list[str] = []
    for above, line in enumerate(top):
        splits = {each: next(csv.reader([line], delimiter=each, skipinitialspace=True), []) for each in _SEPARATORS}
        for separator, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            if any(cells) and {cell.strip().lower() for cell in cells}.issuperset(expected):
                return separator, above
            if len(likeliest) < 2 and any(cells):
                likeliest = max(likeliest, cells, key=len)
    found = ", ".join(cell.strip()[:40] for cell in likeliest[:30]) or "nothing"
    raise BadInput(
        f"{path}: no header names the columns {', '.join(expected)}. Its first row has: {found}. "
        "For questions, set `columns` if the names differ, or `header` if the file has none."
    )


def _parquet(path: Path) -> Iterator[Record]:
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

    def values_of(column: pa.ChunkedArray) -> list[Any]:
        if not pa.types.is_floating(column.type):
            return list(column.to_pylist())
        # Pandas turns whole numbers into floats beside a gap; Arrow's cast writes 5.0 as 5 again.
        return [text and Number(text) for text in column.cast(pa.string()).to_pylist()]

    columns = {
        name: values_of(column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    }
    for number, values in enumerate(zip(*columns.values(), strict=True), 1):
        yield Record(f"{path}, row {number}", list(zip(columns, values, strict=True)))
