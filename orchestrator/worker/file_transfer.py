"""Sends the user's plug-ins and files to other machines, and points pickled paths at the copies there."""

import contextlib
import functools
import io
import os
import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from actors.folders import GIT_AND_BYTECODE, files_under
from actors.programs import scratch
from orchestrator.api import BadInput
from orchestrator.plugins import loading, objects
from orchestrator.plugins.imports import BENCHGRID, PACKAGES

LARGEST = 256 * 2**20
_copies: dict[Path, Path] = {}
"""In a worker, where the copy of each of the driver's paths lies."""


class _SentFile(NamedTuple):
    content: bytes
    mode: int


def files_to_send(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """By each path, made absolute, the files that another machine needs of it.

    Paths inside Benchgrid's packages are left out, since every node has those.
    """
    roots = (path.absolute() for path in paths)
    return {
        root: list(files_under(root, GIT_AND_BYTECODE).values()) if root.is_dir() else [root]
        for root in roots
        if not any(root.is_relative_to(BENCHGRID / package) for package in PACKAGES)
    }


@functools.cache
def _folder_for_copies() -> tuple[Path, contextlib.ExitStack]:
    """The folder for this worker's copies, and the exit stack that keeps it in being.

    The folder lasts as long as the worker, and a later worker on the node removes it.
    """
    scratch.remove_abandoned()
    stack = contextlib.ExitStack()
    return stack.enter_context(scratch.scratch()), stack


@dataclass(frozen=True)
class FileBundle:
    """Plug-ins and files, with their content, to be unpacked in a worker."""

    plugins: bytes
    files: Mapping[Path, _SentFile]
    places: frozenset[Path] = frozenset()
    """The paths of the files and of their folders, which `loads` replaces by those of the copies."""
    too_large: tuple[Path, ...] = ()

    @classmethod
    def of(cls, paths: Iterable[Path] = ()) -> "FileBundle":
        """Bundles every plug-in, and these files and folders. A path too large to send must be on the node already."""
        installed = list(loading.installed.values())
        files: dict[Path, _SentFile] = {}
        places, too_large, room = set(), [], LARGEST
        for root, found in files_to_send(paths).items():
            if (size := sum(path.stat().st_size for path in found)) > room:
                too_large.append(root)
                continue
            room -= size
            files |= {path: _SentFile(path.read_bytes(), path.stat().st_mode) for path in found}
            places |= {root, *(folder for path in found for folder in path.parents if root in folder.parents)}
        # A plug-in finds its files beside its `__file__`, and `pkgutil` lists its modules from there.
        modules = [source for plugin in installed for source in plugin.modules.values()]
        if files or any(b"pkgutil" in source.content for source in modules):
            for source in modules:
                files.setdefault(source.path, _SentFile(source.content, 0o644))
        return cls(pickle.dumps(installed), files, frozenset({*places, *files}), tuple(too_large))

    def unpack(self) -> None:
        """Installs the plug-ins, and writes copies of the files unless this machine has all of them at their paths.

        Raises `BadInput` if a path that was too large to send is absent.
        """
        _copies.clear()
        if absent := [path for path in self.too_large if not path.exists()]:
            raise BadInput(f"{absent[0]} is too large to send (over {LARGEST >> 20} MiB). Put it there at that path.")
        if not all(os.access(path, os.R_OK) and _same(path, packed) for path, packed in self.files.items()):
            _copies.update({place: _folder_for_copies()[0] / "files" / place.relative_to("/") for place in self.places})
            for place in self.places - self.files.keys():
                _copies[place].mkdir(parents=True, exist_ok=True)
            for path, packed in self.files.items():
                _copies[path].parent.mkdir(parents=True, exist_ok=True)
                _copies[path].write_bytes(packed.content)
                _copies[path].chmod(packed.mode | 0o600)
        for plugin in loads(self.plugins):
            plugin.install()


def _same(path: Path, packed: _SentFile) -> bool:
    return path.is_file() and path.read_bytes() == packed.content


class _Unpickler(pickle.Unpickler):
    """An unpickler that replaces each of the driver's paths by that of this worker's copy, if there is one."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return (lambda *parts: _copies.get(path := Path(*parts), path)) if found is type(Path()) else found


def loads(pickled: bytes) -> Any:
    """Unpickles an object of the driver's, so that the paths in it lead to this worker's copies."""
    return _Unpickler(io.BytesIO(pickled)).load()


@dataclass(frozen=True)
class RemoteCall:
    """A function to call on a cluster node, with the plug-ins and files that it needs there."""

    bundle: FileBundle
    pickled: bytes

    @classmethod
    def of(cls, call: Callable[[], Any], paths: Iterable[Path] = ()) -> "RemoteCall":
        return cls(FileBundle.of(paths), objects.dumps(call))

    def __call__(self) -> Any:
        self.bundle.unpack()
        return loads(self.pickled)()
