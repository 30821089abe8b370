"""Records a plan as a revision, and reads earlier ones to say why a step has to run."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import pyarrow as pa

from orchestrator import keys
from orchestrator.api import AGENT, Task
from orchestrator.grid.tasks import ResolvedTask
from orchestrator.grid.trials import Grid, StepState, Trial, walk
from orchestrator.store.revisions import Revision
from orchestrator.store.segments import Record
from orchestrator.store.steps import Store
from orchestrator.text.redaction import Redactor

_CHUNK = 4096
_VERIFIER_KEYS = 2
"""Which way of hashing verifiers a plan used. A plan that does not say used the first."""


def _chunks(grid: Grid) -> Iterator[tuple[str, Sequence[ResolvedTask]]]:
    for suite in grid.suites:
        yield from ((suite.name, suite.items[start : start + _CHUNK]) for start in range(0, len(suite.items), _CHUNK))


def describe_plan(grid: Grid, withdrawals: int) -> dict[str, Any]:
    """The digest leaves out what changes no row: paths, concurrency, prices and limits."""
    cells = [(cell.suite.name, cell.contestant.name, cell.contestant.digest) for cell in grid.cells]
    tasks = [
        keys.digest(
            [(item.public + item.modes, item.reads, [node.digest for node in item.nodes], item.tags) for item in items]
        )
        for _, items in _chunks(grid)
    ]
    replies = [
        keys.step_key(*(grid.trial(number).reply_key() for number in range(cell.first, cell.first + cell.count)))
        for cell in grid.cells
        if cell.replies
    ]
    redactor = Redactor()
    return {
        "digest": keys.digest([cells, tasks, replies, grid.experiment.repeats, withdrawals]),
        "verifier_keys": _VERIFIER_KEYS,
        "repeats": grid.experiment.repeats,
        "agents": {each.name: {"digest": each.digest, "parts": redactor.json(each.parts)} for each in grid.contestants},
        "steps": {node.digest: _fingerprints(node.parts) for suite in grid.suites for node in suite.nodes},
    }


def _fingerprints(parts: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, str]]:
    return {part: {name: keys.digest(value) for name, value in values.items()} for part, values in parts.items()}


def _content(task: Task) -> str:
    """By this a task is known again after its id or its environment's name has changed."""
    return keys.digest([task.prompt, task.files])


def describe_tasks(grid: Grid, earlier: Sequence[Revision] = ()) -> pa.Table:
    last = earlier[-1].tasks() if earlier else None
    known = dict(zip(last["public"].to_pylist(), last["content"].to_pylist(), strict=True)) if last else {}
    return pa.concat_tables(
        pa.table(
            {
                "environment": [name] * len(items),
                "task": [item.task.id for item in items],
                "public": [item.public for item in items],
                "modes": [item.modes for item in items],
                "content": [known.get(item.public) or _content(item.task) for item in items],
                "steps": [[node.name for node in item.nodes] for item in items],
                "digests": [[node.digest for node in item.nodes] for item in items],
                "reads": [item.reads for item in items],
            }
        )
        for name, items in _chunks(grid)
    )


class _PastTask(NamedTuple):
    public: str
    steps: list[str]
    digests: list[str]
    reads: list[str]
    modes: str = ""


class _Past:
    def __init__(self, revision: Revision) -> None:
        self.plan = revision.plan
        self._revision = revision

    @functools.cached_property
    def _table(self) -> pa.Table | None:
        return self._revision.tasks()

    @functools.cached_property
    def _tasks(self) -> dict[tuple[str, str], _PastTask]:
        if not self._table:
            return {}
        columns = [name for name in ("environment", "task", *_PastTask._fields) if name in self._table.column_names]
        environments, tasks, *rest = self._table.select(columns).to_pydict().values()
        return dict(zip(zip(environments, tasks, strict=True), map(_PastTask, *rest), strict=True))

    def knows(self, trial: Trial) -> bool:
        return self.task(trial) is not None

    @functools.cached_property
    def _by_content(self) -> dict[str, list[str]]:
        table, found = self._table, defaultdict(list)
        for content, public in (
            zip(table["content"].to_pylist(), table["public"].to_pylist(), strict=True) if table else ()
        ):
            found[content].append(public)
        return found

    def public(self, trial: Trial, current: Set[str]) -> str | None:
        """The digest of the task's public half as it was. A twin that is still among the `current` is another task."""
        if task := self.task(trial):
            return task.public
        alike = self._by_content.get(_content(trial.item.task), [])
        return (
            trial.item.public
            if trial.item.public in alike
            else next((old for old in alike if old not in current), None)
        )

    def task(self, trial: Trial) -> _PastTask | None:
        return self._tasks.get((trial.cell.suite.name, trial.item.task.id))


class Cause(NamedTuple):
    why: str
    replaces: Record | None = None
    """The stored result that the step's new one takes the place of."""


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


class History:
    def __init__(self, grid: Grid, revisions: Sequence[Revision], store: Store) -> None:
        self._current = {item.public for suite in grid.suites for item in suite.items}
        self._pasts = [_Past(revision) for revision in reversed(revisions)]
        self._store = store
        self._redactor = Redactor()
        self._step_changes: dict[tuple[str, str], list[str]] = {}

    def cause(self, trial: Trial, stop: StepState) -> Cause:
        if stop.key in self._store.damaged:
            return Cause("its stored output is damaged", self._store.damaged[stop.key])
        if stop.key in self._store.just_withdrawn:
            return Cause("you asked to retry it", self._store.just_withdrawn[stop.key])
        if stop.key in self._store.errors:
            return Cause("it ended in an error last time")
        for past in self._pasts:
            if found := (self._changed_step if stop.node else self._changed_reply)(past, trial, stop):
                return found
        return Cause("this output has not been verified yet" if stop.node else self._novelty(trial))

    def trace(self, trial: Trial) -> dict[str, Record]:
        """By name, the trial's stored steps; or those that it took in the latest revision in which it got further."""
        stops = walk(trial, self._store.done)
        best = {stop.name: stop.record for stop in stops if stop.record}
        for past in self._pasts if len(best) < len(stops) else ():
            reply = stops[0].record or (self._changed_reply(past, trial, stops[0]) or Cause("")).replaces
            records = {AGENT: reply} if reply else {}
            if reply and (task := past.task(trial)):
                known = dict(zip(task.steps, zip(task.digests, task.reads, strict=True), strict=True))
                for node in trial.item.nodes:
                    if node.name in known and records.keys() >= set(node.after):
                        key = trial.step_key(node, *known[node.name], [records[name] for name in node.after])
                        records |= {node.name: self._store.done[key]} if key in self._store.done else {}
            if any(record.result.status != "done" for record in records.values()):
                return records
            best = max(best, records, key=len)
        return best

    def paid_checks_replaced(self, trial: Trial, stops: Sequence[StepState]) -> Iterator[tuple[str, Record]]:
        """By name, the trial's verifier steps that cost money in an earlier revision, and may have to run again."""
        store = self._store
        earlier = {stop.name: store.just_withdrawn.get(stop.key) or store.damaged.get(stop.key) for stop in stops}
        # An error shows that the user has already let the step run as it now is.
        settled = {stop.name for stop in stops if stop.record or (stop.key in store.errors and not earlier[stop.name])}
        for past in self._pasts:
            records = self._checks_in(past, trial, stops[0].record)
            earlier |= {name: record for name, record in records.items() if not earlier.get(name)}
            if any(record.result.status != "done" for record in records.values()):
                break
        for name, record in earlier.items():
            if record and name not in settled and (record.result.cost_usd != 0 or record.result.output_tokens):
                yield name, record

    def _checks_in(self, past: _Past, trial: Trial, reply: Record | None) -> dict[str, Record]:
        """The reply's verification in that revision, by the names of the steps that now take each one's place.

        A revision does not say what each step came after, so the likely inputs are tried until a key is found.
        """
        task, nodes = past.task(trial), {node.name: node for node in trial.item.nodes}
        if not (task and reply):
            return {}
        records = {AGENT: reply}
        found: dict[str, Record] = {}
        for name, digest, reads in zip(task.steps, task.digests, task.reads, strict=True):
            likely = [*(node.after for node in nodes.values()), [next(reversed(records))], [AGENT]]
            inputs = [[records[each] for each in after] for after in likely if records.keys() >= set(after)]
            stored = (self._store.done.get(key) for each in inputs for key in trial.possible_keys(digest, reads, each))
            if record := next(filter(None, stored), None):
                records[name], was_judge = record, "model" in past.plan["steps"][digest]
                heirs = [new for new, node in nodes.items() if new not in task.steps and (node.model or not was_judge)]
                found |= dict.fromkeys([name] if name in nodes else heirs[-1:], record)
        return found

    def _novelty(self, trial: Trial) -> str:
        if not self._pasts:
            return "first run"
        latest = self._pasts[0]
        if trial.cell.contestant.name not in latest.plan["agents"]:
            return "new agent"
        if not latest.knows(trial):
            return "new task"
        if trial.repeat >= latest.plan["repeats"]:
            return "new repeat"
        return "the reply to deliver is new or has changed" if trial.cell.replies else "not run yet"

    def _changed_reply(self, past: _Past, trial: Trial, stop: StepState) -> Cause | None:
        contestant = trial.cell.contestant
        agent = past.plan["agents"].get(contestant.name)
        if trial.cell.replies or not agent or trial.repeat >= past.plan["repeats"]:
            return None
        public = past.public(trial, self._current)
        modes = task.modes if (task := past.task(trial)) else trial.item.modes
        given = [public + modes, public] if public else []
        stored = (self._store.done.get(keys.reply_key(agent["digest"], each, trial.repeat)) for each in given)
        if (record := next(filter(None, stored), None)) is None:
            return None
        changes = []
        if agent["digest"] != contestant.digest:
            names = _differing(agent["parts"], self._redactor.json(contestant.parts)) or ["settings"]
            changes.append(f"the agent changed ({_listed(names)})")
        if public != trial.item.public or (modes != trial.item.modes and contestant.gets_modes):
            changes.append(f"the task's {'prompt, files or time limit' if past.knows(trial) else 'id'} changed")
        return Cause(" and ".join(changes), record)

    def _changed_step(self, past: _Past, trial: Trial, stop: StepState) -> Cause | None:
        node, task = stop.node, past.task(trial)
        if node is None or task is None or node.name not in task.steps:
            return None
        index = task.steps.index(node.name)
        digest, reads = task.digests[index], task.reads[index]
        record = self._store.done.get(trial.step_key(node, digest, reads, stop.inputs))
        if record is None:
            return None
        if (digest, node.digest) not in self._step_changes:
            old, new = past.plan["steps"][digest], _fingerprints(node.parts)
            self._step_changes[digest, node.digest] = [
                f"its {part} changed ({_listed(names)})"
                for part in new
                if digest != node.digest and (names := _differing(old.get(part, {}), new[part]))
            ]
        changes = self._step_changes[digest, node.digest]
        if past.plan.get("verifier_keys") != _VERIFIER_KEYS:
            changes = ["this version of Benchgrid keys verifiers anew"]
        if reads != trial.item.reads[trial.item.nodes.index(node)]:
            changes = [*changes, f"the task's {' or '.join(node.step.reads) or 'hidden data'} changed"]
        return Cause(" and ".join(changes) or "its definition changed", record)
