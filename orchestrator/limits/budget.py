"""An experiment's money: spent, reserved for open trials, or free."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

_ROUNDING = 1e-12


@dataclass
class Budget:
    limit: float = math.inf
    spent: float = 0
    """What is known to have been spent, over all runs."""
    assumed: float = 0
    """What calls that left no record may have cost, at most."""
    short: float | None = None
    """While work waits for money: how much it needs."""
    refused: float = 0
    """The most that a step under way needed and could not get."""
    claimed: bool = False
    """A step under way waits for money, so no new trial gets any."""
    _reserved: dict[int, float] = field(default_factory=dict)

    def _affords(self, usd: float) -> bool:
        free = self.limit - self.spent - self.assumed - sum(self._reserved.values())
        return usd <= 0 or usd <= free + _ROUNDING

    def admitted(self, rounds: Iterable[Sequence[int]], most_usd: Callable[[int], float]) -> Iterator[int | None]:
        """The trials, and None whenever the next has to wait. A round is admitted whole, so samples stay paired."""
        for trials in rounds:
            if self.limit < math.inf:
                costs = {trial: most_usd(trial) for trial in trials}
                while (total := sum(costs.values())) and (self.claimed or not self._affords(total)):
                    self.short = total
                    yield None
                self.short = None
                self._reserved |= costs
            yield from trials

    def reserve(self, trial: int, usd: float) -> bool:
        """Raises a trial's reserve to that much, if it can."""
        held = self._reserved.get(trial, 0)
        if affordable := self.limit == math.inf or self._affords(usd - held):
            self._reserved[trial] = max(held, usd)
        return affordable

    def charge(self, trial: int, *, spent: float = 0, assumed: float = 0) -> None:
        self.spent += spent
        self.assumed += assumed
        if trial in self._reserved:
            self._reserved[trial] = max(self._reserved[trial] - spent - assumed, 0)

    def release(self, trial: int) -> None:
        self._reserved.pop(trial, None)
