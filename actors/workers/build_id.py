"""What makes two installs of Benchgrid the same."""

import functools
import hashlib
from pathlib import Path

_ROOT = Path(__file__).parent.parent
_NOT_CODE = {"__pycache__", "bundled", "starters"}


@functools.cache
def build() -> str:
    """A digest of all its code. Bundled tasks are left out, since only the driver reads them."""
    digest = hashlib.sha256()
    for package in ("actors", "environments", "orchestrator"):
        for name in sorted(path.relative_to(_ROOT) for path in (_ROOT / package).rglob("*") if path.is_file()):
            if _NOT_CODE.isdisjoint(name.parts) and not name.name.startswith("."):
                digest.update(f"{name}\0".encode() + hashlib.sha256((_ROOT / name).read_bytes()).digest())
    return digest.hexdigest()[:12]
