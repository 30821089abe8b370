"""`benchgrid doctor`."""

import importlib.metadata
import os
import platform
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from actors.games import Game
from actors.licences import default_folder
from actors.matlab import Engine
from actors.matlab.smoke import smoke_test
from actors.sandbox import Confinement, SandboxError, require
from orchestrator import agents
from orchestrator.api import BadInput
from orchestrator.engine.licence_queue import ledger_folder, poll_server
from orchestrator.experiment import Variant, load
from orchestrator.grid.tasks import blamed_on
from orchestrator.plugins import loading
from orchestrator.sweep.lifecycle import make_plan
from orchestrator.text import terminal

_LITTLE_ROOM = 100 * 2**20


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    ok: bool
    detail: str


def examine(experiment: Path | None, overrides: Sequence[str]) -> Iterator[Diagnosis]:
    yield Diagnosis(
        "benchgrid", True, f"{importlib.metadata.version('benchgrid')} on Python {platform.python_version()}"
    )
    for requirement in importlib.metadata.requires("benchgrid") or ():
        if "extra ==" not in requirement:
            name = re.split(r"[^\w.-]", requirement)[0]
            try:
                yield Diagnosis(name, True, importlib.metadata.version(name))
            except importlib.metadata.PackageNotFoundError:
                yield Diagnosis(name, False, f'not installed. Run: pip install "{requirement}"')
    yield Diagnosis("agent kinds", True, ", ".join(sorted({*agents.KINDS, *loading.entry_points("agents")})))
    yield Diagnosis("environment kinds", True, ", ".join(sorted(loading.entry_points("environments"))))
    yield Diagnosis("sandboxes", True, f"{_sandbox('bubblewrap')}; {_sandbox('docker')}")
    if experiment:
        yield from _examine_experiment(experiment, overrides)
        return
    for engine in (Engine("matlab"), Engine("octave")):
        try:
            engine.program()
        except OSError as absent:
            yield Diagnosis(engine.name, True, f"needed only for modelling tasks. {absent}")
        else:
            yield _engine(engine, default_folder())


def _engine(engine: Engine, ledger: Path) -> Diagnosis:
    try:
        return Diagnosis(engine.name, True, smoke_test(engine, ledger))
    except OSError as error:
        return Diagnosis(engine.name, False, str(error))


def _sandbox(kind: Literal["bubblewrap", "docker"]) -> str:
    """Neither is needed until an experiment asks for it."""
    try:
        require(Confinement(kind))
    except SandboxError as problem:
        return str(problem)
    return f"{kind} works"


def _examine_experiment(path: Path, overrides: Sequence[str]) -> Iterator[Diagnosis]:
    grid = make_plan(load(path, overrides)).grid
    for suite in grid.suites:
        left_out = f", {len(suite.skipped):,} items left out (see `plan`)" if suite.skipped else ""
        yield Diagnosis(f"environment {suite.name}", True, terminal.count(len(suite.items), "task") + left_out)
    checks: list[tuple[str, Variant[Any], Callable[[], None]]] = [
        (each.lane, each.entry, each.entry.value.check) for each in grid.contestants
    ]
    checks += [
        (node.lane, suite.entry, node.model.require_key) for suite in grid.suites for node in suite.nodes if node.model
    ]
    checks += {
        needs.name: (needs.name, suite.entry, needs.require)
        for suite in grid.suites
        for node in suite.nodes
        if isinstance(needs := node.step.needs, Game)
    }.values()
    for subject, entry, check in checks:
        try:
            with blamed_on(entry.place):
                check()
            yield Diagnosis(subject, True, entry.kind)
        except BadInput as problem:
            yield Diagnosis(subject, False, str(problem))
    limits, items = grid.experiment.limits, [item for suite in grid.suites for item in suite.items]
    users = [
        *(node.step.needs for suite in grid.suites for node in suite.nodes),
        *(t for i in items for t in i.task.tools.values()),
    ]
    engines = [engine for user in users if isinstance(engine := getattr(user, "engine", None), Engine)]
    for engine in {each.name: each for each in sorted(engines, key=lambda each: "SIMULINK" in each.toolboxes)}.values():
        yield _engine(engine, ledger_folder(limits))
    if limits.lmstat:
        try:
            caps = poll_server(limits)
            seats = ", ".join(f"{name} {caps.get(name, 'not counted')}" for name in limits.caps)
            yield Diagnosis("lmstat", True, f"{len(caps)} features; seats for sweeps: {seats or 'as it has free'}")
        except OSError as error:
            yield Diagnosis("lmstat", False, str(error))
    store = grid.experiment.store
    if not isinstance(store, Path):
        yield Diagnosis("store", True, f"{store} can be read")
        return
    existing = next(folder for folder in (store, *store.parents) if folder.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        yield Diagnosis("store", False, f"cannot write to {existing}. Set `store` to another folder.")
    else:
        free = shutil.disk_usage(existing).free
        yield Diagnosis("store", free > _LITTLE_ROOM, f"{store}, with {free / 2**30:,.1f} GiB free")
