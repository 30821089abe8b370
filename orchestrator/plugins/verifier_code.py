"""Finds the files whose code can change a verifier step's result. The step's key hashes these, and no others."""

import ast
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.api import BadInput
from orchestrator.plugins import code_digests, imports, loading
from orchestrator.plugins.imports import Finder, Source

_PLUMBING = (
    "orchestrator",
    *("actors.clock", "actors.folders", "actors.programs", "actors.resource", "actors.sandbox"),
    *("actors.licences.holding", "actors.licences.ledger"),
)
"""The modules and packages that carry a step's work without deciding its result."""


class StepCode(NamedTuple):
    digests: dict[str, str]
    """By the name of each module or file."""
    scripts: list[Path]
    """The programs beside those modules that the code names, and so may run by path."""


def _is_plumbing(module: str) -> bool:
    return any(module == name or module.startswith(f"{name}.") for name in _PLUMBING)


def _homes(package: str, name: str, find: Finder) -> list[str]:
    """The modules that `from package import name` takes code from."""
    source, submodule = find(package), f"{package}.{name}".lstrip(".")
    if source is None:
        return [submodule]
    if source.path.name != "__init__.py":
        return [package]
    tree = code_digests.parsed(source.content)
    imported_from = [
        imports.base_of(node, package, source)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and name in (alias.asname or alias.name for alias in node.names)
    ]
    # Benchgrid's own packages pass names on unchanged. A user's `__init__` may also fill or patch them.
    if package.partition(".")[0] in imports.PACKAGES and imported_from and imported_from[0] not in (None, package):
        return _homes(imported_from[0] or "", name, find)
    defines_it = any(
        (isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and node.name == name)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name)
        for node in ast.walk(tree)
    )
    is_only_the_submodule = find(submodule) and not defines_it and set(imported_from) <= {package}
    return [submodule] if is_only_the_submodule else [package, submodule]


def _uses_parents(tree: ast.Module, dotted: set[str], top: str) -> bool:
    """Whether code that says `import top.sub` uses `top` for anything but to reach one of the `dotted` modules."""
    uses = sum(isinstance(node, ast.Name) and node.id == top for node in ast.walk(tree))
    chains = (ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return uses > sum(chain in dotted and chain.startswith(f"{top}.") for chain in chains)


def _imported(module: str, source: Source, find: Finder) -> Iterator[str]:
    """The modules whose code this one uses. A package's `__init__` does not count for the sake of a submodule."""
    tree = code_digests.parsed(source.content)
    aliases = [alias for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    dotted = {alias.name for alias in aliases if "." in alias.name and not alias.asname}
    yield from (alias.name for alias in aliases)
    for name in dotted:
        if find(name) and _uses_parents(tree, dotted, name.partition(".")[0]):
            yield from imports.parents(name)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (base := imports.base_of(node, module, source)) is not None:
            yield from (home for alias in node.names for home in _homes(base, alias.name, find))
    yield from imports.run_time_imports(module, source, find)


def _scripts_named(source: Source) -> list[Path]:
    """The scripts that a module finds through its `__file__`, by one string or by a folder's name and a file's."""
    if b"__file__" not in source.content:
        return []
    nodes = ast.walk(code_digests.parsed(source.content))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    names = sorted(text.strip("/") for text in texts if len(text) < 200 and text.isprintable())
    scripts = [name for name in names if Path(name).suffix.lower() in imports.SCRIPT_SUFFIXES]
    folders = [folder for name in ["", *names] if scripts and (folder := source.path.parent / name).is_dir()]
    return [path for folder in folders for name in scripts if (path := folder / name).is_file()]


@functools.cache
def _modules(module: str) -> dict[str, Source]:
    start, find = loading.finder_for(module, with_benchgrid=True)
    if module == "__main__" or not (source := find(start)):
        raise BadInput(f"the source of {module} cannot be found; define agents and steps in a file of their own")
    found, unread = {start: source}, [start]
    while unread:
        current = unread.pop()
        for name in _imported(current, found[current], find):
            if name not in found and not _is_plumbing(name) and (imported := find(name)):
                found[name] = imported
                unread.append(name)
    return found


def _with_neighbours(path: Path) -> list[Path]:
    try:
        return imports.with_neighbours(path)
    except BadInput:
        return [path]  # It is not valid Python, and counts to the byte.


def step_code(modules: Iterable[str], listed: Iterable[Path]) -> StepCode:
    """The code of a step whose function and resource are in those modules, and whose `sources` are `listed`."""
    found = {name: source for module in modules for name, source in _modules(module).items()}
    keep_docstrings = code_digests.reads_docstrings(source.content for source in found.values())
    digests = {
        name: code_digests.of_python(source.content, keep_docstrings=keep_docstrings) for name, source in found.items()
    }
    named = [script for source in found.values() for script in _scripts_named(source)]
    hashed = {source.path for source in found.values()}
    listed = list(listed)
    reached = dict.fromkeys(file for path in [*named, *listed] for file in _with_neighbours(path))
    scripts = [path for path in reached if path not in hashed and not any(map(path.is_relative_to, listed))]
    for path in [*listed, *scripts]:
        name = path.name
        while name in digests:
            name += "'"
        digests[name] = code_digests.of_path(path, keep_docstrings=keep_docstrings)
    return StepCode(digests, scripts)
