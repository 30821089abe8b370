"""Keeps an agent loaded for a worker's life, and gives each trial a copy whose settings no other trial can change."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from orchestrator.api import Agent
from orchestrator.worker import file_transfer

_SHARED_CACHE = "_benchgrid_shared_cache"


class _SharedCache(NamedTuple):
    """One copy's link to the values of cached properties that all of an agent's copies share."""

    copy_id: int
    """The copy that this link was made for. A copy that the agent makes itself may have other settings."""
    values: dict[tuple[type, str], Any]
    already_read: set[tuple[type, str]]


class LoadedAgent:
    """An unpickled agent, from which `for_one_trial` makes each trial's copy.

    The copies share all but the mutable settings, so that a model which the agent loads is loaded only once.
    """

    def __init__(self, pickled: bytes) -> None:
        self._latest: Agent = file_transfer.loads(pickled)
        own_fields = type(self._latest).model_fields.keys() - Agent.model_fields.keys()
        values = {name: getattr(self._latest, name) for name in own_fields}
        self._mutable = {name: value for name, value in values.items() if copy.deepcopy(value) is not value}
        self._cache: dict[tuple[type, str], Any] = {}
        if self._mutable:
            for base in type(self._latest).__mro__:
                _share_cached_properties(base)

    def for_one_trial(self) -> Agent:
        if self._mutable:
            private = self._latest.__pydantic_private__
            self._latest = self._latest.model_copy()
            vars(self._latest).update(copy.deepcopy(self._mutable))
            vars(self._latest)[_SHARED_CACHE] = _SharedCache(id(self._latest), self._cache, set())
            object.__setattr__(self._latest, "__pydantic_private__", private)
        return self._latest


@functools.cache
def _share_cached_properties(cls: type) -> None:
    """Makes the class's cached properties keep their values in the cache that an agent's copies share."""
    for name, member in vars(cls).items():
        if isinstance(member, functools.cached_property):
            member.func = functools.partial(_computed_once, (cls, name), member.func)


def _computed_once(key: tuple[type, str], compute: Callable[[Any], Any], instance: Any) -> Any:
    cache: _SharedCache | None = vars(instance).get(_SHARED_CACHE)
    if cache is None or cache.copy_id != id(instance):
        return compute(instance)
    # A copy that asks a second time has deleted its value, to have it computed afresh.
    if key not in cache.values or key in cache.already_read:
        cache.values[key] = compute(instance)
    cache.already_read.add(key)
    return cache.values[key]


loaded_agent = functools.cache(LoadedAgent)
