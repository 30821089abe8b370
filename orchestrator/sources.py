"""Finds the Python files that a module uses, by reading its imports. Nothing is run."""

import ast
import importlib.util
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.api import BadInput

BENCHGRID = Path(__file__).parent.parent
PACKAGES = ("actors", "environments", "orchestrator")


class Source(NamedTuple):
    path: Path
    content: bytes


Finder = Callable[[str], Source | None]


def module_file(folder: Path, module: str) -> Path | None:
    base = folder.joinpath(*module.split("."))
    return next((path for path in (base / "__init__.py", base.parent / f"{base.name}.py") if path.is_file()), None)


def read(folder: Path, module: str) -> Source | None:
    path = module_file(folder, module)
    return Source(path, path.read_bytes()) if path else None


def read_beside(folder: Path, module: str) -> Source | None:
    """A module of the user's own. It never stands in for the standard library or for Benchgrid."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or (top in PACKAGES and module_file(BENCHGRID, module)):
        return None
    return read(folder, module)


def parents(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]


def imports(module: str, source: Source) -> Iterator[str]:
    """Every name that may be a module, from imports at any depth of the file."""
    try:
        tree = ast.parse(source.content, source.path)
    except SyntaxError as error:
        raise BadInput(f"{source.path}, line {error.lineno}: {error.msg}") from None
    package = module if source.path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            # A stand-in root lets a plug-in's top-level file use relative imports too.
            relative = "." * node.level + (node.module or "")
            try:
                base = importlib.util.resolve_name(relative, f"_.{package}".rstrip("."))
            except ImportError:
                continue
            base = base[2:] if node.level else base
            yield from filter(None, [base, *(f"{base}.{alias.name}".lstrip(".") for alias in node.names)])


def reachable(module: str, source: Source, find: Finder, *, with_parents: bool = False) -> dict[str, Source]:
    """The module, and those that `find` knows among the ones that it imports, directly or not."""
    found = {module: source}
    unread = [module]
    while unread:
        current = unread.pop()
        names = [current, *imports(current, found[current])]
        if with_parents:
            names += [parent for name in names for parent in parents(name)]
        for name in dict.fromkeys(names):
            if name not in found and (imported := find(name)):
                found[name] = imported
                unread.append(name)
    return found
