"""Starts long trials early enough that a sweep does not end with one worker busy and the rest idle."""

from collections.abc import Sequence

_MARGIN = 2
"""A trial may take this many times as long as it did before, and still not be the last."""


def ordered(lengths: Sequence[float], total: float) -> list[int]:
    """The rounds' indices in the order in which to open them.

    `lengths` has the seconds of each round's longest trial, and `total` is the sweep's seconds with no idle time. A
    round keeps its turn unless it might then end after all the others, so only the end of a long sweep changes.
    """
    turn = total / max(len(lengths), 1)
    return sorted(range(len(lengths)), key=lambda index: min(index * turn, total - _MARGIN * lengths[index]))
