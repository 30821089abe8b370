"""Reads and checks the folder of a world-editing task."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, RootModel, field_validator

from actors.games import GAMES
from environments.taskfiles import Strict, files_in
from environments.worlds.checks import Checks
from orchestrator import BadInput, File, read_yaml

FLAWED = "flawed/"


class WorldTaskFile(Strict):
    """The content of task.yaml, which is not secret from the agent."""

    game: Literal["luanti", "minecraft", "terraria"]
    level: Literal["L1", "L2", "L3", "L4"]
    mod: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")
    request: str = Field(min_length=1)
    requirements: list[str] = Field(min_length=1)
    protected: list[str] = Field(default_factory=list)
    time_limit: float = Field(3600, gt=0)

    @field_validator("game", mode="before")
    @classmethod
    def _in_any_case(cls, game: Any) -> Any:
        return game.lower() if isinstance(game, str) else game

    @field_validator("level", mode="before")
    @classmethod
    def _with_or_without_its_letter(cls, level: Any) -> str:
        return f"L{str(level).upper().removeprefix('L')}"


class Flaw(Strict):
    """The reference mod with one piece of text replaced."""

    file: str = "init.lua"
    old: str = ""
    """The text to replace. If it is empty, `new` is appended."""
    new: str
    fails: str
    """The criterion, regression check or registry entry that is to catch it."""


class Flaws(RootModel[dict[str, Flaw]]):
    pass


@dataclass(frozen=True)
class WorldFolder:
    """One task's files, checked against each other."""

    path: Path
    public: WorldTaskFile
    checks: Checks
    scaffold: dict[str, File]

    @classmethod
    def read(cls, path: Path) -> Self:
        public = read_yaml(path / "task.yaml", WorldTaskFile)
        checks = read_yaml(path / "hidden/checks.yaml", Checks)
        scaffold = files_in(path / "scaffold")
        if public.game == "luanti":
            if not re.fullmatch("[a-z0-9_]+", public.mod) or public.mod == "benchgrid":
                raise BadInput(f'{path}/task.yaml: mod: use lower-case letters, digits and _, and not "benchgrid"')
            bare = {"mod.conf": f"name = {public.mod}\ndepends = default\n", "init.lua": "-- Write the mod here.\n"}
            scaffold = {name: File.of(text.encode()) for name, text in bare.items()} | scaffold
            public.protected = list(dict.fromkeys(["mod.conf#name", *public.protected]))
        elif not scaffold:
            raise BadInput(f"{path}: it needs a folder scaffold/ with a mod that builds")
        for entry in public.protected:
            if entry.partition("#")[0] not in scaffold:
                raise BadInput(f"{path}/task.yaml: protected: the scaffold has no {entry.partition('#')[0]}")
        for name, criterion in checks.criteria.items():
            if criterion.random and any(criterion.random.draws() or ()) and not GAMES[public.game].rigs:
                raise BadInput(
                    f"{path}/hidden/checks.yaml: criteria.{name}: the draws of {public.game} cannot be fixed. "
                    "Use `test: sample` or `test: parameter`."
                )
        return cls(path, public, checks, scaffold)

    def flaws(self) -> dict[str, Flaw]:
        path = self.path / "hidden/flaws.yaml"
        return read_yaml(path, Flaws).root if path.exists() else {}

    def solution(self, name: str) -> dict[str, File]:
        """The files in the task's subfolder `name`; or, for `flawed/NAME`, the reference mod with that flaw applied.

        Empty if there is neither. Raises `BadInput` unless the text that the flaw replaces occurs exactly once.
        """
        flaw = self.flaws().get(name.removeprefix(FLAWED)) if name.startswith(FLAWED) else None
        files = files_in(self.path / ("reference" if flaw else name))
        if not flaw:
            return files
        text = (
            files[flaw.file].read_bytes().decode(errors="replace").replace("\r\n", "\n") if flaw.file in files else ""
        )
        if flaw.old and text.count(flaw.old) != 1:
            raise BadInput(f"{self.path}/hidden/flaws.yaml: {name}: `old` must occur once in reference/{flaw.file}")
        flawed = text.replace(flaw.old, flaw.new) if flaw.old else text + flaw.new
        return files | {flaw.file: File.of(flawed.encode())}
