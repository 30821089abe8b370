"""Writes each trial's conversation as a trajectory in ATIF, the format that Harbor and several viewers read."""

import datetime
import importlib.metadata
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from orchestrator.api import AGENT, BadInput, File, Message, Usage
from orchestrator.grid.trial_detail import transcript_of
from orchestrator.grid.trials import Grid, Trial, walk
from orchestrator.grid.upgrades import adopt_released_replies
from orchestrator.keys import digest
from orchestrator.models.parts import picture_type
from orchestrator.store.steps import Store

Json = dict[str, Any]
SavePicture = Callable[[File], Json]
"""Gives the `source` of an ATIF image."""
_LONGEST_NAME = 80


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def _content(message: Message, save: SavePicture) -> str | list[Json]:
    if not message.pictures:
        return message.text
    return [
        {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "source": save(part)}
        for part in message.parts
    ]


def _metrics(usage: Usage, prefix: str = "") -> Json:
    counts = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_tokens,
        "cost_usd": usage.cost_usd,
    }
    return _given({prefix + name: value for name, value in counts.items()})


def _agent_step(message: Message) -> Json:
    tool_calls = [
        {
            "tool_call_id": each.id,
            "function_name": each.name,
            "arguments": each.arguments if isinstance(each.arguments, dict) else {"as_written": each.arguments},
        }
        for each in message.tool_calls
    ]
    step: Json = {"reasoning_content": message.thinking, "tool_calls": tool_calls}
    if call := message.call:
        step |= {
            "model_name": call.model,
            "timestamp": call.started and datetime.datetime.fromtimestamp(call.started, datetime.UTC).isoformat(),
            "metrics": call.usage and _metrics(call.usage),
            "extra": _given({"finish_reason": call.finish_reason, "seconds": call.seconds, "error": call.error}),
        }
    return _given(step)


def steps_of(messages: Sequence[Message], save: SavePicture) -> list[Json]:
    """The messages as ATIF's steps. A tool's result becomes an observation of the step that called the tool."""
    steps: list[Json] = []
    callers: dict[str, Json] = {}
    for message in messages:
        content = _content(message, save)
        if message.answers and message.answers.id in callers:
            observation = callers[message.answers.id].setdefault("observation", {"results": []})
            observation["results"].append({"source_call_id": message.answers.id, "content": content})
            continue
        source = {"assistant": "agent", "user": "user"}.get(message.role, "system")
        steps.append({"step_id": len(steps) + 1, "source": source, "message": content})
        if source == "agent":
            steps[-1] |= _agent_step(message)
            callers |= {call.id: steps[-1] for call in message.tool_calls}
    return steps


def _trajectory(trial: Trial, store: Store, save: SavePicture) -> Json | None:
    """The trajectory of the agent's latest attempt, or None if it has made none."""
    state = walk(trial, store.done)[0]
    if not (record := state.record or next(reversed(store.errors.get(state.key, [])), None)):
        return None
    result, messages = record.result, transcript_of(trial, AGENT, record, store).messages
    messages = messages or [
        Message("user", trial.task.definition.prompt),
        Message("assistant", store.output(record).text),
    ]
    steps, models = steps_of(messages, save), [endpoint.model for endpoint in trial.agent.profile.endpoints]
    usage = Usage(
        input_tokens=result.input_tokens,
        cached_tokens=result.cached_tokens,
        output_tokens=result.output_tokens,
        cost_usd=result.cost_usd,
    )
    agent = {"name": trial.agent.name, "version": f"benchgrid {importlib.metadata.version('benchgrid')}"}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": record.key,
        "agent": agent | ({"model_name": models[0]} if models else {}),
        "steps": steps,
        "final_metrics": _metrics(usage, "total_") | {"total_steps": len(steps)},
        "extra": {"environment": trial.cell.environment.name, "task": trial.task.id, "repeat": trial.repeat},
    }


def _file_name(name: str) -> str:
    """The name as one safe part of a path. One that had to be changed ends in a digest, and so stays distinct."""
    safe = re.sub(r"^\.|[^\w.=,\[\]-]", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    return safe if safe == name else f"{safe}-{digest(name)[:8]}"


def export(grid: Grid, folder: Path) -> int:
    """Writes `ENVIRONMENT/AGENT/TASK.REPEAT.json` for each trial that has run, and gives their number."""
    store, written = Store(grid.experiment.store, grid.experiment.name), 0
    adopt_released_replies(grid, store)

    def save(picture: File) -> Json:
        media_type = picture_type(picture) or "image/png"
        name = f"pictures/{picture.digest}.{media_type.partition('/')[2]}"
        (folder / "pictures").mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(picture.read_bytes())
        return {"media_type": media_type, "path": f"../../{name}"}

    try:
        for trial in map(grid.trial, range(grid.size)):
            if trajectory := _trajectory(trial, store, save):
                place = folder / _file_name(trial.cell.environment.name) / _file_name(trial.agent.name)
                place.mkdir(parents=True, exist_ok=True)
                path = place / f"{_file_name(trial.task.id)}.{trial.repeat}.json"
                path.write_text(json.dumps(trajectory, indent=1))
                written += 1
    except OSError as error:
        raise BadInput(f"cannot export to {folder}: {error}") from None
    return written
