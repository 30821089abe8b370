"""The first gate: the agent's files over the scaffold, with its metadata kept, must build."""

import json
import re
from collections.abc import Mapping
from typing import Any

from actors.games import Game, GameError, Killed, ModFault
from orchestrator import File, Inputs, Outcome, Output

SCRIPT = "build-and-load.sh"
"""The name of the script that the agent is given to try its mod with. It is no part of the mod."""


def contents(files: Mapping[str, File]) -> dict[str, bytes]:
    """The bytes of a mod's files, without the build script."""
    return {name: file.read_bytes() for name, file in files.items() if name != SCRIPT}


def built_from(files: Mapping[str, File], given: Inputs) -> Mapping[str, bytes]:
    """What the step's game builds from those files. Raises `ModFault`."""
    executable = {name for name, file in files.items() if file.executable}
    game: Game = given.resource
    return game.build(contents(files), given.hidden["mod"], given.settings["build_limit"], executable)


def _kept(content: bytes, name: str, key: str) -> Any:
    """The protected part of a file, to compare before and after: the value of `key`, or all its lines if `key` is "".

    If `name` ends in .json, that is the key's value or None. Any other file gives the values of its `key = value`
    lines.
    """
    text = content.decode("utf-8-sig", errors="replace")
    if not key:
        return text.rstrip().splitlines()
    if not name.endswith(".json"):
        return [value.strip() for value in re.findall(rf"(?m)^\s*{re.escape(key)}\s*=(.*)", text)]
    try:
        return json.loads(text)[key]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def build(given: Inputs) -> Output | Outcome:
    scaffold = contents(given.hidden["scaffold"])
    files = given.reply.applied_to(given.hidden["scaffold"])
    sources = contents(files)
    if sources == scaffold:
        return Outcome.failed("no mod was delivered: the scaffold is unchanged")
    for entry in given.hidden["protected"]:
        name, _, key = entry.partition("#")
        if name not in sources:
            return Outcome.failed(f"it removed {name}, which it must keep")
        if _kept(sources[name], name, key) != _kept(scaffold[name], name, key):
            return Outcome.failed(f"it changed {f'{key} in ' if key else ''}{name}, which it must keep")
    folders = {name[: slash.start()] for name in sources for slash in re.finditer("/", name)}
    if clashes := sorted(folders & sources.keys()):
        return Outcome.failed(f"it put a file in place of the scaffold's folder, or the reverse: {clashes[0]}")
    try:
        built = built_from(files, given)
    except ModFault as fault:
        return Outcome.failed(str(fault), output=Output(transcript=fault.log))
    except (GameError, Killed) as fault:
        return Outcome.error("the build was ended from outside" if isinstance(fault, Killed) else str(fault))
    return Output(files={name: File.of(content) for name, content in built.items()})
