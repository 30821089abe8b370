"""Decides whether an error about the context's length is the prompt's fault, or that of `max_tokens`.

Providers have no codes that tell these apart, so this reads their wording and the numbers in it.
"""

import re
from typing import NamedTuple

_ABOUT_LENGTH = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|maximum number of tokens|request_too_large"
    r"|too many (input )?tokens|maximum (prompt|model|input) length|max_new_tokens|reduce the length"
    r"|max_(completion_|output_)?tokens\W* (is too large|exceed)",
    re.IGNORECASE,
)
_ABOUT_OUTPUT = re.compile(r"max_(completion_|output_|new_)?tokens|(or|the|for) (completion|output)", re.IGNORECASE)
_WINDOW = re.compile(
    r"(?:context[ _](?:length|window|size)|(?:prompt|model|input) length|tokens allowed)"
    r"(?: is| of| is only)?[ :(]+(\d+)"
    r"|(?:>|<=) (\d+)|n_ctx\W+(\d+)|(\d+) maximum context|limit of (\d+) tokens",
    re.IGNORECASE,
)
_PROMPT = re.compile(
    r"(\d+) (?:in (?:the|your) (?:messages|prompt)|input tokens|tokens from the input|`inputs` tokens)"
    r"|(?:too long:|context limit:|resulted in|(?:prompt|request) contains|input(?: token count| length)? \() ?(\d+)"
    r"|n_prompt_tokens\W+(\d+)",
    re.IGNORECASE,
)
# OpenRouter lists the prompt's text, pictures and tools apart.
_PROMPT_PARTS = re.compile(r"(\d+) of \w+ input")
_SMALLEST_WINDOW = 2048
"""No prompt shorter than this is taken to be too long, unless the server states a smaller window."""
FRAMING_TOKENS = 1024
"""Room for what a server wraps round the messages: its template, and its instructions for tools."""


class RequestSize(NamedTuple):
    """What is known of the size of a request before it is sent."""

    most_input: int
    """An upper bound on the tokens of its messages and tools."""
    most_output: int
    has_grown: bool = False
    """Whether the server has answered an earlier, shorter turn of the same conversation."""


def is_about_length(error: str) -> bool:
    return bool(_ABOUT_LENGTH.search(error))


def _stated(pattern: re.Pattern[str], error: str) -> int | None:
    found = pattern.search(error)
    return int(found[found.lastindex or 0][:12]) if found else None


def prompt_is_at_fault(error: str, size: RequestSize) -> bool:
    """Whether an error that `is_about_length` shows that the conversation has outgrown the model."""
    error = re.sub(r"(?<=\d),(?=\d{3})", "", error).replace("\\u003e", ">")
    window = _stated(_WINDOW, error)
    if size.has_grown:
        # The same `max_tokens` fitted before, so the conversation has taken its room.
        return window is None or size.most_input + FRAMING_TOKENS + size.most_output > window
    prompt = sum(int(part[:12]) for part in _PROMPT_PARTS.findall(error)) or _stated(_PROMPT, error)
    if window and prompt:
        return window <= min(prompt, size.most_input + FRAMING_TOKENS)
    return size.most_input >= (window or _SMALLEST_WINDOW) and not _ABOUT_OUTPUT.search(error)
