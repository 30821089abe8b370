"""The build id: a digest that tells whether two machines have the same Benchgrid."""

import functools
import hashlib
from pathlib import Path

from actors.folders import HIDDEN, files_under

_ROOT = Path(__file__).parents[2]
_DATA_FOLDERS = {"bundled", "starters"}


@functools.cache
def build_id() -> str:
    """A digest of all Benchgrid's code. Bundled tasks are left out, since only the driver reads them."""
    digest = hashlib.sha256()
    for package in ("actors", "environments", "orchestrator"):
        for name, path in files_under(_ROOT / package, HIDDEN).items():
            if _DATA_FOLDERS.isdisjoint(name.split("/")):
                digest.update(f"{package}/{name}\0".encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:12]
