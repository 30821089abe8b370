"""Describes what a sandbox allows, and works out the mounts that a back end needs for that."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["docker", "apptainer", "bubblewrap", "none"]
WITH_IMAGES = ("docker", "apptainer")


def kind_of(chosen: Kind | None, image: str | None) -> Kind:
    """The kind of sandbox to use: the chosen one, or else the one that suits the image, or else bubblewrap."""
    if chosen:
        return chosen
    if not image:
        return "bubblewrap"
    return "apptainer" if image.endswith(".sif") else "docker"


class SandboxError(Exception):
    """The sandbox itself failed, which is never the fault of the program in it."""


@dataclass(frozen=True)
class Confinement:
    """What the programs in a sandbox may see and use."""

    kind: Kind
    image: str | None = None
    network: bool = False
    cpus: float | None = None
    memory_mb: int = 4096
    processes: int = 1024
    """The most processes at once. This, `cpus` and `memory_mb` hold in Docker only."""
    mounts: Sequence[Path] = ()
    """Files and folders of this machine to show, read-only and at the same paths."""
    hidden: Sequence[Path] = ()
    """Files and folders to mask, should a mount or a system folder hold them."""
    lifetime: float = 24 * 3600
    """Seconds after which a Docker container ends by itself, even with no one left to end it."""


class Mount(NamedTuple):
    """A file or folder of this machine, and where the sandbox shows it."""

    inside: Path
    source: Path
    writable: bool = False


@dataclass(frozen=True)
class RunRequest:
    """One program to run, as a back end needs it."""

    command: Sequence[str]
    env: Mapping[str, str]
    scratch: Path
    own: Sequence[Mount]
    """The sandbox's own folders. The first is the working directory."""
    status_file: Path
    """A file out of the program's reach, which the back end creates empty if memory ran out, or with its own error."""


def mounts_for(request: RunRequest, shown: Iterable[Path], hidden: Iterable[Path]) -> list[Mount]:
    """Every mount of a run: the request's own folders, the `shown` paths that exist, and blanks over the `hidden` ones.

    Parents come before children, so that a blank lies over the mount that holds it.
    """
    mounts = [Mount(path, path.resolve()) for path in dict.fromkeys(shown) if path.exists()]
    masks = {mask for path in hidden for mask in _masks(path.resolve(), mounts, request.scratch)}
    # Nothing can be mounted within an empty, read-only folder, and nothing there needs masking.
    kept = [mask for mask in masks if not any(other.inside in mask.inside.parents for other in masks)]
    wanted = [mount for mount in mounts if not any(mount.inside.is_relative_to(mask.inside) for mask in kept)]
    return sorted([*request.own, *wanted, *kept], key=lambda mount: len(mount.inside.parts))


def _masks(secret: Path, mounts: Sequence[Mount], scratch: Path) -> Iterator[Mount]:
    """An empty file or folder to mount over each place at which the mounts would show the secret."""
    for mount in mounts:
        if secret.is_relative_to(mount.source) and os.path.exists(secret):
            blank = scratch / ("blank" if secret.is_dir() else "blank.txt")
            yield Mount(mount.inside / secret.relative_to(mount.source), blank)
