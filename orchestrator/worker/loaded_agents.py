"""Keeps an agent loaded for a worker's life, and gives each trial a copy whose settings no other trial can change."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from orchestrator.api import Agent
from orchestrator.worker import file_transfer

_SHARED_CACHE = "_benchgrid_shared_cache"


class LoadedAgent:
    """The copies share all but the mutable settings, so that a model which the agent loads is loaded only once."""

    def __init__(self, pickled: bytes) -> None:
        self._latest: Agent = file_transfer.loads(pickled)
        own_fields = type(self._latest).model_fields.keys() - Agent.model_fields.keys()
        values = {name: getattr(self._latest, name) for name in own_fields}
        self._mutable = {name: value for name, value in values.items() if copy.deepcopy(value) is not value}
        if self._mutable:
            vars(self._latest)[_SHARED_CACHE] = {}
            for base in type(self._latest).__mro__:
                _share_cached_properties(base)

    def for_one_trial(self) -> Agent:
        if self._mutable:
            private = self._latest.__pydantic_private__
            self._latest = self._latest.model_copy()
            vars(self._latest).update(copy.deepcopy(self._mutable))
            object.__setattr__(self._latest, "__pydantic_private__", private)
        return self._latest


@functools.cache
def _share_cached_properties(cls: type) -> None:
    """Makes the class's cached properties keep their values in the cache that an agent's copies share."""
    for name, member in vars(cls).items():
        if isinstance(member, functools.cached_property):
            member.func = functools.partial(_computed_once, (cls, name), member.func)


def _computed_once(key: tuple[type, str], compute: Callable[[Any], Any], instance: Any) -> Any:
    cache = vars(instance).get(_SHARED_CACHE, {})
    if key not in cache:
        cache[key] = compute(instance)
    return cache[key]


loaded_agent = functools.cache(LoadedAgent)
