"""Builds mods and runs game servers in sandboxes, behind one interface. See docs/reference/games.md.

Plug-ins may use the names in `__all__`.
"""

from actors.games.console import Killed, ServerDied, ServerHung
from actors.games.game import CheckRaised, Game, GameError, ModFault, ModRaised, Server
from actors.games.luanti import Luanti
from actors.games.minecraft import Minecraft
from actors.games.terraria import Terraria

GAMES: dict[str, type[Game]] = {"luanti": Luanti, "minecraft": Minecraft, "terraria": Terraria}

__all__ = [
    "GAMES",
    "CheckRaised",
    "Game",
    "GameError",
    "Killed",
    "ModFault",
    "ModRaised",
    "Server",
    "ServerDied",
    "ServerHung",
]
