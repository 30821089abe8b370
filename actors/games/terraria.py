"""Terraria with tModLoader.

Checks are console commands of the evaluator mod. This code is untested on the real game.
"""

import json
import re
import secrets
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from actors.games.console import ServerDied
from actors.games.game import CheckRaised, Files, Game, GameError, ModFault, Server, files_of
from actors.sandbox import Sandbox

EVALUATOR = Path(__file__).with_name("BenchgridEvaluator")
_EVALUATOR_BUILD_SECONDS = 1800
# tModLoader writes its logs beside itself, so each use gets a copy.
_COPY = 'cp -r "$BENCHGRID_GAME/tModLoader" "$HOME/game" && cd "$HOME/game"'
_DOTNET = 'DOTNET_CLI_TELEMETRY_OPTOUT=1 dotnet tModLoader.dll -server -nosteam -tmlsavedirectory "$here/save"'
_WORLD = '-noupnp -ip 127.0.0.1 -autocreate 1 -world "$here/save/Worlds/w.wld" -worldname w'
_BUILD = f'here=$PWD; {_COPY} && {_DOTNET} -build "$(echo "$here"/source/*)"'
_SERVE = f'here=$PWD; {_COPY} && {_DOTNET} {_WORLD} -seed "$0"'
_MOD_FAULTS = r"An error occurred while loading .*|Missing mod: .*"
_TRY = f"""\
#!/bin/sh
# Builds the mod in this folder, loads it into a new Terraria server, and prints the log.
BENCHGRID_GAME=${{BENCHGRID_GAME:-/opt/game}}; PATH="$BENCHGRID_GAME/bin:$PATH"; HOME=$(mktemp -d); here=$HOME
trap 'rm -rf "$HOME"' EXIT
name=$(basename ./*.csproj .csproj)
mkdir "$here/source" && cp -r . "$here/source/$name" && {_COPY} || exit 1
{_DOTNET} -build "$here/source/$name" || exit 1
printf '["%s"]' "$name" >"$here/save/Mods/enabled.json"
echo exit-nosave | {_DOTNET} {_WORLD} 2>&1 | tee log
grep -q 'Server started' log && ! grep -q 'An error occurred while loading' log
"""


class _TerrariaServer(Server):
    """A Terraria server, driven through its console.

    Replies share the console with the log, so each reply carries a random mark that was sent with its command.
    """

    _load_fault = ""
    """The first loading error, noted as it is read: generating the world then prints more than the log keeps."""

    def _until(self, mark: bytes) -> bytes:
        """Reads up to the line that holds the mark, and gives the rest of that line. Earlier lines go to the log."""
        while mark not in (line := self.console.readline()):
            self.console.note(line)
            if not self._load_fault and (fault := re.search(_MOD_FAULTS, line.decode(errors="replace"))):
                self._load_fault = fault[0].strip()[:500]
        return line.partition(mark)[2]

    def boot(self) -> None:
        self._until(b"Server started")
        # A mod that fails to load is switched off, and the server carries on.
        if self._mod not in self.query("mods"):
            raise ModFault("the game did not load the mod")

    def blame(self) -> Exception | None:
        if self._load_fault:
            return ModFault(self._load_fault, self.log)
        return None if "Finding Mods" in self.log else GameError(f"Terraria did not start: {self.log[-300:]}")

    def query(self, code: str) -> Any:
        """Sends each line as a command, and gives the value of the last."""
        reply = {}
        for command in filter(None, map(str.strip, code.splitlines())):
            mark = secrets.token_hex(8)
            self.console.sendall(f"benchgrid {mark} {command}\n".encode())
            try:
                reply = json.loads(self._until(f"{mark}=".encode()))
            except ValueError:
                raise ServerDied from None
            if "ours" in reply:
                raise GameError(f"a check is not a command of the evaluator: {reply['ours']}")
            if "raised" in reply:
                raise CheckRaised(reply["raised"])
        return reply.get("value")

    def registry(self) -> dict[str, dict[str, Any]]:
        return {kind: self.query(kind) for kind in ("items", "recipes", "entities")}


@dataclass(frozen=True)
class Terraria(Game):
    name = "terraria"
    sources = (EVALUATOR,)
    boot_limit = 600
    try_script = _TRY
    memory = 2**31
    _server = _TerrariaServer

    def _version(self) -> str:
        script = 'command -v dotnet >/dev/null && cksum <"$BENCHGRID_GAME/tModLoader/tModLoader.dll"'
        return self._output_of(script, "It needs dotnet and tModLoader: see docs/reference/games.md.")

    def build(self, sources: Files, mod: str, seconds: float, executable: Set[str] = frozenset()) -> Files:
        # A mod takes its name from its folder.
        placed = {f"source/{mod}/{name}": content for name, content in sources.items()}
        made = self._compile(_BUILD, placed, seconds, "save/Mods/", {f"source/{mod}/{name}" for name in executable})
        if not made.get(name := f"{mod}.tmod", b"").startswith(b"TMOD"):
            raise ModFault(f"the build makes no {name}")
        return {name: made[name]}

    @cached_property
    def _evaluator(self) -> Files:
        try:
            return self.build(files_of(EVALUATOR), EVALUATOR.name, _EVALUATOR_BUILD_SECONDS)
        except ModFault as fault:
            raise GameError(f"the evaluator mod does not build: {fault}") from None

    def _install(self, box: Sandbox, built: Files, mod: str, seed: int) -> Sequence[str]:
        enabled = {"enabled.json": json.dumps([EVALUATOR.name, mod]).encode()}
        for name, content in {**built, **self._evaluator, **enabled}.items():
            box.put(f"save/Mods/{name}", content)
        return ["sh", "-c", _SERVE, str(seed)]
