"""What the commands' printing has in common. A command prints for a person the same value that `--json` would print."""

import json
import os
from collections.abc import Mapping
from typing import Any

Json = Mapping[str, Any]
MOST_EXAMPLES = 10


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def short_path(path: str) -> str:
    """The path as given or relative to the working directory, whichever is shorter."""
    return min(path, os.path.relpath(path), key=len)
