"""Reads files of settings, and explains what is wrong with them: the place, the cause and the way out.

Experiment files and tasks' files both go through here, so that a mistake is worded alike in either.
"""

import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, RootModel, ValidationError

from orchestrator.api import BadInput
from orchestrator.text.latex_in_yaml import HOW_TO_WRITE_IT
from orchestrator.text.suggest import suggest
from orchestrator.text.table_formats import check_size, read_errors_explained

LARGEST_SETTINGS = 16 * 2**20
_NOT_A_MAPPING = "expected YAML keys with values"

Model = TypeVar("Model", bound=BaseModel)


def read_text(path: Path) -> str:
    """Reads a UTF-8 file of up to 16 MiB. Raises `BadInput`, which names the file, if it cannot."""
    with read_errors_explained(path):
        check_size(path, LARGEST_SETTINGS)
        return path.read_text("utf-8-sig")


def read_yaml(path: Path, model: type[Model]) -> Model:
    """Reads a task's YAML file into a Pydantic model. Raises `BadInput`, which names the first mistake."""
    return parse_yaml(read_text(path), model, str(path))


def parse_yaml(text: str, model: type[Model], name: str) -> Model:
    """Does what `read_yaml` does, for text that has already been read. Messages call the text by `name`.

    The `__cause__` of the `BadInput` is a `pydantic.ValidationError` if the text is YAML that does not fit the model.
    """
    # Only environments with task files need ruamel.yaml, so other runs do not wait for its import.
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    from orchestrator.text import task_yaml

    try:
        settings = task_yaml.load(text)
    except MarkedYAMLError as error:
        raise BadInput(explain_yaml_error(name, error)) from error
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, RecursionError) as error:
        # ruamel.yaml raises built-in errors too: for a nested list as a key, `!!bool maybe` or `%YAML 1.3`.
        raise BadInput(f"{name}: {_NOT_A_MAPPING}") from error
    try:
        return model.model_validate(settings or {})
    except ValidationError as error:
        raise BadInput(explain_validation_error(f"{name}: ", model, error)[0]) from error


def explain_yaml_error(name: str, error: Any) -> str:
    """The message for a `MarkedYAMLError`, of either PyYAML or ruamel.yaml, in the file with that name."""
    line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    is_about_escape = "escape" in str(error.problem) or "hex" in str(error.problem)
    return f"{name}{line}: not valid YAML: {error.problem}" + (f". {HOW_TO_WRITE_IT}" if is_about_escape else "")


def explain_validation_error(prefix: str, model: type[BaseModel], failure: ValidationError) -> list[str]:
    """One line for each mistake. `prefix` goes before the setting's place, and ends with ": " or "."."""
    errors = failure.errors()
    # A misspelt key is also reported as a missing one, which would only confuse.
    unknown_keys = [error for error in errors if error["type"] == "extra_forbidden"]
    lines = []
    for error in unknown_keys or errors:
        location = [str(part) for part in error["loc"]]
        place = prefix + ".".join(location) if location else prefix.removesuffix(".").removesuffix(": ")
        lines.append(f"{place}: {_cause(error, model, location)}")
    return lines


def _cause(error: Mapping[str, Any], model: type[BaseModel], location: Sequence[str]) -> str:
    """One of Pydantic's errors, in the words of someone who edits a settings file."""
    match error["type"]:
        case "extra_forbidden":
            return f"unknown setting. {suggest(location[-1], _keys_at(model, location[:-1]))}"
        case "missing" if not isinstance(error["loc"][-1], int):
            return "this setting is required"
        case "value_error":
            return str(error["msg"]).removeprefix("Value error, ")
        case "string_type" if isinstance(error["input"], dict):
            return 'expected text. Put it in quotes if it holds ": " or starts with "{".'
        case "model_type" | "dict_type":
            return _NOT_A_MAPPING
    return str(error["msg"])


def _keys_at(annotation: Any, location: Sequence[str]) -> list[str]:
    """The keys that are valid at a location within a model, or within a type that holds models."""
    if typing.get_origin(annotation) is dict:
        return _keys_at(typing.get_args(annotation)[1], location[1:])
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for argument in typing.get_args(annotation) for key in _keys_at(argument, location)]
    fields = annotation.model_fields
    if issubclass(annotation, RootModel):
        return _keys_at(fields["root"].annotation, location)
    # A location also holds list indices and the names of a union's members, which are passed over.
    for index, part in enumerate(location):
        if part in fields:
            return _keys_at(fields[part].annotation, location[index + 1 :])
    return list(fields)
