"""When a run has to end, and which steps can still finish by then."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from orchestrator.grid.table import UNREPLIED, TrialTable
from orchestrator.grid.trials import Grid
from orchestrator.scheduler import PauseLane
from orchestrator.text import terminal

_SLURM_MARGIN = 60
_ENOUGH = 10
_SLACK = 1.25


def ends_at(seconds: float | None, started: float) -> float | None:
    """On the monotonic clock. Without `seconds`, a Slurm job ends a little before its allocation, to save its views."""
    if seconds is not None:
        return started + seconds
    end = os.environ.get("SLURM_JOB_END_TIME", "")
    if not (end.isdecimal() and int(end)):
        return None
    left = int(end) - time.time()
    return time.monotonic() + left - min(_SLURM_MARGIN, left / 10)


class Deadline:
    """A step is taken to need a little more than the longest of its lane so far.

    Until enough have been measured, an agent needs all of its time limit, if the user or the task set one.
    """

    def __init__(self, at: float, grid: Grid, lanes: Iterable[str], rows: TrialTable) -> None:
        self.at = at
        self._open = set(lanes)
        self._longest: dict[str, float] = defaultdict(float)
        self._count: Counter[str] = Counter()
        self._limits: dict[str, float] = {}
        for cell in (cell for cell in grid.cells if not cell.replies):
            own, lane = cell.contestant.entry.value.time_limit, cell.contestant.lane
            limit = own or max(item.task.time_limit or 0 for item in cell.suite.items)
            self._limits[lane] = max(self._limits.get(lane, 0), limit)
        lane_of = {contestant.name: contestant.lane for contestant in grid.contestants}
        self._rows, self._agents = rows, set(lane_of.values())
        settled = (table := rows.table()).filter(table["score"].is_valid())
        for past in settled.group_by("agent").aggregate([("seconds", "max"), ([], "count_all")]).to_pylist():
            self._longest[lane := lane_of[past["agent"]]], self._count[lane] = past["seconds_max"], past["count_all"]

    def measure(self, lane: str, seconds: float) -> None:
        self._longest[lane] = max(self._longest[lane], seconds)
        self._count[lane] += 1

    def _needed(self, lane: str) -> float:
        measured, limit = _SLACK * self._longest[lane], self._limits.get(lane)
        return measured if not limit else min(measured, limit) if self._count[lane] >= _ENOUGH else limit

    def admitted(self, rounds: Iterable[list[int]]) -> Iterator[list[int]]:
        """Trials that have their replies come first, so the rest need not be looked at once no agent may start."""
        for numbers in rounds:
            if numbers and self._open.isdisjoint(self._agents) and self._rows.states[numbers[0]] == UNREPLIED:
                return
            yield numbers

    def halts(self, now: float) -> Iterator[PauseLane]:
        for lane in [lane for lane in self._open if now + self._needed(lane) >= self.at]:
            self._open.remove(lane)
            needed, left = (terminal.duration(max(seconds, 0)) for seconds in (self._needed(lane), self.at - now))
            yield PauseLane(lane, f"a step may take {needed}, and the deadline is in {left}")
