"""The running tally of a sweep, shown on standard error: a live bar on a terminal, and plain lines elsewhere."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from orchestrator.api import AGENT
from orchestrator.engine.early_warnings import EarlyWarnings
from orchestrator.forecast.utilisation import Timeline
from orchestrator.grid.rows import Charge, TrialRow
from orchestrator.grid.table import Rows, TrialTable, count_statuses
from orchestrator.store.records import LOST, Result
from orchestrator.text import terminal

IN_JOB_VARIABLE = "BENCHGRID_SUBMITTED"
JOB_PROGRESS_TAG = "[progress] "
"""In a submitted job the tally's lines start with this, so that `submit` and `status` can find them in its log."""
_LINE_SECONDS = 5
_BAR_SECONDS = 0.2


class Progress:
    """A run's current trial table and spending, and their display on standard error."""

    def __init__(self, rows: TrialTable, timeline: Timeline, *, quiet: bool) -> None:
        self.rows = rows
        self.timeline = timeline
        self.settled_now: Counter[tuple[str, str]] = Counter()
        """By environment and agent, the trials that this run has settled."""
        self.spent_usd = 0.0
        self.in_batches = 0
        """The number of calls that are out in providers' batches."""
        self.unpriced = False
        """Whether some of this run's spending is unknown."""
        self.started = time.monotonic()
        counts = count_statuses(rows.table())
        self._statuses = Counter({status: counts[status] for status in ("scored", "failed", "not_needed")})
        self._to_close = len(rows) - self._statuses.total()
        self._worked = 0
        self._early_warnings = EarlyWarnings()
        self._quiet = quiet
        self._console = terminal.console(stderr=True)
        self._live: Live | None = None
        self._shown_at = self.started

    def trial_closed(self, number: int, row: TrialRow, charges: Sequence[Charge]) -> None:
        self.rows.put(number, row, charges)
        self._statuses[row.status] += 1
        self._to_close -= 1
        if row.status != "pending":
            self._worked += 1
        if row.settled:
            self.settled_now[row.environment, row.agent] += 1
            is_paid = row.output_tokens or row.cost_usd
            if is_paid and self._to_close and (warning := self._early_warnings.about(row)):
                self.notice(warning)

    def trials_spared(self, count: int, *, were_closed: bool = False) -> None:
        self._statuses["not_needed"] += count
        self._to_close -= 0 if were_closed else count

    def trials_closed(self, rows: Rows) -> None:
        """`trial_closed` for many trials of one cell."""
        if not (count := len(rows.table)):
            return
        self.rows.put_many(rows)
        statuses = count_statuses(rows.table)
        self._statuses.update(statuses)
        self._to_close -= count
        self._worked += count - statuses["pending"]
        cell = rows.table["environment"][0].as_py(), rows.table["agent"][0].as_py()
        self.settled_now[cell] += count - rows.table["score"].null_count

    def add_costs(self, attempts: pa.RecordBatch) -> None:
        """`add_cost` for a chunk's attempts, none of which is known to have cost anything."""
        self.unpriced |= attempts["cost_usd"].null_count > 0

    def add_cost(self, result: Result) -> None:
        self.spent_usd += result.cost_usd or 0
        if result.status == "error":
            self.unpriced |= result.stage == AGENT and result.has_metric(LOST)
        else:
            self.unpriced |= result.cost_usd is None

    def notice(self, text: str) -> None:
        """Prints a warning, even in a quiet run."""
        self._console.print(terminal.plain(text), style="yellow", soft_wrap=True)

    def remark(self, text: str) -> None:
        """Prints a line, unless the run is quiet."""
        if not self._quiet:
            self._console.print(text, soft_wrap=True)

    @property
    def spend(self) -> str:
        if self.unpriced:
            return f"at least {terminal.money(self.spent_usd)}" if self.spent_usd else "unknown"
        return terminal.money(self.spent_usd)

    def line(self) -> str:
        statuses = self._statuses
        rate = self._worked / (time.monotonic() - self.started)
        speed = f"{rate:,.1f}/s" if rate >= 1 or not rate else f"{rate * 3600:,.0f}/h"
        left = terminal.duration(self._to_close / rate if rate else None)
        if self.in_batches:
            left = f"unknown, with {terminal.count(self.in_batches, 'call')} in batches"
        spared = f"{statuses['not_needed']:,} not needed, " if statuses["not_needed"] else ""
        return (
            f"{statuses['scored'] + statuses['failed']:,}/{len(self.rows):,} done, {spared}"
            f"{statuses['failed']:,} failed, {terminal.count(statuses['error'], 'error')}, "
            f"cost {self.spend}, {speed}, time left {left}"
        )

    def refresh(self, *, now: bool = False) -> None:
        """Shows the tally if it is time to, or at once with `now`."""
        waited = time.monotonic() - self._shown_at
        # Plain lines thin out, so that a night's log stays short.
        interval = _BAR_SECONDS if self._live else min(max(_LINE_SECONDS, (self._shown_at - self.started) / 10), 60)
        if self._quiet or not (now or waited >= interval):
            return
        self._shown_at = time.monotonic()
        if self._live:
            bar = ProgressBar(len(self.rows), len(self.rows) - self._to_close, width=min(self._console.width, 78))
            self._live.update(Group(bar, Text(), Text(self.line())), refresh=True)
        else:
            tag = JOB_PROGRESS_TAG if IN_JOB_VARIABLE in os.environ else ""
            self._console.print(tag + self.line(), soft_wrap=True)

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Shows the tally at the start and the end of the block, and on a terminal keeps the bar alive between."""
        with contextlib.ExitStack() as stack:
            if self._console.is_terminal and not self._quiet:
                self._live = stack.enter_context(Live(console=self._console, auto_refresh=False))
            self.refresh(now=True)
            yield
            self.refresh(now=True)
