"""Turns a `kind` into a class, and says which source a class or function rests on.

A user's file is read once and run from memory, in the driver and in every worker. An edit during a sweep
therefore cannot put new behaviour under an old key.
"""

import builtins
import functools
import hashlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.metadata
import os
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from orchestrator import keys, sources
from orchestrator.api import BadInput
from orchestrator.sources import Source

_PREFIX = "benchgrid_plugin_"


@dataclass(frozen=True)
class Plugin(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """A user's module and the neighbours that it imports, as a package named after their content."""

    package: str
    modules: Mapping[str, Source]

    @classmethod
    def read(cls, folder: Path, module: str, path: Path) -> "Plugin":
        find = functools.partial(sources.read_beside, folder)
        found = sources.reachable(module, Source(path, path.read_bytes()), find, with_parents=True)
        identity = {name: [str(source.path), _sha256(source)] for name, source in found.items()}
        return cls(_PREFIX + keys.digest(identity), found)

    def install(self) -> None:
        if self.package not in installed:
            installed[self.package] = self
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != self.package or (module and module not in self.modules and not self._holds_others(module)):
            return None
        source = self.modules.get(module)
        is_package = source is None or source.path.name == "__init__.py"
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        if source := self.modules.get(module.__name__.partition(".")[2]):
            module.__file__ = str(source.path)
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            exec(compile(source.content, source.path, "exec", dont_inherit=True), vars(module))  # noqa: S102

    def _holds_others(self, module: str) -> bool:
        return any(name.startswith(f"{module}.") for name in self.modules)

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Sends `import helper` to this plug-in's own `helper`, so that two plug-ins can each have one."""
        wanted = [name, *(f"{name}.{member}" for member in fromlist or ())]
        # A file named after the library that it wraps means the library.
        itself = (globals or {}).get("__name__") == f"{self.package}.{name}"
        if level or itself or not any(module in self.modules for module in wanted):
            return __import__(name, globals, locals, fromlist, level)
        imported = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        return imported if fromlist else getattr(imported, name.partition(".")[0])


installed: dict[str, Plugin] = {}


def entry_points(group: str) -> dict[str, str]:
    return {point.name: point.value for point in importlib.metadata.entry_points(group=f"benchgrid.{group}")}


def load(target: str, folder: Path | None) -> object:
    """What `file.py:Name` or `module:Name` names. A module is sought in `folder` before the installed ones."""
    place, _, attribute = target.rpartition(":")
    plugin = None
    if folder and place.endswith(".py"):
        path = (folder / os.path.expanduser(place)).resolve()
        if not path.is_file():
            raise BadInput(f"{path} does not exist (paths are relative to the experiment file)")
        module = path.stem.replace(".", "_")
        plugin = Plugin.read(path.parent, module, path)
    elif folder and (source := sources.read_beside(folder, place)):
        module = place
        plugin = Plugin.read(folder, module, source.path)
    if plugin:
        plugin.install()
    try:
        loaded = importlib.import_module(f"{plugin.package}.{module}" if plugin else place)
    except (Exception, SystemExit) as error:
        raise BadInput(f"importing {place} failed: {describe(error)}") from error
    if not hasattr(loaded, attribute):
        raise BadInput(f"{place} defines no {attribute!r}")
    return getattr(loaded, attribute)


def describe(error: BaseException) -> str:
    """An exception in one line, with the place in a plug-in where it arose, if any."""
    files = {str(source.path) for plugin in installed.values() for source in plugin.modules.values()}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def _sha256(source: Source) -> str:
    return hashlib.sha256(source.content).hexdigest()


installed_sources: dict[str, Source] = {}
"""The installed modules that keys rest on, as this process first read them."""


def _installed_source(module: str) -> Source | None:
    top = importlib.import_module(module.partition(".")[0])
    folder = Path(next(iter(top.__path__)) if hasattr(top, "__path__") else top.__file__ or "").parent
    if module not in installed_sources and (source := sources.read(folder, module)):
        installed_sources[module] = source
    return installed_sources.get(module)


@functools.cache
def code(module: str, *, with_benchgrid: bool) -> Mapping[str, str]:
    """The digest of each file that a module rests on: its own package's, and Benchgrid's if asked."""
    package, _, within = module.partition(".")
    plugin = installed.get(package)

    def find(name: str) -> Source | None:
        if plugin and name in plugin.modules:
            return plugin.modules[name]
        top = name.partition(".")[0]
        if (top == package and not plugin) or (with_benchgrid and top in sources.PACKAGES):
            # The root re-exports the commands too, which no step uses.
            return _installed_source("orchestrator.api" if name == "orchestrator" else name)
        return None

    start = within if plugin else module
    if module == "__main__" or not (source := find(start)):
        raise BadInput(f"the source of {module} cannot be found; define agents and steps in a file of their own")
    found = sources.reachable(start, source, find)
    if plugin:
        found |= sources.reachable(start, source, plugin.modules.get, with_parents=True)
    return {name: _sha256(source) for name, source in found.items()}


def require_same_code(expected: Sequence[tuple[str, bytes]]) -> None:
    """Refuses a worker whose installed modules differ from those that the driver hashed."""
    for module, content in expected:
        source = _installed_source(module)
        if source is None or source.content != content:
            raise RuntimeError(f"this worker's {module} differs from the driver's; run the command again")
