"""Expands the settings that are written as `{sweep: ...}` into variants, and names each."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.api import BadInput

MOST_VARIANTS = 1000
_Axis = list[tuple[str, Any]]
"""The values of one swept setting, each with its label."""


def _label(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    return "null" if value is None else str(value)


def _axes(value: Any, path: tuple[str, ...], place: str) -> Iterator[tuple[tuple[str, ...], _Axis]]:
    """Finds each `{sweep: ...}` in nested settings, and gives the path to it and its values."""
    if not isinstance(value, dict):
        return
    if "sweep" not in value:
        for key, item in value.items():
            yield from _axes(item, (*path, key), place)
        return
    swept = value["sweep"]
    if not (path and len(value) == 1 and isinstance(swept, list | dict) and swept):
        raise BadInput(
            f"{'.'.join([place, *map(str, path)])}: write a sweep as `setting: {{sweep: [first, second]}}`, "
            "or with names, as `{sweep: {short: first, long: second}}`"
        )
    named = swept.items() if isinstance(swept, dict) else zip(swept, swept, strict=True)
    yield path, [(_label(name), item) for name, item in named]


def _replaced(settings: dict[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """A copy of nested settings with the value at one path replaced."""
    return {**settings, path[0]: _replaced(settings[path[0]], path[1:], value) if path[1:] else value}


def variants_of(name: str, settings: dict[str, Any], place: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the settings of each combination of the swept values."""
    axes = dict(_axes(settings, (), place))
    for count, values in enumerate(itertools.product(*axes.values())):
        if count == MOST_VARIANTS:
            raise BadInput(f"{place}: its sweeps multiply to more than {MOST_VARIANTS} variants")
        variant, labels = settings, []
        for path, (label, value) in zip(axes, values, strict=True):
            variant = _replaced(variant, path, value)
            labels.append(f"{'.'.join(map(str, path))}={label}")
        yield (f"{name}[{','.join(labels)}]" if labels else name), variant
