"""Turns a `kind` into a class, and says which source a class or function rests on.

A user's file is read once and run from memory, in the driver and in every worker. An edit during a sweep
therefore cannot put new behaviour under an old key.
"""

import builtins
import contextlib
import functools
import hashlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from orchestrator import keys
from orchestrator.api import BadInput
from orchestrator.plugins import imports
from orchestrator.plugins.imports import Finder, Source

_PREFIX = "benchgrid_plugin_"


@dataclass(frozen=True)
class Plugin(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """A user's module and the neighbours that it imports, as a package named after their content."""

    package: str
    modules: Mapping[str, Source]

    @classmethod
    def read(cls, folder: Path, module: str, path: Path) -> "Plugin":
        """Reads the module at `path`, and every module in `folder` that it imports, directly or not."""
        find = functools.partial(imports.read_beside, folder)
        found = imports.reachable(module, Source(path, path.read_bytes()), find, with_parents=True, at_run_time=True)
        identity = {name: [str(source.path), _sha256(source)] for name, source in found.items()}
        return cls(_PREFIX + keys.digest(identity), found)

    def install(self) -> None:
        """Makes the plug-in's package importable in this process."""
        if self.package not in installed:
            installed[self.package] = self
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != self.package:
            return None
        if module and not self._has(module):
            # Python would otherwise look on disk, and run a file that no key has hashed.
            raise ModuleNotFoundError(f"No module named {module!r}", name=name)
        source = self.modules.get(module)
        is_package = source is None or source.path.name == "__init__.py"
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        if source := self.modules.get(module.__name__.partition(".")[2]):
            module.__file__ = str(source.path)
            if source.path.name == "__init__.py":
                module.__path__ = [str(source.path.parent)]
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            exec(compile(source.content, source.path, "exec", dont_inherit=True), vars(module))  # noqa: S102

    def _has(self, module: str) -> bool:
        """Whether the name is one of the plug-in's modules, or a folder without `__init__.py` that holds some."""
        return module in self.modules or any(name.startswith(f"{module}.") for name in self.modules)

    def _is_own(self, name: str, members: Sequence[str], importer: object) -> bool:
        """Whether an import statement in the plug-in means one of its own modules, and not an installed one."""
        if any(self._has(f"{name}.{member}") for member in members):
            return True
        # A file that imports its own name means the installed library that it wraps, if there is one.
        if importer == f"{self.package}.{name}" and "." not in name:
            return name not in sys.modules and importlib.util.find_spec(name) is None
        return name in self.modules or ("." in name and self._has(name))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Sends `import helper` to this plug-in's own `helper`, so that two plug-ins can each have one."""
        if level or not self._is_own(name, fromlist or (), (globals or {}).get("__name__")):
            imported = __import__(name, globals, locals, fromlist, level)
            return self._importlib() if imported is importlib else imported
        imported = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        # A package that is still being imported is not yet an attribute of its parent.
        return imported if fromlist else sys.modules[f"{self.package}.{name.partition('.')[0]}"]

    def _importlib(self) -> ModuleType:
        """Python's `importlib`, but with an `import_module` that finds this plug-in's own modules too."""

        def import_module(name: str, package: str | None = None) -> ModuleType:
            absolute = importlib.util.resolve_name(name, package)
            return importlib.import_module(f"{self.package}.{absolute}" if self._has(absolute) else absolute)

        module = ModuleType("importlib")
        vars(module).update(import_module=import_module, __getattr__=functools.partial(getattr, importlib))
        return module


installed: dict[str, Plugin] = {}
"""By package name, the plug-ins that this process can import."""


def entry_points(group: str) -> dict[str, str]:
    """By name, the `module:Name` targets that installed packages register under `benchgrid.GROUP`."""
    return {point.name: point.value for point in importlib.metadata.entry_points(group=f"benchgrid.{group}")}


def load(target: str, folder: Path | None) -> object:
    """Imports and gives the object that `file.py:Name` or `module:Name` names. Raises `BadInput` if it cannot.

    A file is relative to `folder`, and a module is sought there before the installed ones. Without `folder`, only
    installed modules are found.
    """
    place, _, attribute = target.rpartition(":")
    plugin = None
    if folder and place.endswith(".py"):
        path = (folder / os.path.expanduser(place)).resolve()
        if not path.is_file():
            raise BadInput(f"{path} does not exist (paths are relative to the experiment file)")
        module = path.stem.replace(".", "_")
        plugin = Plugin.read(path.parent, module, path)
    elif folder and (source := imports.read_beside(folder, place)):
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


def load_function(target: str, folder: Path) -> Callable[..., Any]:
    """The function that `./file.py:name` or `module:name` names, relative to `folder`. Raises `BadInput` if none.

    Put it in a `Step`'s `settings`, and its code becomes part of the step's key.
    """
    if not callable(found := load(target, folder)):
        raise BadInput(f"{target} is not a function")
    return found


def is_named_in_plug_in(function: Any) -> bool:
    """Whether a worker can import the function or class by its name, from one of the user's files."""
    module = str(getattr(function, "__module__", ""))
    is_plug_in = module.partition(".")[0] in installed
    return is_plug_in and getattr(sys.modules[module], getattr(function, "__qualname__", ""), None) is function


def describe(error: BaseException) -> str:
    """An exception in one line, with the place in a plug-in where it arose, if any."""
    files = {str(source.path) for plugin in installed.values() for source in plugin.modules.values()}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


@contextlib.contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Turns an exception in the block into `BadInput` that names a place in the experiment file.

    This is for faults in a plug-in or its data that are met before any work starts.
    """
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None
    except Exception as error:
        is_plain_message = type(error) is OSError and not error.errno
        raise BadInput(f"{place}: {error if is_plain_message else describe(error)}") from error


def _sha256(source: Source) -> str:
    return hashlib.sha256(source.content).hexdigest()


installed_sources: dict[str, Source] = {}
"""The installed modules that keys rest on, as this process first read them."""


def _installed_source(module: str) -> Source | None:
    """The source of a module of an installed package, read once and then kept in `installed_sources`."""
    top = importlib.import_module(module.partition(".")[0])
    folder = Path(next(iter(top.__path__)) if hasattr(top, "__path__") else top.__file__ or "").parent
    if module not in installed_sources and (source := imports.read(folder, module)):
        installed_sources[module] = source
    return installed_sources.get(module)


def finder_for(module: str, *, with_benchgrid: bool) -> tuple[str, Finder]:
    """A pair: the module's name without any plug-in's prefix, and a `Finder` for the sources of its own package.

    With `with_benchgrid`, the finder knows Benchgrid's packages too.
    """
    package, _, within = module.partition(".")
    plugin = installed.get(package)

    def find(name: str) -> Source | None:
        if plugin and name in plugin.modules:
            return plugin.modules[name]
        top = name.partition(".")[0]
        if (top == package and not plugin) or (with_benchgrid and top in imports.PACKAGES):
            return _installed_source(name)
        return None

    return within if plugin else module, find


@functools.cache
def agent_code(module: str, *, at_run_time: bool = False) -> frozenset[tuple[str, str]]:
    """The name and SHA-256 of an agent's module, and of each module of its own package that it imports in turn.

    `at_run_time` adds those that only `import_module` or `import *` reaches. Raises `BadInput` if the module has no
    source file.
    """
    start, find = finder_for(module, with_benchgrid=False)
    if module == "__main__" or not (source := find(start)):
        raise BadInput(f"the source of {module} cannot be found; define agents and steps in a file of their own")
    is_plugin = module.partition(".")[0] in installed
    found = imports.reachable(start, source, find, with_parents=is_plugin, at_run_time=at_run_time)
    return frozenset((name, _sha256(source)) for name, source in found.items())


def require_same_code(expected: Sequence[tuple[str, bytes]]) -> None:
    """Raises `RuntimeError` unless each installed module in `expected` has here the content that the driver hashed."""
    for module, content in expected:
        source = _installed_source(module)
        if source is None or source.content != content:
            raise RuntimeError(f"this worker's {module} differs from the driver's; run the command again")
