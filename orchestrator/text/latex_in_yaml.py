"""Finds LaTeX that YAML would change in silence: between double quotes, `\\boxed` starts with a backspace."""

import re

import yaml

from orchestrator.api import BadInput

HOW_TO_WRITE_IT = "For LaTeX, use 'single quotes' or a `|` block, or double each backslash."
_ESCAPE = re.compile(r"\\(?:[A-Za-z]+|.)", re.DOTALL)
_COMMAND = re.compile(
    # No prompt wants a bell, a backspace, an escape, a form feed, a vertical tab or a line separator before a letter.
    r"\\[abefvLNP][A-Za-z]+"
    # This one is a no-break space.
    r"|\\_"
    # A tab, a new line or a return is often meant, so only these commands count.
    r"|\\(text(bf|it|rm)?|times|theta|therefore|to|top|tanh?|tau|tfrac|tilde|triangle|neq|nabla|notin|right(arrow)?|rho|r(angle|ceil|floor))"
)


def require_latex_intact(text: str, name: str) -> None:
    """Raises `BadInput` if a double-quoted value in the YAML text holds a LaTeX command that reads as an escape."""
    if "\\" not in text:
        return
    for token in yaml.scan(text, yaml.SafeLoader):
        if isinstance(token, yaml.ScalarToken) and token.style == '"':
            written = text[token.start_mark.index : token.end_mark.index]
            if command := next(filter(_COMMAND.fullmatch, _ESCAPE.findall(written)), None):
                raise BadInput(
                    f"{name}, line {token.start_mark.line + 1}: between double quotes, YAML reads the start of "
                    f"{command} as a control character. {HOW_TO_WRITE_IT}"
                )
