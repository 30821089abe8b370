"""Takes files out of a reply's code fences, for an agent that has no workspace to write them in."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from markdown_it import MarkdownIt
from pygments.lexers import find_lexer_class_by_name
from pygments.util import ClassNotFound

_NAME = r"(?:\./)?((?:[\w-][\w.-]*/)*[\w-][\w.-]*\.[A-Za-z][A-Za-z0-9]{0,9})"
_ANY_NAME = re.compile(rf"(?<![\w./-]){_NAME}(?![\w(/-])")
_COMMENT_WITH_NAME = re.compile(rf"\s*(?:--|//|#|%|;)+\s*(?i:file(?:name)?:?\s*)?{_NAME}\s*")
_HEADING_WITH_NAME = re.compile(rf"[\W\d]*(?i:file(?:name)?\W+)?{_NAME}[*_`'\":\s]*(?:\(.*\)\W*)?")
_DEFINITIONS = {
    ".m": re.compile(r"\A(?:\s*[%#].*\n|\s*\n)*+\s*function\s+(?:[^=(\n]*=\s*)?(\w+)"),
    ".cs": re.compile(r"\bclass\s+(\w+)"),
    ".java": re.compile(r"\bclass\s+(\w+)"),
}
"""By suffix, what a file in that language is named after."""
_LONGEST_LABEL = 300
_PROSE = ("", "text", "txt", "plain", "plaintext")


class _Fence(NamedTuple):
    info: str
    """What follows the opening backticks."""
    label: str
    """The last line of the heading or paragraph before it."""
    code: str

    @property
    def language(self) -> str:
        return re.split(r"[\s:{]", self.info.lower())[0]


def _fences(reply: str) -> Iterator[_Fence]:
    label = ""
    for token in MarkdownIt("commonmark").disable(["html_block", "inline"]).parse(reply):
        if token.type == "inline":
            label = token.content.rpartition("\n")[2][-_LONGEST_LABEL:]
        elif token.type == "fence":
            yield _Fence(token.info.strip()[:_LONGEST_LABEL], label, token.content)
            label = ""


def _suits(fence: _Fence, name: str) -> bool:
    """Whether the fence's language, if it states one that is known, is that of a file so named."""
    if fence.language in _PROSE:
        return True
    try:
        patterns = find_lexer_class_by_name(fence.language).filenames
    except ClassNotFound:
        return fence.language == name.rpartition(".")[2].lower()
    return any(fnmatch.fnmatch(PurePosixPath(name).name, pattern) for pattern in patterns)


def _expected_as(name: str, expected: Sequence[str]) -> str | None:
    """A reply may leave out an expected file's folders, or put the project's own folder before them."""
    alike = [each for each in expected if f"/{each}".endswith(f"/{name}") or name.endswith(f"/{each}")]
    return name if name in expected else alike[0] if len(alike) == 1 else None


def _stated_name(fence: _Fence, expected: Sequence[str]) -> str | None:
    first_line = fence.code.partition("\n")[0][:_LONGEST_LABEL]
    found = _ANY_NAME.search(fence.info) or _COMMENT_WITH_NAME.fullmatch(first_line)
    if found := found or _HEADING_WITH_NAME.fullmatch(fence.label):
        return _expected_as(found[1], expected) or (found[1] if _suits(fence, found[1]) else None)
    return None


def _defined_name(fence: _Fence, expected: Sequence[str]) -> str | None:
    """In some languages a file is named after the function or class that it defines."""
    main = next((PurePosixPath(name) for name in expected if _suits(fence, name)), None)
    if main and main.suffix in _DEFINITIONS and (defined := _DEFINITIONS[main.suffix].search(fence.code)):
        name = defined[1] + main.suffix
        return _expected_as(name, expected) or str(main.with_name(name))
    return None


def _likely_name(fence: _Fence, expected: Sequence[str]) -> str | None:
    suited = [name for name in expected if _suits(fence, name)]
    for name in reversed(_ANY_NAME.findall(fence.label)):
        known = _expected_as(name, expected)
        if known in suited or (not known and fence.language not in _PROSE and _suits(fence, name)):
            return known or name
    return suited[0] if suited else None


def files_in(reply: str, expected: Sequence[str]) -> dict[str, str]:
    """The files that a reply holds, by name. `expected` are those that the task asks for, the main one first.

    A fence is named by its info string, by a comment on its first line, by the line above it, or by what it defines.
    Any other goes by its language. The last fence with a name counts, and otherwise the longest, since a short one
    after it usually shows how to use it.
    """
    stated: dict[str, str] = {}
    guessed: dict[str, str] = {}
    for fence in _fences(reply.rpartition("</think>")[2]):
        if name := _stated_name(fence, expected) or _defined_name(fence, expected):
            stated[name] = fence.code
        elif (name := _likely_name(fence, expected)) and len(fence.code) >= len(guessed.get(name, "")):
            guessed[name] = fence.code
    return {name: code for name, code in (guessed | stated).items() if ".." not in PurePosixPath(name).parts}
