"""A large grid is millions of long-lived objects, and Python would spend a third of the time walking them."""

import contextlib
import gc
from collections.abc import Iterator

PLANNING = 10_000_000
"""Nearly all that planning makes is kept."""
WORKING = 200_000


def _count_all_as_old() -> None:
    gc.freeze()
    gc.unfreeze()


@contextlib.contextmanager
def rare_collections(new_objects: int) -> Iterator[None]:
    usual = gc.get_threshold()
    _count_all_as_old()
    gc.set_threshold(new_objects, 20, 20)
    try:
        yield
    finally:
        _count_all_as_old()
        gc.set_threshold(*usual)
