"""Takes files out of a reply's code fences, for an agent that has no workspace to write them in."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from markdown_it import MarkdownIt
from pygments.lexers import find_lexer_class_by_name, find_lexer_class_for_filename
from pygments.util import ClassNotFound

_NAME = r"(?:\./)?((?:[\w-][\w.-]*/)*[\w-][\w.-]*\.[A-Za-z][A-Za-z0-9]{0,9})"
_ANY_NAME = re.compile(rf"(?<![\w./-]){_NAME}(?![\w(/-])")
_COMMENT_WITH_NAME = re.compile(rf"\s*(?:--|//|#|%|;)+\s*(?i:file(?:name)?:?\s*)?{_NAME}\s*")
_HEADING_WITH_NAME = re.compile(rf"[\W\d]*(?i:file(?:name)?\W+)?{_NAME}[*_`'\":\s]*(?:\(.*\)\W*)?")
_DEFINITIONS = {
    ".m": re.compile(r"\A(?:\s*[%#].*\n|\s*\n)*+\s*function\s+(?:[^=(\n]*=(?:\s|\.\.\.)*)?(\w+)"),
    ".cs": re.compile(r"\bclass\s+(\w+)"),
    ".java": re.compile(r"\bclass\s+(\w+)"),
}
"""By suffix, a pattern that finds the function or class after which a file in that language is named."""
_FENCE_AFTER_TEXT = re.compile(r"([^`]*[:.]) *(```[A-Za-z]\w*)\s*")
"""A fence that opens at the end of a sentence. Markdown does not allow that, but models write it."""
_LONGEST_LABEL = 300
_PROSE = ("", "text", "txt", "plain", "plaintext")


class _Fence(NamedTuple):
    """One fenced block of code in a reply."""

    info: str
    """What follows the opening backticks."""
    label: str
    """The last line of the heading or paragraph before it."""
    code: str

    @property
    def language(self) -> str:
        return re.split(r"[\s:{]", self.info.lower())[0]


def _with_fences_on_their_own_lines(reply: str) -> str:
    lines, in_fence = [], False
    for line in reply.split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            in_fence = not in_fence
        elif not in_fence and "```" in line and (found := _FENCE_AFTER_TEXT.fullmatch(line)):
            line, in_fence = f"{found[1]}\n{found[2]}", True
        lines.append(line)
    return "\n".join(lines)


def _fences(reply: str) -> Iterator[_Fence]:
    label = ""
    for token in (
        MarkdownIt("commonmark").disable(["html_block", "inline"]).parse(_with_fences_on_their_own_lines(reply))
    ):
        if token.type == "inline":
            label = token.content.rpartition("\n")[2][-_LONGEST_LABEL:]
        elif token.type == "fence":
            yield _Fence(token.info.strip()[:_LONGEST_LABEL], label, token.content)
            label = ""


def _suits(fence: _Fence, name: str) -> bool:
    """Whether the fence's language is that of a file so named. A fence with no language, or plain text, suits any."""
    if fence.language in _PROSE:
        return True
    try:
        patterns = find_lexer_class_by_name(fence.language).filenames
    except ClassNotFound:
        return fence.language == name.rpartition(".")[2].lower()
    return any(fnmatch.fnmatch(PurePosixPath(name).name, pattern) for pattern in patterns)


def _expected_as(name: str, expected: Sequence[str]) -> str | None:
    """The one `expected` name that `name` stands for, or None if there is none or there are several.

    A reply may leave out an expected file's folders, or put the project's own folder before them.
    """
    alike = [each for each in expected if f"/{each}".endswith(f"/{name}") or name.endswith(f"/{each}")]
    return name if name in expected else alike[0] if len(alike) == 1 else None


def _stated_name(fence: _Fence, expected: Sequence[str]) -> str | None:
    """The name in the fence's info string, in a comment on its first line, or alone on the line above it."""
    first_line = fence.code.partition("\n")[0][:_LONGEST_LABEL]
    found = _ANY_NAME.search(fence.info) or _COMMENT_WITH_NAME.fullmatch(first_line)
    found = found or _HEADING_WITH_NAME.fullmatch(fence.label)
    if not found:
        return None
    return _expected_as(found[1], expected) or (found[1] if _suits(fence, found[1]) else None)


def _defined_name(fence: _Fence, expected: Sequence[str]) -> str | None:
    """The file name for the function or class that the fence defines, in a language that names files so; or None."""
    main = next((PurePosixPath(name) for name in expected if _suits(fence, name)), None)
    if main and main.suffix in _DEFINITIONS and (defined := _DEFINITIONS[main.suffix].search(fence.code)):
        name = defined[1] + main.suffix
        return _expected_as(name, expected) or str(main.with_name(name))
    return None


def _likely_name(fence: _Fence, expected: Sequence[str]) -> str | None:
    """A name that the sentence above the fence mentions, or else the first expected one in the fence's language."""
    suited = [name for name in expected if _suits(fence, name)]
    for name in reversed(_ANY_NAME.findall(fence.label)):
        known = _expected_as(name, expected)
        if known in suited or (not known and fence.language not in _PROSE and _suits(fence, name)):
            return known or name
    return suited[0] if suited else None


def _best(fences: Sequence[_Fence]) -> _Fence:
    """The fence likeliest to be the file: code before prose, such as a log; then the longest; then the last.

    A short fence usually only shows a use.
    """
    return max(reversed(fences), key=lambda fence: (fence.language not in _PROSE, len(fence.code)))


def files_in(reply: str, expected: Sequence[str]) -> dict[str, str]:
    """By name, the text of the files in a reply's code fences, which may include files that are not `expected`.

    `expected` are the names that the task asks for, the main one first. A fence is named by what the reply states, or
    else by what it defines, or else by its language. Of the fences that state one name, the last counts. Everything up
    to the last `</think>` is ignored.
    """
    stated: dict[str, _Fence] = {}
    defined: dict[str, list[_Fence]] = defaultdict(list)
    guessed: dict[str, list[_Fence]] = defaultdict(list)
    for fence in _fences(reply.rpartition("</think>")[2]):
        if name := _stated_name(fence, expected):
            stated[name] = fence
        elif name := _defined_name(fence, expected):
            defined[name].append(fence)
        elif name := _likely_name(fence, expected):
            guessed[name].append(fence)
    found = {name: _best(fences) for name, fences in guessed.items()}
    found |= {name: _latest_whole(fences) for name, fences in defined.items()} | stated
    if expected and expected[0] not in found:
        # A word such as `minetest.after` or "the game's nodes.lua" above a fence need not have been its name.
        doubtful = [name for name in found if name not in expected and _may_be_misnamed(found[name], name, defined)]
        if candidates := {found[name]: name for name in doubtful if _suits(found[name], expected[0])}:
            found[expected[0]] = found.pop(candidates[_best(list(candidates))])
    return {name: fence.code for name, fence in found.items() if ".." not in PurePosixPath(name).parts}


def _latest_whole(fences: Sequence[_Fence]) -> _Fence:
    """The last of these versions of a definition that is at least half as long as the longest.

    A shorter one only quotes a part, such as the signature.
    """
    longest = max(len(fence.code) for fence in fences)
    return next(fence for fence in reversed(fences) if 2 * len(fence.code) >= longest)


def _may_be_misnamed(fence: _Fence, name: str, defined: Container[str]) -> bool:
    """Whether a fence got its name from prose above it, or from a heading whose suffix is that of no known language."""
    if name in defined or name in fence.info or name in fence.code.partition("\n")[0]:
        return False
    return not _HEADING_WITH_NAME.fullmatch(fence.label) or find_lexer_class_for_filename(name) is None
