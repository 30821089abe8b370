"""The user's files that a worker needs, carried to nodes that have no copy."""

import contextlib
import functools
import io
import os
import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from actors.programs import scratch
from orchestrator.api import BadInput
from orchestrator.plugins import loading
from orchestrator.plugins.imports import BENCHGRID, PACKAGES

LARGEST = 256 * 2**20
_LEFT_OUT = {".git", "__pycache__"}
_moved: dict[Path, Path] = {}


class _Packed(NamedTuple):
    content: bytes
    mode: int


def files_under(root: Path) -> list[Path]:
    inside = (path for path in sorted(root.rglob("*")) if _LEFT_OUT.isdisjoint(path.relative_to(root).parts))
    return [path for path in inside if path.is_file()] if root.is_dir() else [root]


def is_ours(path: Path) -> bool:
    """Whether it is part of Benchgrid, which every node has."""
    return any(path.is_relative_to(BENCHGRID / package) for package in PACKAGES)


@functools.cache
def _trunk() -> tuple[Path, contextlib.ExitStack]:
    """It lasts as long as the worker, and a later worker on the node removes it."""
    scratch.remove_abandoned()
    stack = contextlib.ExitStack()
    return stack.enter_context(scratch.scratch()), stack


@dataclass(frozen=True)
class FileBundle:
    plugins: bytes
    files: Mapping[Path, _Packed]
    places: frozenset[Path] = frozenset()
    """The paths that move with the files."""
    too_large: tuple[Path, ...] = ()

    @classmethod
    def of(cls, paths: Iterable[Path] = ()) -> "FileBundle":
        """Every plug-in, and those files and folders. One that would pass `LARGEST` must be on the node already."""
        installed = list(loading.installed.values())
        files: dict[Path, _Packed] = {}
        places, too_large, room = set(), [], LARGEST
        for root in dict.fromkeys(path.absolute() for path in paths if not is_ours(path)):
            found = files_under(root)
            if (size := sum(path.stat().st_size for path in found)) > room:
                too_large.append(root)
                continue
            room -= size
            files |= {path: _Packed(path.read_bytes(), path.stat().st_mode) for path in found}
            places |= {root, *(folder for path in found for folder in path.parents if root in folder.parents)}
        # A plug-in finds its files beside its `__file__`, and `pkgutil` lists its modules from there.
        modules = [source for plugin in installed for source in plugin.modules.values()]
        for source in modules if files or any(b"pkgutil" in source.content for source in modules) else ():
            files.setdefault(source.path, _Packed(source.content, 0o644))
        return cls(pickle.dumps(installed), files, frozenset({*places, *files}), tuple(too_large))

    def unpack(self) -> None:
        """Afterwards, `loads` gives objects whose paths lead to the copies."""
        _moved.clear()
        if absent := [path for path in self.too_large if not path.exists()]:
            raise BadInput(f"{absent[0]} is too large to send (over {LARGEST >> 20} MiB). Put it there at that path.")
        if not all(os.access(path, os.R_OK) and _same(path, packed) for path, packed in self.files.items()):
            _moved.update({place: _trunk()[0] / "files" / place.relative_to("/") for place in self.places})
            for place in self.places - self.files.keys():
                _moved[place].mkdir(parents=True, exist_ok=True)
            for path, packed in self.files.items():
                _moved[path].parent.mkdir(parents=True, exist_ok=True)
                _moved[path].write_bytes(packed.content)
                _moved[path].chmod(packed.mode | 0o600)
        for plugin in loads(self.plugins):
            plugin.install()


def _same(path: Path, packed: _Packed) -> bool:
    return path.is_file() and path.read_bytes() == packed.content


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return (lambda *parts: _moved.get(path := Path(*parts), path)) if found is type(Path()) else found


def loads(pickled: bytes) -> Any:
    return _Unpickler(io.BytesIO(pickled)).load()


@dataclass(frozen=True)
class RemoteCall:
    """Something to call on a node, with the luggage that it needs."""

    luggage: FileBundle
    pickled: bytes

    @classmethod
    def of(cls, call: Callable[[], Any], paths: Iterable[Path] = ()) -> "RemoteCall":
        return cls(FileBundle.of(paths), pickle.dumps(call))

    def __call__(self) -> Any:
        self.luggage.unpack()
        return loads(self.pickled)()
