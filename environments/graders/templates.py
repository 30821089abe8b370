"""Users' Jinja templates, which run in Jinja's sandbox."""

import functools
from collections.abc import Mapping
from typing import Any

import jinja2
import jinja2.meta
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

_HOW_TO_ESCAPE = "Where `{{` or `{%` is meant as text, as in LaTeX, put it between {% raw %} and {% endraw %}."


class _Absent(jinja2.StrictUndefined):
    """A value that a row lacks. Showing it is an error, but `{% if hint %}` may ask whether it is there."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


# `{#` is too common in LaTeX and in code to start a comment.
_JINJA = ImmutableSandboxedEnvironment(
    undefined=_Absent, keep_trailing_newline=True, comment_start_string="\0#", comment_end_string="#\0"
)


@functools.cache
def variables_of(template: str) -> frozenset[str]:
    """The names that a template takes from its row. Raises `ValueError` if it is malformed."""
    try:
        _compiled(template)
        return frozenset(jinja2.meta.find_undeclared_variables(_JINJA.parse(template)))
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(
            f"not a valid template, at its line {error.lineno}: {error.message} {_HOW_TO_ESCAPE}"
        ) from None
    except RecursionError:
        raise ValueError("not a valid template: it is nested too deeply") from None


@functools.cache
def columns_of(template: str) -> frozenset[str]:
    """A template's variables, with each `row["Any name"]` as that name. `row` is left only if it is used otherwise."""
    if "row" not in (variables := variables_of(template)):
        return variables
    tree, names = _JINJA.parse(template), []
    for lookup in tree.find_all((nodes.Getitem, nodes.Getattr)):
        if isinstance(lookup, nodes.Getattr) and _is_row(lookup.node) and not hasattr(dict, lookup.attr):
            names.append(lookup.attr)
        elif isinstance(lookup, nodes.Getitem) and _is_row(lookup.node) and isinstance(lookup.arg, nodes.Const):
            names.append(str(lookup.arg.value))
    is_used_otherwise = sum(map(_is_row, tree.find_all(nodes.Name))) > len(names)
    return (variables if is_used_otherwise else variables - {"row"}).union(names)


def _is_row(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Name) and node.name == "row"


@functools.cache
def _compiled(template: str) -> jinja2.Template:
    return _JINJA.from_string(template)


def render(template: str, values: Mapping[str, Any]) -> str:
    """The template's text for these values, which are never read as templates. Raises `ValueError` if it fails."""
    try:
        return _compiled(template).render(values)
    except Exception as error:
        raise ValueError(f"{error}") from None
