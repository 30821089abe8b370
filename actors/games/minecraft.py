"""Minecraft with Fabric. Checks are server commands, sent over RCON. This code is untested on the real game."""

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

EVALUATOR = Path(__file__).with_name("fabric_mod")
_LONGEST_COMMAND = 1446
_PASSWORD = secrets.token_hex(16)
_BUILD = 'cp -r "$BENCHGRID_GAME/gradle-home" "$HOME/gradle" && gradle -g "$HOME/gradle" --offline --no-daemon build'
_EVALUATOR_BUILD_SECONDS = 1800
_COPY = 'cp -rn "$BENCHGRID_GAME/server/." .'
# The sandbox has no network, so RCON is carried on the standard streams, once the server listens.
_SERVE = f"""{_COPY} && echo 'benchgrid: starting' >&2 || exit
java -Xmx3G -jar fabric-server-launch.jar nogui </dev/null >&2 & server=$!
until {{ exec 3<>/dev/tcp/127.0.0.1/25575; }} 2>/dev/null; do kill -0 $server 2>/dev/null || exit; sleep 0.1; done
echo listening; exec 4<&0; cat <&4 >&3 & cat <&3"""
_PROPERTIES = """\
enable-rcon=true
rcon.password={password}
rcon.port=25575
server-ip=127.0.0.1
online-mode=false
level-seed={seed}
level-type=minecraft:flat
generate-structures=false
max-tick-time=-1
"""
_MOD_FAULTS = r"Incompatible mods? .*|Could not execute entrypoint .*|Mixin apply .* failed.*|Mod resolution failed.*"
_TRY = f"""\
#!/bin/sh
# Builds the mod in this folder, loads it into a new Minecraft server, and prints the log.
BENCHGRID_GAME=${{BENCHGRID_GAME:-/opt/game}}; PATH="$BENCHGRID_GAME/bin:$PATH"; HOME=$(mktemp -d)
trap 'rm -rf "$HOME"' EXIT
cp -r . "$HOME/mod" && cd "$HOME/mod" && {_BUILD} || exit 1
mkdir -p "$HOME/server/mods" && cd "$HOME/server" && {_COPY} || exit 1
for jar in "$HOME"/mod/build/libs/*.jar; do case $jar in *-sources.jar | *-dev.jar) ;; *) cp "$jar" mods ;; esac; done
printf 'online-mode=false\\nserver-ip=127.0.0.1\\nlevel-type=minecraft:flat\\n' >server.properties
echo stop | timeout -s KILL 600 java -jar fabric-server-launch.jar nogui 2>&1 | tee log
grep -q 'Done (' log
"""


class _MinecraftServer(Server):
    def boot(self) -> None:
        from mctools import RCONClient

        self.console.readline()
        self._client = RCONClient("127.0.0.1", format_method=RCONClient.RAW)
        self._client.proto.sock, self._client.proto.connected = _ConsoleSocket(self.console), True
        if not self._client.login(_PASSWORD):
            raise GameError("the Minecraft server refused the RCON login")
        if self._mod not in self.query("benchgrid mods"):
            raise ModFault("the game did not load the mod")

    def blame(self) -> Exception | None:
        if "agree to the EULA" in self.log:
            return GameError(
                "Minecraft's EULA is not accepted. Read it, and edit eula.txt in the game's server folder."
            )
        if "Loading Minecraft" not in self.log:
            return GameError(f"Minecraft did not start: {' '.join(self.log.split())[-300:]}")
        fault = re.search(_MOD_FAULTS, self.log)
        return ModFault(fault[0][:500], self.log) if fault else None

    def query(self, code: str) -> Any:
        """Sends each line as a command, and gives the reply to the last.

        "Test passed" and "Test failed" become booleans, JSON is parsed, and any other reply stays text.
        """
        from mctools.errors import RCONError

        reply = ""
        for command in filter(None, map(str.strip, code.splitlines())):
            if len(command.encode()) > _LONGEST_COMMAND:
                raise GameError(f"RCON takes commands of at most {_LONGEST_COMMAND} bytes: {command[:40]}...")
            try:
                reply = self._client.command(command.removeprefix("/"))
            except (RCONError, UnicodeDecodeError):
                raise ServerDied from None
            # RCON has no status. This is how the game points at what it cannot parse, such as an unknown item.
            if "<--[HERE]" in reply:
                raise CheckRaised(reply)
        if reply.startswith(("Test passed", "Test failed")):
            return reply.startswith("Test passed")
        try:
            return json.loads(reply)
        except ValueError:
            return reply

    def registry(self) -> dict[str, dict[str, Any]]:
        return {kind: self.query(f"benchgrid {kind}") for kind in ("items", "recipes", "entities")}


class _ConsoleSocket:
    """The console as a socket that the client's finaliser cannot close."""

    def __init__(self, console: Any) -> None:
        self.recv, self.sendall = console.recv, console.sendall


@dataclass(frozen=True)
class Minecraft(Game):
    name = "minecraft"
    sources = (EVALUATOR,)
    boot_limit = 600
    try_script = _TRY
    memory = 2**32
    _server = _MinecraftServer

    def _version(self) -> str:
        script = """command -v java >/dev/null && command -v gradle >/dev/null && cd "$BENCHGRID_GAME/server" &&
        grep -qi '^eula=true' eula.txt && cat fabric-server-launch.jar mods/*.jar | cksum"""
        return self._output_of(
            script, "It needs java, gradle, and a server folder whose EULA you accepted: see docs/reference/games.md."
        )

    def build(self, sources: Files, mod: str, seconds: float, executable: Set[str] = frozenset()) -> Files:
        made = self._compile(f"rm -rf build; {_BUILD}", sources, seconds, "build/libs/", executable)
        jars = [name for name in made if name.endswith(".jar") and not name.endswith(("-sources.jar", "-dev.jar"))]
        if len(jars) != 1:
            raise ModFault(f"the build makes {len(jars)} jars in build/libs, and one is wanted")
        return {f"{mod}.jar": made[jars[0]]}

    @cached_property
    def _evaluator(self) -> Files:
        try:
            return self.build(files_of(EVALUATOR), "benchgrid", _EVALUATOR_BUILD_SECONDS)
        except ModFault as fault:
            raise GameError(f"the evaluator mod does not build: {fault}") from None

    def _install(self, box: Sandbox, built: Files, mod: str, seed: int) -> Sequence[str]:
        box.put("server.properties", _PROPERTIES.format(password=_PASSWORD, seed=seed).encode())
        for name, content in {**built, **self._evaluator}.items():
            box.put(f"mods/{name}", content)
        return ["bash", "-c", _SERVE]
