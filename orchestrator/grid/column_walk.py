"""The walk from key to key for many trials at once, by the column. `trials.walk` does the same for one trial.

It covers the *regular* trials, in which each step has one result or none, and names the others. Those have errors,
amendments, or tasks whose keys take more than their columns, and are walked one at a time.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator import keys
from orchestrator.api import AGENT
from orchestrator.grid.steps import ResolvedStep
from orchestrator.grid.task_table import Verifier
from orchestrator.grid.trials import Cell, Grid
from orchestrator.store.index import PLACE_OF_OUTPUT, Numbers
from orchestrator.store.record_tables import Mask, as_mask
from orchestrator.store.steps import Store

_OUTPUT_BYTES_AT_ONCE = 64 * 2**20


def ascii_slice(texts: pa.Array, start: int, end: int) -> pa.Array:
    """The characters from `start` to `end` of each ASCII text. Arrow's function for any text is slower."""
    return pc.binary_slice(texts.view(pa.binary()), start, end).view(pa.string())


class TrialGroup(NamedTuple):
    """Trials of one cell whose tasks have the same verifier."""

    cell: Cell
    steps: Verifier
    numbers: Numbers


def groups_of(grid: Grid, numbers: Numbers) -> Iterator[TrialGroup]:
    """Sorts trials into groups, in each of which they keep their order."""
    cells = np.searchsorted([cell.first for cell in grid.cells], numbers, side="right") - 1
    for cell_number, of_cell in _split(numbers, cells):
        cell = grid.cells[cell_number]
        tasks = cell.environment.tasks
        verifiers = np.asarray(tasks.columns["verifier"])[(of_cell - cell.first) // grid.experiment.repeats]
        for verifier, of_verifier in _split(of_cell, verifiers):
            yield TrialGroup(cell, tasks.verifiers[verifier], of_verifier)


def _split(numbers: Numbers, labels: Numbers) -> Iterator[tuple[int, Numbers]]:
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return zip(distinct.tolist(), np.split(numbers[order], starts[1:]), strict=False)


@dataclass(frozen=True)
class StepColumns:
    """One step of all the walked trials. Each field has an entry for every trial."""

    step: ResolvedStep | None
    """None for the agent's step."""
    reached: Mask
    """Whether the step's inputs exist, and no earlier step has ended the trial."""
    keys: list[str]
    """Empty text where the step is not reached."""
    records: pa.Table
    """From `Index.table`."""
    stored: Mask

    @property
    def name(self) -> str:
        return self.step.name if self.step else AGENT

    @property
    def missing(self) -> Mask:
        """Where the step is ready to run."""
        return self.reached & ~self.stored


class ColumnWalk:
    """How far each trial of a group has got in the store. What it says of an `irregular` trial does not count."""

    def __init__(self, grid: Grid, group: TrialGroup, store: Store, earlier: "ColumnWalk | None" = None) -> None:
        """An `earlier` walk saves work, unless trials have left the group since. The store must only have grown."""
        self.cell, self.verifier, self.numbers = group
        self.positions, self.repeats = np.divmod(self.numbers - self.cell.first, grid.experiment.repeats)
        self._earlier = earlier if earlier and len(earlier) == len(self) else None
        self.tasks: pa.RecordBatch = (
            self._earlier.tasks if self._earlier else self.cell.environment.tasks.columns.take(self.positions)
        )
        self.irregular = self._have_special_tasks()
        self.steps: dict[str, StepColumns] = {}
        self._store = store
        going_on = ~self.irregular
        has_output = {AGENT: self._add(None, going_on.copy(), lambda: self._reply_keys(grid))}
        going_on &= has_output[AGENT]
        for position, step in enumerate(self.verifier):
            reached = np.logical_and.reduce([going_on, *(has_output[name] for name in step.after)])
            digests, reads = itertools.repeat(step.digest), self.reads(position)
            has_output[step.name] = self._add(step, reached, partial(self.step_keys, step, digests, reads, reached))
            going_on &= has_output[step.name] | ~self.steps[step.name].stored
        self._earlier = None

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def reply(self) -> StepColumns:
        return self.steps[AGENT]

    @property
    def unsettled(self) -> Mask:
        return np.asarray(np.logical_or.reduce([column.missing for column in self.steps.values()]))

    def _have_special_tasks(self) -> Mask:
        special = np.zeros(len(self), np.bool_)
        if whole := self.cell.environment.tasks.whole:
            for row, task in enumerate(map(whole.get, self.positions.tolist())):
                special[row] = bool(task and (task.answer_files or task.container or task.needs_workspace))
            special |= as_mask(pc.not_equal(self.tasks["modes"], ""))
        return special

    def _reply_keys(self, grid: Grid) -> list[str]:
        if self.cell.replies:
            return [grid.trial(number).reply_key() for number in self.numbers.tolist()]
        return keys.reply_keys(self.cell.agent.digest, self.tasks["public"].to_pylist(), self.repeats.tolist())

    def reads(self, position: int) -> pa.Array:
        """For each trial, the digest of what the verifier's step at that position reads."""
        start = position * (keys.DIGITS + 1)
        return ascii_slice(self.tasks["reads"], start, start + keys.DIGITS)

    def step_keys(self, step: ResolvedStep, digests: Iterator[str], reads: pa.Array, where: Mask) -> list[str]:
        """What `Trial.step_key` gives for the trials `where`, with one of `digests` for each. Empty for the others."""
        if not where.any():
            return [""] * len(self)
        inputs = [self.steps[name].records["digest"].filter(where).to_pylist() for name in step.after]
        is_by_repeat = step.after and not step.definition.deterministic
        repeats = map(str, self.repeats[where].tolist()) if is_by_repeat else itertools.repeat("")
        found = keys.step_keys(digests, reads.filter(where).to_pylist(), repeats, *inputs)
        if where.all():
            return found
        remaining = iter(found)
        return [next(remaining) if is_wanted else "" for is_wanted in where.tolist()]

    def _add(self, step: ResolvedStep | None, reached: Mask, make_keys: Callable[[], list[str]]) -> Mask:
        """Looks up a step's records, and gives where they are outputs for later steps."""
        known = self._earlier.steps[step.name if step else AGENT] if self._earlier else None
        if known and np.array_equal(known.reached, reached):
            step_keys = known.keys
            records = self._store.done.table(step_keys) if known.missing.any() else known.records
        else:
            step_keys = make_keys()
            records = self._store.done.table(step_keys)
        self.irregular |= self._store.are_irregular(step_keys)
        column = StepColumns(step, reached, step_keys, records, reached & as_mask(records["key"].is_valid()))
        self.steps[column.name] = column
        return column.stored & as_mask(pc.equal(records["status"], "done"))

    def inputs(self, name: str, rows: Numbers) -> list[bytes | None]:
        """A step's encoded outputs in those rows. None stands for one that is damaged or comes with files."""
        records = self.steps[name].records.select(["files", *PLACE_OF_OUTPUT]).take(rows)
        outputs = self._store.done.outputs(records)
        for row in np.flatnonzero(as_mask(pc.not_equal(records["files"], ""))).tolist():
            outputs[row] = None
        return outputs

    def have_plain_inputs(self, column: StepColumns) -> Mask:
        """Where a step is missing, and all its inputs can be read and have no files."""
        plain = column.missing
        for name in column.step.after if column.step else ():
            rows = np.flatnonzero(plain)
            pieces = (
                np.cumsum(np.asarray(self.steps[name].records["output_length"].take(rows))) // _OUTPUT_BYTES_AT_ONCE
            )
            for _, piece in _split(rows, pieces):
                plain[piece] = [each is not None for each in self.inputs(name, piece)]
        return plain
