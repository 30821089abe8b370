"""`benchgrid doctor`: checks what is installed, and what an experiment needs."""

import importlib.metadata
import os
import platform
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from actors.games import Game
from actors.licences import default_folder
from actors.matlab import Engine
from actors.matlab.smoke import smoke_test
from actors.sandbox import Confinement, SandboxError, require
from orchestrator import agents
from orchestrator.api import BadInput
from orchestrator.cli.arguments import AsJson, Overrides
from orchestrator.cli.output import Json, print_json
from orchestrator.engine.licence_queue import ledger_folder, poll_server
from orchestrator.experiment import Variant, load
from orchestrator.plugins import loading
from orchestrator.plugins.loading import blamed_on
from orchestrator.sweep.lifecycle import make_plan
from orchestrator.text import terminal
from orchestrator.text.terminal import say

_LITTLE_ROOM = 100 * 2**20


def doctor(
    experiment: Annotated[Path | None, typer.Argument(metavar="[EXP]")] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    findings = [vars(finding) for finding in examine(experiment, overrides or [])]
    if as_json:
        print_json(findings)
    else:
        _print_findings(findings)
    raise typer.Exit(0 if all(finding["ok"] for finding in findings) else 1)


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
    """Says whether a kind of sandbox works. One that does not is no failure until an experiment asks for it."""
    try:
        require(Confinement(kind))
    except SandboxError as problem:
        return str(problem)
    return f"{kind} works"


def _examine_experiment(path: Path, overrides: Sequence[str]) -> Iterator[Diagnosis]:
    grid = make_plan(load(path, overrides)).grid
    for environment in grid.environments:
        left_out = f", {len(environment.skipped):,} items left out (see `plan`)" if environment.skipped else ""
        yield Diagnosis(
            f"environment {environment.name}", True, terminal.count(len(environment.tasks), "task") + left_out
        )
    checks: list[tuple[str, Variant[Any], Callable[[], None]]] = [
        (each.lane, each.variant, each.definition.check) for each in grid.agents
    ]
    checks += [
        (step.lane, environment.variant, step.model.require_key)
        for environment in grid.environments
        for step in environment.steps
        if step.model
    ]
    checks += {
        needs.name: (needs.name, environment.variant, needs.require)
        for environment in grid.environments
        for step in environment.steps
        if isinstance(needs := step.definition.needs, Game)
    }.values()
    for subject, entry, check in checks:
        try:
            with blamed_on(entry.place):
                check()
            yield Diagnosis(subject, True, entry.kind)
        except BadInput as problem:
            yield Diagnosis(subject, False, str(problem))
    limits = grid.experiment.limits
    tasks = (task.definition for environment in grid.environments for task in environment.tasks)
    users = [
        *(step.definition.needs for environment in grid.environments for step in environment.steps),
        *(toolkit for task in tasks for toolkit in task.tools.values()),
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


def _print_findings(found: Sequence[Json]) -> None:
    width = max(len(finding["subject"]) for finding in found)
    for finding in found:
        mark, style = ("ok     ", None) if finding["ok"] else ("MISSING", "red")
        say(f"{mark} {finding['subject']:{width}}  {finding['detail']}", style)
