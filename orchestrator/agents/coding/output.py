"""Finds the JSON in what a coding agent's program prints."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects that start a line, whether or not they end on it."""
    decode = json.JSONDecoder().raw_decode
    for start in re.finditer(r"^\{", text, re.MULTILINE):
        with contextlib.suppress(ValueError, RecursionError):
            yield decode(text, start.start())[0]
