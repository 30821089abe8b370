"""Sends to workers the classes and functions that a user hands over from a script or a notebook.

A worker cannot import such code, so it is pickled by value, with all that it uses.
"""

import functools
import io
import os
import pickle
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import Any

from orchestrator.api import BadInput
from orchestrator.plugins import loading
from orchestrator.plugins.imports import PACKAGES

_CACHED_FUNCTION = type(functools.cache(print))


@functools.cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]


@functools.cache
def is_users_file(file: str) -> bool:
    """Whether a module's file lies outside Python's own library and the installed packages."""
    path = Path(file).resolve()
    return "site-packages" not in path.parts and not any(map(path.is_relative_to, _library_folders()))


def is_users_module(name: str | None) -> bool:
    """Whether the module is the user's script or notebook, or a file of theirs that was not loaded as a plug-in."""
    if name is None or name == "__main__" or name not in sys.modules:
        return True
    if name.partition(".")[0] in (*PACKAGES, *loading.installed):
        return False
    module = sys.modules[name]
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return bool(file and is_users_file(file))


def send_by_value(module: ModuleType) -> None:
    """Has a module of the user's travel with whatever uses it, since workers cannot import it."""
    import cloudpickle

    if module.__name__ != "__main__":
        cloudpickle.register_pickle_by_value(module)


def _cached_again(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def reduced(value: Any) -> Any:
    """How to rebuild what cloudpickle cannot send, or must not. `NotImplemented` for the rest."""
    if value is os.environ:
        # A copy would carry the user's secrets in a job, and put every variable of their shell into a key.
        return getattr, (os, "environ")
    if isinstance(value, _CACHED_FUNCTION) and is_users_module(value.__module__):
        return _cached_again, (value.__wrapped__, value.cache_parameters())
    if isinstance(value, functools.cached_property):
        return functools.cached_property, (value.func,), {"attrname": value.attrname}
    return NotImplemented


def dumps(value: object) -> bytes:
    """Pickles a value that may hold the user's own code. Raises `BadInput` if it cannot be sent to a worker."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, each: Any) -> Any:
            return super().reducer_override(each) if (ours := reduced(each)) is NotImplemented else ours

    stream = io.BytesIO()
    try:
        Pickler(stream).dump(value)
    except Exception as error:
        raise BadInput(f"it cannot be sent to a worker: {error}") from None
    return stream.getvalue()


_loaded = functools.cache(pickle.loads)


def _unpickled(pickled: bytes) -> Any:
    return _loaded(pickled)


class Sendable:
    """Stands for a value in a job that plain `pickle` writes. In the worker it turns into the value itself."""

    def __init__(self, value: object) -> None:
        self._pickled = dumps(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._pickled,)
