"""Keeps the values of secret environment variables out of everything that is stored or shown."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable
from typing import Any

from orchestrator.api import File, Output

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD)S?(_|$)", re.IGNORECASE)
# Shorter values are placeholders such as "dummy" or "1", and replacing those would corrupt honest replies.
_SHORTEST_SECRET = 12


class Redactor:
    """Replaces each secret's value with `[NAME]`.

    Secrets are the environment variables in `names`, and those whose names look secret and whose values do not start
    with a slash. A value of fewer than `_SHORTEST_SECRET` characters is never replaced, even if it is named.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        named = set(names)
        secret = {
            value: f"[{name}]"
            for name, value in sorted((name, value.strip()) for name, value in os.environ.items())
            if len(value) >= _SHORTEST_SECRET and (name in named or (_SECRET_NAME.search(name) and value[0] != "/"))
        }
        for value, name in list(secret.items()):
            # Text that is already JSON holds a secret's quotes and backslashes in their escaped form.
            secret |= {json.dumps(value, ensure_ascii=only_ascii)[1:-1]: name for only_ascii in (True, False)}
        self._secrets = sorted(secret.items(), key=lambda item: -len(item[0]))
        self._secrets_in_json = [json.dumps(value)[1:-1].encode() for value in secret]

    def text(self, text: str) -> str:
        for value, name in self._secrets:
            text = text.replace(value, name)
        return text

    def content(self, content: bytes) -> bytes:
        for value, name in self._secrets:
            content = content.replace(os.fsencode(value), os.fsencode(name))
        return content

    def finds_any(self, content: Any) -> bool:
        """Whether bytes, or any other buffer, hold a secret."""
        return any(re.search(re.escape(os.fsencode(value)), content) for value, _ in self._secrets)

    def finds_any_in_json(self, encoded: bytes) -> bool:
        """Whether any text in a value holds a secret, from what `json.dumps` made of the value."""
        return any(map(encoded.__contains__, self._secrets_in_json))

    def file(self, file: File) -> File:
        return File.of(self.content(file.read_bytes()), executable=file.executable)

    def output(self, output: Output) -> Output:
        """The output without secrets, except in its conversation, which `worker.conversations` sees to."""
        if not self._secrets:
            return output
        return dataclasses.replace(
            output,
            text=self.text(output.text),
            files={self.text(name): self.file(file) for name, file in output.files.items()},
            deleted=[self.text(name) for name in output.deleted],
            data=self.json(output.data),
            transcript=self.text(output.transcript),
        )

    def json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.json(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
