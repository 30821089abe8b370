"""Digests of source code that ignore comments, docstrings and layout, and are the same on every Python."""

import ast
import functools
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from actors.folders import files_under
from orchestrator import keys
from orchestrator.api import File

_READERS_OF_DOCSTRINGS = {
    *("__doc__", "getdoc", "getsource", "doctest"),
    # These show a class's docstring to a model, as part of a schema or a prompt.
    *("model_json_schema", "json_schema", "response_format", "text_format", "response_model", "output_type"),
    *("with_structured_output", "dspy"),
}
_UNIMPORTANT_FIELDS = {"ctx", "kind", "type_comment", "type_ignores"}
_LEXERS = {".m": "octave", ".lua": "lua", ".cs": "csharp", ".java": "java"}


@functools.lru_cache(maxsize=512)
def parsed(content: bytes) -> ast.Module:
    """The syntax tree of a Python file. Callers share it, and must not change it."""
    return ast.parse(content)


@functools.lru_cache(maxsize=512)
def nodes(content: bytes) -> tuple[ast.AST, ...]:
    """Every node of a Python file's syntax tree. Walking a tree takes longer than parsing it, so this is kept too."""
    return tuple(ast.walk(parsed(content)))


def _names_in(content: bytes) -> Iterator[str | None]:
    """Every variable, attribute, keyword and imported name that the code mentions, and the names given to `getattr`."""
    for node in nodes(content):
        match node:
            case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name):
                yield name
            case ast.keyword():
                yield node.arg
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(str() as name), *_]):
                yield name


def reads_docstrings(contents: Iterable[bytes]) -> bool:
    """Whether one of these Python files may use a docstring as data, for example as a judge's prompt."""
    suspects = (content for content in contents if any(name.encode() in content for name in _READERS_OF_DOCSTRINGS))
    return any(not _READERS_OF_DOCSTRINGS.isdisjoint(_names_in(content)) for content in suspects)


def _is_docstring(node: object) -> bool:
    """Whether a node is a string that stands as a statement of its own. One that holds a doctest counts as code."""
    match node:
        case ast.Expr(ast.Constant(str() as text)):
            return ">>>" not in text
    return False


def _joined(parts: list[ast.expr]) -> list[ast.expr]:
    """The parts of an f-string with adjacent texts merged, since versions of Python split them differently."""
    merged: list[ast.expr] = []
    for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, ast.Constant)):
        if not is_text:
            merged += run
        elif text := "".join(ast.literal_eval(part) for part in run):
            merged.append(ast.Constant(text))
    return merged


def _as_json(node: Any, keep_docstrings: bool) -> Any:
    """A syntax tree without its positions, and without the empty fields that newer versions of Python add."""
    if isinstance(node, list):
        return [_as_json(item, keep_docstrings) for item in node if keep_docstrings or not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return [type(node.value).__name__, hex(node.value) if type(node.value) is int else ascii(node.value)]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.JoinedStr):
        node = ast.JoinedStr(_joined(node.values))
    fields = {"": type(node).__name__}
    for name, value in ast.iter_fields(node):
        if name not in _UNIMPORTANT_FIELDS and (converted := _as_json(value, keep_docstrings)) not in (None, []):
            fields[name] = converted
    return fields


@functools.lru_cache(maxsize=512)
def of_python(content: bytes, *, keep_docstrings: bool = False) -> str:
    try:
        return keys.digest(_as_json(parsed(content), keep_docstrings))
    except (SyntaxError, ValueError, RecursionError):
        # A step's `sources` may hold a broken program on purpose, or one for another version of Python.
        return File.of(content).digest


@functools.lru_cache(maxsize=512)
def _without_comments(content: bytes, language: str) -> str:
    """The digest of code in another language, without its comments, its indentation and its empty lines."""
    from pygments.lexers import get_lexer_by_name
    from pygments.token import Comment, String

    kept, line_so_far = [], ""
    for kind, text in get_lexer_by_name(language).get_tokens(content.decode("latin-1")):
        # Lexers also give the name of comment to C#'s directives and to Octave's tests, which start with `%!`.
        is_comment = kind in Comment and kind not in Comment.Preproc and not text.lstrip().startswith("%!")
        # A lexer can misread a quote, such as MATLAB's transpose, and then take the code after it for a comment.
        follows_quote = "'" in line_so_far or '"' in line_so_far
        line_so_far = (line_so_far + text).rpartition("\n")[2]
        if is_comment and not follows_quote:
            kept.append("\n" if "\n" in text else " ")
        else:
            kept.append(ascii(text) if kind in String else text)
    return keys.digest([line.strip() for line in "".join(kept).split("\n") if line.strip()])


def of_path(path: Path, *, keep_docstrings: bool = False) -> str:
    """The digest of a file or folder, in which Python, MATLAB, Lua, C# and Java count without comments and layout.

    Any other file counts to the byte.
    """
    if path.is_dir():
        files = files_under(path).items()
        return keys.digest({name: of_path(file, keep_docstrings=keep_docstrings) for name, file in files})
    if path.suffix == ".py":
        return of_python(path.read_bytes(), keep_docstrings=keep_docstrings)
    if path.suffix in _LEXERS:
        return _without_comments(path.read_bytes(), _LEXERS[path.suffix])
    return File.at(path).digest
