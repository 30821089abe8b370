"""The files that steps made, each stored under its SHA-256. Many small files of one step share one blob, a *pack*.

A record's `files` gives, by name, either a file's SHA-256, or that followed by its pack's, its start and its length.
"""

import contextlib
import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, cast

from orchestrator.api import File
from orchestrator.store.bucket import Location

MOST_UNPACKED = 32
"""A step's small files are packed if there are more than this."""
_LARGEST_PACKED = 2**16
_LARGEST_PACK = 2**23


class StoredFiles(NamedTuple):
    """An output's files in the form in which they are stored."""

    listed: str
    """The record's `files`."""
    blobs: dict[str, bytes]
    """By SHA-256."""
    has_packs: bool


def to_store(files: Mapping[str, File]) -> StoredFiles:
    if not files:
        return StoredFiles("", {}, False)
    blobs = {file.digest: file.read_bytes() for file in files.values()}
    small = [digest for digest, content in blobs.items() if len(content) <= _LARGEST_PACKED]
    places: dict[str, str] = {}
    packs: dict[str, bytes] = {}
    if len(small) <= MOST_UNPACKED:
        small = []
    while small:
        pack, spans = bytearray(), {}
        while small and len(pack) < _LARGEST_PACK:
            content = blobs.pop(digest := small.pop())
            spans[digest] = f"{len(pack)} {len(content)}"
            pack += content
        name = hashlib.sha256(pack).hexdigest()
        packs[name] = bytes(pack)
        places |= {digest: f"{digest} {name} {span}" for digest, span in spans.items()}
    listed = json.dumps({name: places.get(file.digest, file.digest) for name, file in files.items()})
    return StoredFiles(listed, blobs | packs, bool(packs))


def _blob_at(place: str) -> str:
    """The SHA-256 of the blob that holds a file: that of its pack, or else its own."""
    return place.split()[:2][-1]


def blobs_in(listed: str) -> set[str]:
    """The SHA-256 of each blob that a record's `files` need."""
    return set(map(_blob_at, json.loads(listed).values())) if listed else set()


def path_of(data: Location, digest: str) -> Location:
    return data / "blobs" / digest[:2] / digest


def blob(data: Location, digest: str) -> File:
    return File(digest, cast(Path, path_of(data, digest)))


class _Pack:
    """A pack, which is read once for all its files."""

    def __init__(self, path: Location) -> None:
        self.path = path

    @functools.cached_property
    def content(self) -> bytes:
        return self.path.read_bytes()


class _InPack(NamedTuple):
    """Stands for the path of a packed file."""

    pack: _Pack
    start: int
    length: int

    def read_bytes(self) -> bytes:
        return self.pack.content[self.start : self.start + self.length]

    def __str__(self) -> str:
        return str(self.pack.path)


def files_in(data: Location, listed: str) -> dict[str, File]:
    """By name, the files that a record's `files` lists. None is read yet."""
    pack_named = functools.cache(lambda digest: _Pack(path_of(data, digest)))
    found = {}
    for name, place in json.loads(listed).items() if listed else ():
        match place.split():
            case [digest, pack, start, length]:
                found[name] = File(digest, cast(Path, _InPack(pack_named(pack), int(start), int(length))))
            case _:
                found[name] = blob(data, place)
    return found


def paths_for_people(data: Location, listed: str) -> dict[str, str]:
    """By name, where each of a record's files can be opened.

    A packed file is copied to the store's `unpacked` folder for this. If it cannot be, its pack is named.
    """
    places, paths = json.loads(listed) if listed else {}, {}
    for name, file in files_in(data, listed).items():
        paths[name] = str(path_of(data, _blob_at(places[name])))
        if places[name] != file.digest and isinstance(data, Path):
            with contextlib.suppress(OSError):
                (data / "unpacked").mkdir(exist_ok=True)
                (data / "unpacked" / file.digest).write_bytes(file.read_bytes())
                paths[name] = str(data / "unpacked" / file.digest)
    return paths
