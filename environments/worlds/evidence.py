"""The form in which observations pass from the steps that run a game to the one that scores them."""

import gzip
import json
from collections.abc import Mapping
from typing import Any

from orchestrator import File, Output

OBSERVED, REGISTRY = "observed.json", "registry.json.gz"
Seen = dict[str, Any]
"""One observation: a `value`, or the `problem` that kept it from being measured."""


def _encoded(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True).encode()


def write_evidence(observed: Mapping[str, Any], registry: Seen, log: str) -> Output:
    files = {OBSERVED: File.of(_encoded(observed)), REGISTRY: File.of(gzip.compress(_encoded(registry), 3, mtime=0))}
    return Output(files=files, transcript=log)


def read_evidence(output: Output) -> tuple[dict[str, dict[str, Seen]], Seen]:
    observed, registry = (output.files[name].read_bytes() for name in (OBSERVED, REGISTRY))
    return json.loads(observed), json.loads(gzip.decompress(registry))
