"""The store's files, on a disk or on S3. Readers, and a crash, see all of a write or none."""

import contextlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from orchestrator.api import BadInput
from orchestrator.store.bucket import Location, Remote, StorageError


@contextlib.contextmanager
def reported(verb: str = "use") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"store: cannot {verb} {error.filename or 'it'}: {error.strerror or error}") from None


def children(folder: Location) -> list[Location]:
    """None, if it does not exist."""
    if isinstance(folder, Remote):
        return [*sorted(folder.listing())]
    return [*sorted(folder.iterdir())] if folder.is_dir() else []


def sizes(folder: Location) -> dict[Location, int]:
    """Of the files at any depth."""
    if isinstance(folder, Remote):
        return {path: info.size for path, info in folder.listing(recursive=True).items() if info.is_file}
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def remove_tree(folder: Location) -> None:
    folder.remove_tree() if isinstance(folder, Remote) else shutil.rmtree(folder, ignore_errors=True)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Location) -> None:
    if isinstance(folder, Path) and not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


@contextlib.contextmanager
def _replacing(path: Location) -> Iterator[BinaryIO]:
    if isinstance(path, Remote):
        yield (held := io.BytesIO())
        return path.write_bytes(held.getbuffer())
    make_folder(path.parent)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with open(temporary, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def write_atomically(path: Location, content: bytes) -> None:
    with _replacing(path) as stream:
        stream.write(content)


def write_json(path: Location, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=1).encode())


def read_json(path: Location, *, finite: bool = False) -> Any:
    """None if the file is absent or damaged. With `finite`, NaN and infinity within it are None too."""
    with reported("read"), contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return json.loads(path.read_bytes(), parse_constant=(lambda _: None) if finite else None)
    return None


def write_table(table: pa.Table, *paths: Location) -> None:
    for path in paths:
        with _replacing(path) as stream, pa.ipc.new_file(stream, table.schema) as writer:
            writer.write_table(table, max_chunksize=65536)


def read_table(path: Location) -> pa.Table | None:
    """None if the file is absent or damaged."""
    try:
        table = pa.ipc.open_file(path.read_bytes()).read_all()
        table.validate(full=True)
    except StorageError:
        raise
    except (OSError, pa.ArrowException):
        return None
    return table
