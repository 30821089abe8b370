"""Users' Jinja templates, which run in Jinja's sandbox."""

import functools
from collections.abc import Mapping
from typing import Any

import jinja2
import jinja2.meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

_HOW_TO_ESCAPE = "Where `{{` or `{%` is meant as text, as in LaTeX, put it between {% raw %} and {% endraw %}."
# `{#` is too common in LaTeX and in code to start a comment.
_JINJA = ImmutableSandboxedEnvironment(
    undefined=jinja2.StrictUndefined, keep_trailing_newline=True, comment_start_string="\0#", comment_end_string="#\0"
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


@functools.cache
def _compiled(template: str) -> jinja2.Template:
    return _JINJA.from_string(template)


def render(template: str, values: Mapping[str, Any]) -> str:
    """The template's text for these values, which are never read as templates. Raises `ValueError` if it fails."""
    try:
        return _compiled(template).render(values)
    except Exception as error:
        raise ValueError(f"{error}") from None
