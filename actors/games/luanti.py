"""Luanti, formerly Minetest, with Minetest Game. Checks are Lua, run by the evaluator mod in luanti_mod/."""

import json
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actors.games.console import ServerDied
from actors.games.game import CheckRaised, Files, Game, GameError, ModFault, ModRaised, Server, files_of
from actors.sandbox import Sandbox

EVALUATOR = Path(__file__).with_name("luanti_mod")
_PROGRAM = 'server=$(PATH="$PATH:/usr/lib/minetest:/usr/games"; command -v minetestserver)'
# Mods can use the standard streams, so the channel moves to descriptors that only a trusted mod can open.
_SERVE = f"""{_PROGRAM}; exec 3<&0 4>&1 </dev/null >&2; ulimit -c 0; ulimit -d 2097152
exec "$server" --world world --gameid minetest --config minetest.conf --logfile ''"""
_WORLD = (
    "gameid = minetest\nbackend = dummy\nplayer_backend = dummy\nmod_storage_backend = dummy\nauth_backend = files\n"
)
_SETTINGS = """\
bind_address = 127.0.0.1
ipv6_server = false
secure.trusted_mods = benchgrid
mg_name = singlenode
fixed_map_seed = {seed}
time_speed = 0
dedicated_server_step = 0.02
active_block_mgmt_interval = 0.02
max_forceloaded_blocks = 64
server_unload_unused_data_timeout = 100000
benchgrid.mod = {mod}
benchgrid.seed = {seed}
"""
_TRY = f"""\
#!/bin/sh
# Loads the mod in this folder into a new Luanti world for three seconds, and prints the server's log.
{_PROGRAM}
name=$(sed -n 's/^name *= *//p' mod.conf); world=$(mktemp -d); trap 'rm -rf "$world"' EXIT
mkdir -p "$world/worldmods/zz_probe" && cp -r . "$world/worldmods/$name" || exit 1
echo "depends = $name" >"$world/worldmods/zz_probe/mod.conf"
echo 'minetest.after(3, function() print("LOADED") minetest.request_shutdown() end)' \\
    >"$world/worldmods/zz_probe/init.lua"
printf 'bind_address = 127.0.0.1\\nipv6_server = false\\nmg_name = singlenode\\n' >"$world/conf"
HOME="$world" timeout -s KILL 60 "$server" --world "$world" --gameid minetest --config "$world/conf" --logfile '' \\
    >"$world/log" 2>&1
cat "$world/log"
grep -q LOADED "$world/log"
"""


class _LuantiServer(Server):
    """A Luanti server, driven by lines of JSON to and from the evaluator mod.

    The world stands still between calls, so that a busy machine cannot change what a check sees.
    """

    _evaluator_loaded = False

    def _receive(self) -> Any:
        """The value in the evaluator's next reply. Raises the error that the reply reports, if it reports one."""
        try:
            reply = json.loads(self.console.readline().decode(errors="replace"))
        except (ValueError, RecursionError):
            raise ServerDied from None
        if "ours" in reply:
            raise GameError(f"a check is not valid Lua: {reply['ours']}")
        if "raised" in reply:
            raise CheckRaised(reply["raised"]) if reply.get("in_check") else ModRaised(reply["raised"])
        return reply.get("value")

    def _ask(self, call: str, **arguments: Any) -> Any:
        self.console.sendall(json.dumps({"call": call, **arguments}).encode() + b"\n")
        return self._receive()

    def boot(self) -> None:
        self._receive()
        self._evaluator_loaded = True
        if self._receive() is not True:
            raise ModFault("the game did not load the mod")

    def blame(self) -> Exception | None:
        if not self._evaluator_loaded:
            return GameError(f"Luanti did not start: {' '.join(self.log.split())[-300:]}")
        errors = re.findall(r"ERROR\[\w+\]: (.*)", self.log)
        if any(re.search("ModError|AsyncErr|unsatisfied dependencies", line) for line in errors):
            said = " ".join(errors).partition("stack traceback")[0]
            return ModFault(re.sub(r"\S*/worldmods/", "", said).strip()[:500], self.log)
        return None

    def begin(self, seconds: float) -> None:
        super().begin(seconds)
        self._ask("begin")

    def act(self, code: str) -> None:
        self._ask("act", code=code)

    def query(self, code: str) -> Any:
        return self._ask("query", code=code)

    def wait(self, seconds: float) -> None:
        self._ask("wait", seconds=seconds)

    def trials(self, trigger: str, measure: str, draws: Sequence[float | None]) -> list[Any]:
        return list(self._ask("trials", trigger=trigger, measure=measure, draws=[draw or False for draw in draws]))

    def registry(self) -> dict[str, dict[str, Any]]:
        return {kind: entries or {} for kind, entries in self._ask("registry").items()}


@dataclass(frozen=True)
class Luanti(Game):
    name = "luanti"
    sources = (EVALUATOR,)
    boot_limit = 60
    rigs = True
    try_script = _TRY
    memory = 2**28
    _server = _LuantiServer

    def _version(self) -> str:
        return self._output_of(
            f'{_PROGRAM}; "$server" --version | head -n 1', "Run: sudo apt-get install minetest-server"
        )

    def build(self, sources: Files, mod: str, seconds: float, executable: Set[str] = frozenset()) -> Files:
        """The sources, with a new mod.conf that makes the mod load after the evaluator. Lua is not compiled.

        Raises `ModFault` if there is no init.lua, or if the sources are a modpack.
        """
        if "init.lua" not in sources:
            raise ModFault("init.lua is missing")
        if pack := {"modpack.conf", "modpack.txt"} & sources.keys():
            raise ModFault(f"{min(pack)} makes it a modpack, and one mod is wanted")
        text = sources.get("mod.conf", b"").decode(errors="replace")
        given = dict(re.findall(r'(?m)^\s*((?:optional_)?depends)\s*=[ \t]*("""[^"]*"""|.*)', text))
        hard, soft = (re.findall(r"\w+", given.get(key, "")) for key in ("depends", "optional_depends"))
        lines = f"name = {mod}\ndepends = {','.join([*hard, 'benchgrid'])}\noptional_depends = {','.join(soft)}\n"
        return {**sources, "mod.conf": lines.encode()}

    def _install(self, box: Sandbox, built: Files, mod: str, seed: int) -> Sequence[str]:
        box.put("minetest.conf", _SETTINGS.format(seed=seed, mod=mod).encode())
        box.put("world/world.mt", _WORLD.encode())
        for folder, files in {"benchgrid": files_of(EVALUATOR), mod: built}.items():
            for name, content in files.items():
                box.put(f"world/worldmods/{folder}/{name}", content)
        return ["sh", "-c", _SERVE]
