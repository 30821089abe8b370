"""Finds the Python files that a module uses, by reading its imports. Nothing is run."""

import ast
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.api import BadInput

BENCHGRID = Path(__file__).parents[2]
"""The folder that holds Benchgrid's `PACKAGES`: the checkout, or site-packages."""
PACKAGES = ("actors", "environments", "orchestrator")
SCRIPT_SUFFIXES = {".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".lua", ".m", ".r", ".jl", ".jar"}


class Source(NamedTuple):
    """A module's file, with its content as it was read."""

    path: Path
    content: bytes


Finder = Callable[[str], Source | None]
"""Gives a module's source by its dotted name, or None for a module that is not to be followed."""


def module_file(folder: Path, module: str) -> Path | None:
    """The file of a dotted module name under `folder`, if there is one."""
    base = folder.joinpath(*module.split("."))
    return next((path for path in (base / "__init__.py", base.parent / f"{base.name}.py") if path.is_file()), None)


def read(folder: Path, module: str) -> Source | None:
    path = module_file(folder, module)
    return Source(path, path.read_bytes()) if path else None


def read_beside(folder: Path, module: str) -> Source | None:
    """The source of the user's module under `folder`, or None if there is none.

    Also None if the name is taken by the standard library or by Benchgrid.
    """
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or (top in PACKAGES and module_file(BENCHGRID, module)):
        return None
    return read(folder, module)


def parents(module: str) -> list[str]:
    """The packages that hold a module, outermost first: `a` and `a.b` for `a.b.c`."""
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]


def _tree(source: Source) -> ast.Module:
    try:
        return ast.parse(source.content, source.path)
    except SyntaxError as error:
        raise BadInput(f"{source.path}, line {error.lineno}: {error.msg}") from None


def _absolute(name: str, module: str, source: Source) -> str | None:
    """Resolves a name that may start with dots, as written in `module`. None if it leads above the top package."""
    if not name.startswith("."):
        return name
    package = module if source.path.name == "__init__.py" else module.rpartition(".")[0]
    try:
        # A stand-in root lets a plug-in's top-level file use relative imports too.
        return importlib.util.resolve_name(name, f"_.{package}".rstrip("."))[2:]
    except ImportError:
        return None


def base_of(node: ast.ImportFrom, module: str, source: Source) -> str | None:
    """The module that a `from ... import` statement names."""
    return _absolute("." * node.level + (node.module or ""), module, source)


def imports(module: str, source: Source) -> Iterator[str]:
    """Every name that may be a module, from import statements at any depth of the file. Agents' keys depend on this."""
    for node in ast.walk(_tree(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (base := base_of(node, module, source)) is not None:
            yield from filter(None, [base, *(f"{base}.{alias.name}".lstrip(".") for alias in node.names)])


def _submodules(package: str, folder: Path) -> Iterator[str]:
    """The dotted names of a package and of all the modules in it."""
    for path in sorted(folder.rglob("*.py")):
        parts = [part for part in path.relative_to(folder).with_suffix("").parts if part != "__init__"]
        if all(part.isidentifier() for part in parts):
            yield ".".join([package, *parts])


def _named_by(argument: ast.expr, module: str, source: Source) -> Iterator[str]:
    """The modules that this argument of `import_module` may name. A computed name may be any in its package."""
    match argument:
        case ast.Constant(str() as name):
            yield from filter(None, [_absolute(name, module, source)])
            return
        case ast.JoinedStr([ast.Constant(str() as start), *_]) | ast.BinOp(ast.Constant(str() as start)):
            package = start.partition(".")[0] or module.partition(".")[0]
        case _:
            package = module.partition(".")[0]
    depth = module.count(".")
    if source.path.name == "__init__.py":
        depth += 1
    if package.isidentifier():
        yield from _submodules(package, source.path.parents[depth] / package)


def run_time_imports(module: str, source: Source, find: Finder) -> Iterator[str]:
    """The modules that no import statement names: those of `import_module`, and the submodules behind `import *`."""
    if not (b"import_module" in source.content or b"__import__" in source.content or b"import *" in source.content):
        return
    for node in ast.walk(_tree(source)):
        match node:
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), [argument, *_]):
                if called in ("import_module", "__import__"):
                    yield from _named_by(argument, module, source)
            case ast.ImportFrom(names=[ast.alias("*")]):
                if (base := base_of(node, module, source)) and (package := find(base)):
                    texts = (each.value for each in ast.walk(_tree(package)) if isinstance(each, ast.Constant))
                    yield from (f"{base}.{text}" for text in texts if isinstance(text, str) and text.isidentifier())


def reachable(
    module: str, source: Source, find: Finder, *, with_parents: bool = False, at_run_time: bool = False
) -> dict[str, Source]:
    """By name, the module and all that it imports, directly or not, as far as `find` knows them.

    `with_parents` adds the packages that hold those modules, and `at_run_time` adds their `run_time_imports`.
    """
    found = {module: source}
    unread = [module]
    while unread:
        current = unread.pop()
        names = [current, *imports(current, found[current])]
        if at_run_time:
            names += run_time_imports(current, found[current], find)
        if with_parents:
            names += [parent for name in names for parent in parents(name)]
        for name in dict.fromkeys(names):
            if name not in found and (imported := find(name)):
                found[name] = imported
                unread.append(name)
    return found


def with_neighbours(path: Path) -> list[Path]:
    """A file and, if it is a Python script, the files beside it that it imports, directly or not.

    Raises `BadInput` if one of those is not valid Python.
    """
    if path.suffix != ".py":
        return [path]
    find = functools.partial(read_beside, path.parent)
    found = reachable(path.stem, Source(path, path.read_bytes()), find, with_parents=True)
    return [source.path for source in found.values()]
