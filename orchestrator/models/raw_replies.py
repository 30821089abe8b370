"""A server's answer as it came, split into its JSON events whether or not it was streamed."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
_EVENT_DATA = re.compile(rb"^data:(.*)$", re.MULTILINE)


class RawReply(NamedTuple):
    """The body of an answer with the status 200."""

    content: bytes
    form: Literal["whole", "events", "amazon events"]
    """One JSON value, a stream of server-sent events, or Amazon's binary stream."""
    events: list[Json]
    """The JSON objects in it. A whole answer is one event."""

    @classmethod
    def of(cls, content: bytes) -> "RawReply":
        """Splits an answer by what it holds, since servers stream when not asked to, and the other way round."""
        if content.startswith(b"\0"):
            return cls(content, "amazon events", list(_amazon_events(content)))
        if content.lstrip()[:1] in (b"{", b"["):
            return cls(content, "whole", _objects([content]))
        return cls(content, "events", _objects(_EVENT_DATA.findall(content)))

    @property
    def text(self) -> str:
        """The answer for the raw record. Amazon's binary stream becomes a JSON list of its events."""
        if self.form == "amazon events":
            return json.dumps(self.events, ensure_ascii=False)
        return self.content.decode(errors="replace")


def _objects(pieces: list[bytes]) -> list[Json]:
    found = []
    for piece in pieces:
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(piece)
            found += value if isinstance(value, list) else [value]
    return [each for each in found if isinstance(each, dict)]


def _amazon_events(content: bytes) -> Iterator[Json]:
    from botocore.eventstream import EventStreamBuffer, ParserError

    buffer = EventStreamBuffer()
    buffer.add_data(content)
    with contextlib.suppress(ParserError):
        for message in buffer:
            for payload in _objects([message.payload]):
                if kind := message.headers.get(":exception-type"):
                    yield {"error": {"type": kind, **payload}}
                else:
                    yield {"type": message.headers.get(":event-type"), **payload}
