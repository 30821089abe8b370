"""Takes the Python objects in an experiment's mapping: agents, environments, graders and tables of rows."""

import dataclasses
import enum
import inspect
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from omegaconf import Container

from orchestrator import keys
from orchestrator.api import Agent, BadInput, Environment

_GROUPS = (("agents",), ("environments",))


class GivenObjects:
    """Keeps objects out of OmegaConf, which takes only plain values, and reads `${` in any text as a variable."""

    def __init__(self) -> None:
        self._by_placeholder: dict[str, object] = {}

    def set_aside(self, value: Any, path: tuple[Any, ...] = ()) -> Any:
        """The settings with a placeholder for each object. For a whole agent or environment, that is its `kind`."""
        if isinstance(value, Container):
            return value
        if isinstance(value, Mapping):
            return {key: self.set_aside(item, (*path, key)) for key, item in value.items()}
        is_rows = path[:1] == ("environments",) and path[2:] == ("rows",)
        if isinstance(value, list | tuple) and not is_rows:
            return [self.set_aside(item, (*path, index)) for index, item in enumerate(value)]
        is_plain = isinstance(value, str | bytes | int | float | PurePath | enum.Enum | None)
        if is_plain or (dataclasses.is_dataclass(value) and not callable(value)):
            return value
        placeholder = f"\0object {len(self._by_placeholder)}"
        self._by_placeholder[placeholder] = value
        return {"kind": placeholder} if path[:-1] in _GROUPS else placeholder

    def put_back(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.put_back(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.put_back, value))
        return self._by_placeholder.get(value, value) if isinstance(value, str) else value


def class_and_settings(base: type, given: Any, settings: dict[str, Any]) -> tuple[type, dict[str, Any]]:
    """The class of an agent or environment that was given as an object, and all its settings with `settings` on top.

    A function is an agent's `solve`; or, for an environment, it is called to make one.
    """
    if isinstance(given, type):
        return given, settings
    if base is Environment and not isinstance(given, Environment):
        given = given()
        if not isinstance(given, Environment):
            raise BadInput(f"a function here must return an orchestrator.Environment, not a {type(given).__name__}")
    if isinstance(given, Agent | Environment):
        return type(given), {name: getattr(given, name) for name in given.model_fields_set} | settings
    try:
        inspect.signature(given).bind("task")
    except TypeError:
        raise BadInput(f"{keys.name_of(given)} must take one argument, the task") from None
    # Whether an object is `async` shows only on its method.
    solve = given.__call__ if inspect.iscoroutinefunction(given.__call__) else given
    members = {"solve": staticmethod(solve), "__module__": "__main__"}
    return type(keys.name_of(given), (Agent,), members), settings
