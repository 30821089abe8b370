"""Finds what a mod changed among the game's registered things, beyond what its task asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from environments.worlds.acceptance import same, shown

_ABSENT: Any = object()


class RegistryChange(NamedTuple):
    """One difference between the registries of the unmodded and the modded world."""

    path: tuple[str, ...]
    """The kind, the name, and the fields within it."""
    before: Any
    after: Any

    def __str__(self) -> str:
        place = "/".join(self.path)
        if self.before is _ABSENT or self.after is _ABSENT:
            return f"{place} was {'added' if self.before is _ABSENT else 'removed'}"
        return f"{place} went from {shown(self.before)} to {shown(self.after)}"


def _changes(before: Any, after: Any, path: tuple[str, ...]) -> Iterator[RegistryChange]:
    if before == after:
        return
    # A table that is new within an entry is told field by field, as it would be had it been there and empty.
    empty: list[Any] = [[], _ABSENT] if len(path) > 2 else [[]]
    one: Any = {} if before in empty else before
    other: Any = {} if after in empty else after
    if isinstance(one, dict) and isinstance(other, dict):
        for key in sorted(one.keys() | other.keys()):
            yield from _changes(one.get(key, _ABSENT), other.get(key, _ABSENT), (*path, key))
    elif not same(before, after):
        yield RegistryChange(path, before, after)


def _asked_for(change: RegistryChange, patterns: Sequence[str]) -> bool:
    """Whether one of the task's `may_change` patterns matches the change's path, or a parent of it."""
    places = ["/".join(change.path[:depth]) for depth in range(1, len(change.path) + 1)]
    return any(fnmatchcase(place, pattern) for place in places for pattern in patterns)


def _code(value: Any) -> str | None:
    """The place where a function is defined, if the registry's value describes a function."""
    found = re.match(r"function \S+:-?\d+", value) if isinstance(value, str) else None
    return found[0] if found else None


def _is_harmless(change: RegistryChange, mod: str, groups: set[str], level: str) -> bool:
    """Whether a right mod might make this change to do its work, with no effect of its own on the game.

    Such changes add an entry under the mod's name, a private field, or a group that is not among `groups`, those that
    already mean something to the game. At any level but L1, a new or replaced function is one too.
    """
    kind, name, *fields = (*change.path, "")
    if change.before is _ABSENT:
        own = [name, change.after] if kind == "aliases" else [name]
        if any(str(each).startswith(f"{mod}:") for each in own) or fields[0].startswith("_"):
            return True
        if fields[0] == "groups" and fields[1] not in groups:
            return True
    # What new code does can be told only by running it. A change of a property needs no code but what it names.
    return level != "L1" and _code(change.after) not in (None, _code(change.before))


def unasked(
    before: Mapping[str, Any], after: Mapping[str, Any], may_change: Sequence[str], mod: str, level: str
) -> tuple[list[RegistryChange], list[RegistryChange]]:
    """The changes between two registries that no `may_change` pattern allows, as two lists.

    The first has the side effects, and the second the harmless changes that are only worth a remark. `mod` is the mod's
    name, and `level` the task's, such as L1.
    """
    items = [item for item in before.get("items", {}).values() if isinstance(item, dict)]
    groups = {group for item in items for group in item.get("groups") or ()}
    groups |= {"bouncy", "disable_jump", "disable_repair", "fall_damage_add_percent", "float", "immortal"}
    effects: list[RegistryChange] = []
    remarks: list[RegistryChange] = []
    for change in _changes(before, after, ()):
        if not _asked_for(change, may_change):
            (remarks if _is_harmless(change, mod, groups, level) else effects).append(change)
    return effects, remarks
