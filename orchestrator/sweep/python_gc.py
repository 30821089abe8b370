"""Makes Python's garbage collector run rarely. It would spend a third of a large grid's time walking live objects."""

import contextlib
import gc
from collections.abc import Iterator

PLANNING = 10_000_000
"""New objects between two collections while planning, nearly all of whose objects are kept."""
WORKING = 200_000
"""New objects between two collections while a sweep runs."""


def _count_all_as_old() -> None:
    gc.freeze()
    gc.unfreeze()


@contextlib.contextmanager
def rare_collections(new_objects: int) -> Iterator[None]:
    """Within the block, Python's garbage collector runs only after that many new objects."""
    usual = gc.get_threshold()
    _count_all_as_old()
    gc.set_threshold(new_objects, 20, 20)
    try:
        yield
    finally:
        _count_all_as_old()
        gc.set_threshold(*usual)
