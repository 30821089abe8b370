"""`benchgrid doctor`: checks what is installed, and what an experiment needs."""

import importlib.metadata
import os
import platform
import re
import shutil
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer

from actors.games import Game
from actors.licences import default_folder
from actors.matlab import Engine
from actors.matlab.smoke import smoke_test
from actors.sandbox import Confinement, SandboxError, require
from orchestrator import agents
from orchestrator.api import BadInput
from orchestrator.cli.arguments import AsJson, Overrides
from orchestrator.cli.output import Json, message_as_text, print_json
from orchestrator.engine.licence_queue import ledger_folder, poll_server
from orchestrator.experiment import Limits, Variant, load
from orchestrator.grid.trials import Grid
from orchestrator.plugins import loading
from orchestrator.plugins.loading import blamed_on
from orchestrator.store import transcripts
from orchestrator.store.bucket import Location
from orchestrator.sweep.lifecycle import make_plan
from orchestrator.text import terminal
from orchestrator.text.redaction import Redactor
from orchestrator.text.terminal import say
from orchestrator.worker import conversations

_LEAST_FREE_BYTES = 100 * 2**20


def doctor(
    experiment: Annotated[Path | None, typer.Argument(metavar="[EXP]")] = None,
    overrides: Overrides = None,
    call: Annotated[
        bool, typer.Option("--call", help="Also make one small real call to each model, which costs a little.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    if call and not experiment:
        raise BadInput("--call needs an experiment, whose models it calls: benchgrid doctor EXP --call")
    findings = [vars(finding) for finding in examine(experiment, overrides or [], call=call)]
    if as_json:
        print_json(findings)
    else:
        _print_findings(findings)
    raise typer.Exit(0 if all(finding["ok"] for finding in findings) else 1)


@dataclass(frozen=True)
class Diagnosis:
    """The result of one check, which `doctor` prints as a line."""

    subject: str
    ok: bool
    detail: str
    replies: Sequence[Json] = ()
    """With `--call`, the model's messages."""


def examine(experiment: Path | None, overrides: Sequence[str], *, call: bool = False) -> Iterator[Diagnosis]:
    """Checks the installation, and then what the experiment needs or, without one, MATLAB and Octave."""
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
    yield Diagnosis("sandboxes", True, f"{_sandbox_status('bubblewrap')}; {_sandbox_status('docker')}")
    if experiment:
        yield from _examine_experiment(experiment, overrides, call=call)
        return
    for engine in (Engine("matlab"), Engine("octave")):
        try:
            engine.program()
        except OSError as absent:
            yield Diagnosis(engine.name, True, f"needed only for modelling tasks. {absent}")
        else:
            yield _examine_engine(engine, default_folder())


def _examine_engine(engine: Engine, ledger: Path) -> Diagnosis:
    try:
        return Diagnosis(engine.name, True, smoke_test(engine, ledger))
    except OSError as error:
        return Diagnosis(engine.name, False, str(error))


def _sandbox_status(kind: Literal["bubblewrap", "docker"]) -> str:
    """A phrase that says that this kind of sandbox works, or else why it does not."""
    try:
        require(Confinement(kind))
    except SandboxError as problem:
        return str(problem)
    return f"{kind} works"


def _examine_experiment(path: Path, overrides: Sequence[str], *, call: bool) -> Iterator[Diagnosis]:
    grid = make_plan(load(path, overrides)).grid
    for environment in grid.environments:
        left_out = f", {len(environment.skipped):,} items left out (see `plan`)" if environment.skipped else ""
        yield Diagnosis(
            f"environment {environment.name}", True, terminal.count(len(environment.tasks), "task") + left_out
        )
    for subject, variant, check in _requirements(grid):
        try:
            with blamed_on(variant.place):
                check()
            yield Diagnosis(subject, True, variant.kind)
        except BadInput as problem:
            yield Diagnosis(subject, False, str(problem))
    limits = grid.experiment.limits
    for engine in _engines_used(grid):
        yield _examine_engine(engine, ledger_folder(limits))
    if limits.lmstat:
        yield _examine_licence_server(limits)
    yield _examine_store(grid.experiment.store)
    if call:
        yield from _call_models(grid)


def _call_models(grid: Grid) -> Iterator[Diagnosis]:
    """Tries the model of each agent and each judge."""
    from orchestrator.models.trial_call import try_model

    models = [(agent.lane, each, agent.profile.has_tools) for agent in grid.agents for each in agent.profile.endpoints]
    steps = {step.lane: step for environment in grid.environments for step in environment.steps}
    models += [(lane, step.model, False) for lane, step in steps.items() if step.model]
    redactor = Redactor(name for _, model, _ in models for name in model.secret_variables)
    for lane, model, has_tools in models:
        try:
            model.require_ready()
            replies, problem = try_model(model, has_tools=has_tools)
        except BadInput as refusal:
            replies, problem = [], f"not called: {refusal}"
        messages = list(map(transcripts.as_json, conversations.storable(replies, redactor)))
        worked = f"{model.model} answered{', and used a tool' if has_tools else ''}"
        yield Diagnosis(f"call for {lane}", not problem, redactor.text(problem) or worked, messages)


class _Requirement(NamedTuple):
    """Something that an agent or an environment needs. `check` raises an error if it is missing."""

    subject: str
    variant: Variant[Any]
    check: Callable[[], None]


def _requirements(grid: Grid) -> Iterator[_Requirement]:
    """What each agent needs, each judge's API key, and each game once."""
    for agent in grid.agents:
        yield _Requirement(agent.lane, agent.variant, agent.definition.check)
    games = {}
    for environment in grid.environments:
        for step in environment.steps:
            if step.model:
                yield _Requirement(step.lane, environment.variant, step.model.require_ready)
            needs = step.definition.needs
            if isinstance(needs, Game):
                games[needs.name] = _Requirement(needs.name, environment.variant, needs.require)
    yield from games.values()


def _engines_used(grid: Grid) -> list[Engine]:
    """One engine of each name that the steps or the tasks' tools use, preferring one that has Simulink."""
    tasks = (task.definition for environment in grid.environments for task in environment.tasks)
    users = [
        *(step.definition.needs for environment in grid.environments for step in environment.steps),
        *(toolkit for task in tasks for toolkit in task.tools.values()),
    ]
    candidates = (getattr(user, "engine", None) for user in users)
    engines = [engine for engine in candidates if isinstance(engine, Engine)]
    simulink_last = sorted(engines, key=lambda engine: "SIMULINK" in engine.toolboxes)
    return list({engine.name: engine for engine in simulink_last}.values())


def _examine_licence_server(limits: Limits) -> Diagnosis:
    try:
        caps = poll_server(limits)
    except OSError as error:
        return Diagnosis("lmstat", False, str(error))
    seats = ", ".join(f"{name} {caps.get(name, 'not counted')}" for name in limits.caps)
    return Diagnosis("lmstat", True, f"{len(caps)} features; seats for sweeps: {seats or 'as it has free'}")


def _examine_store(store: Location) -> Diagnosis:
    if not isinstance(store, Path):
        # Making the plan has just read it.
        return Diagnosis("store", True, f"{store} can be read")
    existing = next(folder for folder in (store, *store.parents) if folder.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        return Diagnosis("store", False, f"cannot write to {existing}. Set `store` to another folder.")
    free = shutil.disk_usage(existing).free
    return Diagnosis("store", free > _LEAST_FREE_BYTES, f"{store}, with {free / 2**30:,.1f} GiB free")


def _print_findings(found: Sequence[Json]) -> None:
    width = max(len(finding["subject"]) for finding in found)
    for finding in found:
        failure = "FAILED " if finding["replies"] else "MISSING"
        mark, style = ("ok     ", None) if finding["ok"] else (failure, "red")
        say(f"{mark} {finding['subject']:{width}}  {finding['detail']}", style)
        for reply in finding["replies"]:
            if not reply["call"]["error"]:
                say(textwrap.indent(message_as_text(reply), " " * 10))
