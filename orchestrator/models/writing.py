"""Has Pydantic AI write the request for a model's next turn."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from pydantic_ai import messages as library
from pydantic_ai.exceptions import ModelRequestRejectedError, UserError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from orchestrator.api import BadInput, Message, Tool
from orchestrator.models import request_settings
from orchestrator.models.library import Written, model_for
from orchestrator.models.model import Model
from orchestrator.models.parts import picture_type
from orchestrator.models.providers import Target
from orchestrator.models.transport import Request

_PLACEHOLDER = uuid.uuid4().hex
_with_placeholder: dict[tuple[Target, str], Request] = {}
"""By a model's target and settings, the request whose prompt is `_PLACEHOLDER`."""


def _content(message: Message) -> Any:
    if not message.pictures:
        return message.text
    return [
        part if isinstance(part, str) else library.BinaryContent(part.read_bytes(), media_type=picture_type(part) or "")
        for part in message.parts
    ]


def as_library_message(message: Message) -> library.ModelMessage:
    if message.role == "assistant":
        calls = [library.ToolCallPart(call.name, call.arguments, call.id) for call in message.tool_calls]
        return library.ModelResponse([*([library.TextPart(message.text)] if message.text else ()), *calls])
    if message.role == "system":
        return library.ModelRequest([library.SystemPromptPart(message.text)])
    if message.answers:
        return library.ModelRequest(
            [library.ToolReturnPart(message.answers.name, _content(message), message.answers.id)]
        )
    return library.ModelRequest([library.UserPromptPart(_content(message))])


def _with_requests_joined(history: Sequence[library.ModelMessage]) -> list[library.ModelMessage]:
    """The history with all that is said between two replies in one turn, as tools' results have to be."""
    joined: list[library.ModelMessage] = []
    for message in history:
        if joined and isinstance(message, library.ModelRequest) and isinstance(joined[-1], library.ModelRequest):
            joined[-1] = library.ModelRequest([*joined[-1].parts, *message.parts])
        else:
            joined.append(message)
    return joined


async def write(model: Model, history: Sequence[library.ModelMessage], tools: Sequence[Tool]) -> Request:
    """The request for the next turn. Raises `BadInput` if the model is known to refuse one of its settings."""
    writer = model_for(model.target)
    definitions = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=dict(tool.schema), strict=False
        )
        for tool in tools
    ]
    settings = request_settings.for_library(model, writer.profile, has_tools=bool(tools))
    # `pydantic_ai.direct` would first add notes of its own to prompts that hold tags such as <system>.
    arguments = _with_requests_joined(history), settings, ModelRequestParameters(function_tools=definitions)
    try:
        if model.streams(has_tools=bool(tools)):
            async with writer.request_stream(*arguments):
                pass
        else:
            await writer.request(*arguments)
    except Written as written:
        body = request_settings.completed(model, json.loads(written.request.body), writer.profile)
        return written.request._replace(body=json.dumps(body).encode())
    except (UserError, ModelRequestRejectedError) as error:
        raise BadInput(f"{model.model} cannot take this request: {error}") from None
    raise AssertionError("the library answered without making a request")


async def write_for_prompt(model: Model, prompt: str) -> Request:
    """The request for one prompt of text, with no tools, which must not be blank.

    Such requests differ only in the prompt, so the library writes one for each model, and the rest are copies. That
    saves more than a millisecond a call.
    """
    settings = model.target, model.model_dump_json()
    if settings not in _with_placeholder:
        said = [*([Message("system", model.system)] if model.system else ()), Message("user", _PLACEHOLDER)]
        _with_placeholder[settings] = await write(model, list(map(as_library_message, said)), [])
    request = _with_placeholder[settings]
    return request._replace(body=request.body.replace(f'"{_PLACEHOLDER}"'.encode(), json.dumps(prompt).encode()))
