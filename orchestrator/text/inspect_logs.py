"""Reads the samples in a `.eval` log of Inspect AI, which is a zip archive with a JSON file for each."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.api import BadInput

_ATTACHMENT = "attachment://"


def _text(content: Any, attachments: dict[str, str]) -> str:
    """A message's text, without its thinking and pictures. Inspect moves long texts into the sample's attachments."""
    texts = [content] if isinstance(content, str) else [part["text"] for part in content if part["type"] == "text"]
    return "\n".join(
        attachments.get(text.removeprefix(_ATTACHMENT), text) if text.startswith(_ATTACHMENT) else text
        for text in texts
    )


def _row(sample: dict[str, Any]) -> dict[str, Any]:
    attachments, asked = sample.get("attachments") or {}, sample["input"]
    if isinstance(asked, list):
        asked = next((message["content"] for message in reversed(asked) if message["role"] == "user"), "")
    output = sample.get("output") or {}
    said = output["choices"][0]["message"]["content"] if output.get("choices") else None
    reply = output.get("completion") or said
    # A sample that ended in an error has no reply, and so gets no score, rather than a zero.
    has_reply = reply is not None and not sample.get("error")
    return {
        "task": sample["id"],
        "repeat": sample["epoch"] - 1,
        "question": _text(asked, attachments),
        "choices": sample.get("choices"),
        "answer": sample.get("target"),
        "reply": _text(reply, attachments) if has_reply else None,
    }


def read_samples(path: Path, largest: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each sample's place, and its `task`, `repeat`, `question`, `choices`, `answer` and `reply`.

    Raises `BadInput` for a damaged log, or a sample of more than `largest` bytes.
    """
    try:
        if sys.version_info >= (3, 14):
            import zipfile
        else:
            from backports.zstd import zipfile
    except ImportError:
        raise BadInput(f'{path}: this needs an extra. In Benchgrid\'s folder, run: pip install ".[inspect]"') from None
    try:
        with zipfile.ZipFile(path) as log:
            # A sample that was written again has two entries of one name, and the later one counts.
            for name in dict.fromkeys(name for name in log.namelist() if name.startswith("samples/")):
                if log.getinfo(name).file_size > largest:
                    raise BadInput(f"{path}, {name}: larger than the limit of {largest >> 20:,} MiB")
                yield f"{path}, {name}", _row(json.loads(log.read(name)))
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"{path}: not a readable log of Inspect AI ({type(error).__name__}: {error})") from None
