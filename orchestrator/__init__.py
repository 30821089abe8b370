"""Benchgrid's public API: the vocabulary of benchmarks and agents, and the commands as functions."""

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from actors.resource import Resource
    from orchestrator.api import (
        AGENT,
        Agent,
        BadInput,
        Brief,
        Environment,
        File,
        InputPath,
        Inputs,
        Outcome,
        Output,
        Ratio,
        Skipped,
        Step,
        Task,
        Usage,
    )
    from orchestrator.commands import compare, diff, plan, report, rescore, retry, run, show, tune
    from orchestrator.models.model import Model
    from orchestrator.text.read_rows import read_rows

__all__ = [
    "AGENT",
    "Agent",
    "BadInput",
    "Brief",
    "Environment",
    "File",
    "InputPath",
    "Inputs",
    "Model",
    "Outcome",
    "Output",
    "Ratio",
    "Resource",
    "Skipped",
    "Step",
    "Task",
    "Usage",
    "compare",
    "diff",
    "plan",
    "read_rows",
    "report",
    "rescore",
    "retry",
    "run",
    "show",
    "tune",
]

_COMMANDS = ("compare", "diff", "plan", "report", "rescore", "retry", "run", "show", "tune")
_HOMES = dict.fromkeys(_COMMANDS, "commands") | {"read_rows": "text.read_rows", "Model": "models.model"}


def __getattr__(name: str) -> Any:
    # Late, so that `--help` and workers import only what they use.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def _claim(package: str) -> None:
    """Imports our package of that name, even if the user's script has a folder so named beside it."""
    spec = importlib.machinery.PathFinder.find_spec(package, [str(Path(__file__).parent.parent)])
    if package not in sys.modules and spec and spec.loader:
        sys.modules[package] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[package])


_claim("actors")
_claim("environments")
