"""Sets how the command's own process collects and frees memory. A program that imports Benchgrid keeps its own ways."""

import atexit
import contextlib
import ctypes
import gc
import os
from collections.abc import Iterator

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""The numbers of two options in the GNU C library's malloc.h."""
_SMALLEST_MAPPED_BYTES = 250_000
_MOST_FREE_BYTES = 16 * 2**20


def set_up() -> None:
    """Call this before Arrow is imported."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # A last collection would take half a second, only to free what the exit frees.
    # Both allocators would hold on to freed columns, which for a million trials take hundreds of megabytes.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _SMALLEST_MAPPED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _MOST_FREE_BYTES)


@contextlib.contextmanager
def heavy_imports() -> Iterator[None]:
    """Keeps the collector away from the modules imported in the block, which make many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
