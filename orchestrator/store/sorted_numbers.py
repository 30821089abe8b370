"""Numbers that are kept in order for searching while more keep coming, each with values beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

Column = npt.NDArray[Any]
_LEAST_RATIO = 4


class SortedNumbers:
    """New numbers start a small part of their own, so that adding them does not sort the rest."""

    def __init__(self) -> None:
        self.parts: list[list[Column]] = []
        """The oldest and largest first. Each has the numbers in order, and then the columns that came with them."""

    def add(self, columns: Sequence[Column]) -> None:
        """Adds the numbers in the first column, with the values beside them."""
        order = np.argsort(columns[0])
        newer = [column[order] for column in columns]
        parts = list(self.parts)
        while parts and _LEAST_RATIO * len(newer[0]) > len(parts[-1][0]):
            older = parts.pop()
            places = older[0].searchsorted(newer[0]) + np.arange(len(newer[0]))
            is_older = np.ones(len(older[0]) + len(places), np.bool_)
            is_older[places] = False
            for number, column in enumerate(older):
                merged = np.empty(len(is_older), column.dtype)
                merged[is_older], merged[places] = column, newer[number]
                newer[number] = merged
        self.parts = [*parts, newer]
