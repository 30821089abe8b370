"""Reads what a trace shows of one trial, as JSON of a bounded size. This runs in the driver, which has the tasks."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.api import File, Message
from orchestrator.grid.trial_detail import transcript_of
from orchestrator.grid.trials import Grid, Trial, walk
from orchestrator.models.parts import picture_type
from orchestrator.store import transcripts
from orchestrator.store.segments import Record
from orchestrator.store.steps import Store
from orchestrator.text.redaction import Redactor
from orchestrator.tracking.pages import shown
from orchestrator.worker.stdout import shortened

MOST_MESSAGES = 400
MOST_PICTURE_BYTES = 2**20
_MOST_CHARACTERS = 2**19
_CUTS = (20_000, 4000, 800, 200)
"""The lengths to which texts are cut, in turn, until a trial has at most `_MOST_CHARACTERS`."""
_MOST_ITEMS = 1000
_MOST_ERRORS = 5
Json = dict[str, Any]


class _Pictures:
    """Turns a trial's pictures into `data:` addresses, until `MOST_PICTURE_BYTES` are used."""

    def __init__(self) -> None:
        self.addresses: dict[str, str] = {}
        self._room = MOST_PICTURE_BYTES

    def add(self, picture: File) -> str:
        """Gives the picture's digest, under which `addresses` has it unless it is left out."""
        try:
            content = picture.read_bytes() if picture.digest not in self.addresses else b""
        except OSError:
            return picture.digest  # The first release did not keep pictures.
        if 0 < len(content) <= self._room and (kind := picture_type(picture)):
            self._room -= len(content)
            self.addresses[picture.digest] = f"data:{kind};base64,{base64.b64encode(content).decode()}"
        return picture.digest


def _conversation(messages: Sequence[Message], pictures: _Pictures) -> list[Json]:
    """The messages as JSON, without the servers' raw answers, and without the middle of a long conversation."""
    if (extra := len(messages) - MOST_MESSAGES) > 0:
        gap = Message("system", f"[{extra:,} messages are left out here]")
        messages = [*messages[: MOST_MESSAGES // 2], gap, *messages[-MOST_MESSAGES // 2 :]]
    found = [transcripts.as_json(message, pictures.add) for message in messages]
    for message in found:
        if message["call"]:
            del message["call"]["raw"]
    return found


def _attempt(trial: Trial, step: str, record: Record, store: Store, pictures: _Pictures) -> Json:
    result = record.result
    facts = {name: getattr(result, name) for name in ("status", "score", "reason", "seconds")}
    facts |= {"step": step, "finished": record.finished, "metrics": json.loads(result.metrics or "{}")}
    try:
        output, (printed, messages) = store.output(record), transcript_of(trial, step, record, store)
    except OSError as error:
        return facts | {"output": {"unreadable": str(error)}, "conversation": []}
    made = {"text": output.text, "data": output.data, "files": list(output.files), "deleted": list(output.deleted)}
    made["printed"] = "" if messages else printed
    return facts | {
        "output": {name: value for name, value in made.items() if value not in ("", None, [])},
        "conversation": _conversation(messages, pictures),
    }


def _cut(value: Any, longest: int) -> Any:
    """A JSON value without the middle of any text that is longer than `longest`, or the end of a very long list."""
    if isinstance(value, str):
        return shown(shortened(value, longest // 2))
    if isinstance(value, dict):
        return {shown(name): _cut(item, longest) for name, item in value.items()}
    if isinstance(value, list):
        more = [f"[{len(value) - _MOST_ITEMS:,} more]"] if len(value) > _MOST_ITEMS else []
        return [_cut(item, longest) for item in value[:_MOST_ITEMS]] + more
    return value


def _as_json(value: Any) -> Any:
    if isinstance(value, File):
        return f"[a file with the SHA-256 {value.digest}]"
    return dict(value) if isinstance(value, Mapping) else repr(value)


def evidence_of(grid: Grid, store: Store, number: int) -> Json:
    """The prompt and the truth of the trial with that number, and each attempt at each of its steps."""
    trial, pictures = grid.trial(number), _Pictures()
    task = trial.task.definition
    attempts = [
        _attempt(trial, state.name, record, store, pictures)
        for state in walk(trial, store.done)
        for record in filter(None, [*store.errors.get(state.key, [])[-_MOST_ERRORS:], state.record])
    ]
    whole = {"prompt": task.prompt, "files": list(task.files), "truth": task.hidden, "attempts": attempts}
    # NaN and the infinities are not JSON, and a browser refuses a trace that holds one.
    whole = json.loads(json.dumps(whole, default=_as_json), parse_constant=str)
    whole = Redactor(trial.agent.profile.secret_names).json(whole)
    for longest in _CUTS:
        bounded = _cut(whole, longest)
        if len(json.dumps(bounded, ensure_ascii=False)) <= _MOST_CHARACTERS:
            break
    return {**bounded, "pictures": pictures.addresses}
