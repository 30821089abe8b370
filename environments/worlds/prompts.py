"""What the agent is told. A released template never changes, since users have paid for replies to it."""

from environments.worlds.building import SCRIPT
from environments.worlds.folder import WorldTaskFile

_GAMES_V1 = {
    "luanti": "Luanti (Minetest) 5.6 with Minetest Game",
    "minecraft": "Minecraft 1.21.1 with Fabric",
    "terraria": "Terraria with tModLoader",
}
_LUANTI_V1 = """ \
The server has no client: players are Lua tables with a player's methods, which stay where they are put. Time is \
simulated in steps of 0.125 s for globalsteps, minetest.after, node timers, ABMs, entities' on_step and the clocks. \
Draw random numbers with math.random.\
"""
_WHOLE_V1 = """\
Write the mod "{mod}" for {game}.

{request}

Requirements:
{requirements}

The working directory holds the mod's scaffold. Edit it in place; the files that you leave there are your answer. \
`sh {script}` builds the mod, loads it into a new world and prints the log.{protected}

Hidden checks will judge the mod by its behaviour in a running server, and will compare the rest of the game with an \
unmodded world, so change nothing that is not asked for.{remarks}
"""


def render(public: WorldTaskFile) -> str:
    kept = [
        f'"{entry.partition("#")[2]}" in {entry.partition("#")[0]}' if "#" in entry else entry
        for entry in public.protected
    ]
    return _WHOLE_V1.format(
        mod=public.mod,
        game=_GAMES_V1[public.game],
        request=public.request.strip(),
        requirements="\n".join(f"- {requirement.strip()}" for requirement in public.requirements),
        script=SCRIPT,
        protected=f" Do not change {', '.join(kept)}." if kept else "",
        remarks=_LUANTI_V1 if public.game == "luanti" else "",
    )
