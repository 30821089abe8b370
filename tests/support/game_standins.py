"""Stands in for `gradle`, `java` and `dotnet`, by the name that it is run under. It speaks the games' protocols.

It compiles nothing: a mod's behaviour is read off its text, in which capitals such as CRASH_AT_LOAD ask for a fault.
"""

import json
import random
import re
import socket
import struct
import sys
import zipfile
from pathlib import Path


def sources(folder):
    text = "".join(path.read_text() for path in sorted(folder.rglob("*")) if path.suffix in (".cs", ".java"))
    if "SYNTAX_ERROR" in text:
        sys.exit("Mod.src:3: error: ';' expected")
    return text


def gradle():
    code, resources = sources(Path("src")), Path("src/main/resources")
    Path("build/libs").mkdir(parents=True)
    Path("build/libs/mod-1.0.0-sources.jar").touch()
    with zipfile.ZipFile("build/libs/mod-1.0.0.jar", "w") as jar:
        jar.writestr("code", code)
        for path in resources.rglob("*.json"):
            jar.write(path, path.relative_to(resources))


class Minecraft:
    def __init__(self):
        self.jars = [zipfile.ZipFile(path) for path in Path("mods").glob("*.jar") if path.stat().st_size]
        self.block, self.items = "", []

    def drops(self):
        name = f"data/minecraft/loot_table/blocks/{self.block.partition(':')[2]}.json"
        for jar in (jar for jar in self.jars if name in jar.namelist()):
            pools = json.loads(jar.read(name))["pools"]
            lucky = [pool for pool in pools if random.random() < pool["conditions"][0].get("chance", 1)]
            return [pool["entries"][0]["name"] for pool in lucky]
        return [self.block.replace("grass_block", "dirt")]

    def answer(self, command):
        match command.split():
            case ["benchgrid", "mods"]:
                return json.dumps([json.loads(jar.read("fabric.mod.json"))["id"] for jar in self.jars])
            case ["benchgrid", kind]:
                return json.dumps({f"minecraft:{kind}_{number}": {"size": number} for number in range(1000)})
            case ["repeat", count]:
                return "x" * int(count)
            case ["setblock" | "forceload", *_, last]:
                self.block = last
                return "Changed the block"
            case ["kill", _]:
                self.items = []
                return "No entity was found"
            case ["loot", *_]:
                self.items += self.drops()
                return "Dropped"
            case ["execute", "if", "entity", which]:
                return "Test passed, count: 1" if which.split('"')[1] in self.items else "Test failed"
        return f"Unknown or incomplete command, see below for error{command}<--[HERE]"


def java():
    if "eula=true" not in Path("eula.txt").read_text():
        sys.exit("You need to agree to the EULA in order to run the server.")
    print("Loading Minecraft 1.21.1 with Fabric Loader 0.19.3", flush=True)
    world = Minecraft()
    if any(b"CRASH_AT_LOAD" in jar.read("code") for jar in world.jars):
        sys.exit("java.lang.RuntimeException: Could not execute entrypoint stage 'main' due to errors")
    settings = dict(line.split("=") for line in Path("server.properties").read_text().split())
    random.seed(settings.get("level-seed"))
    print('Done (0.1s)! For help, type "help"', flush=True)
    if settings.get("enable-rcon") != "true":
        return
    with socket.create_server(("127.0.0.1", int(settings["rcon.port"]))) as listener:
        client, _ = listener.accept()
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(number, kind, text):
        client.sendall(struct.pack("<iii", len(text) + 10, number, kind) + text.encode() + b"\0\0")

    while packet := client.recv(1460):
        length, number, kind = struct.unpack_from("<iii", packet)
        if length != len(packet) - 4:
            sys.exit("two packets came back to back, so the connection is dropped")
        text = packet[12:-2].decode()
        if kind == 3:
            accepted = text == settings["rcon.password"] and not Path("refuse-login").exists()
            send(number if accepted else -1, 2, "")
            continue
        reply = world.answer(text) if kind == 2 else f"Unknown request {kind:x}"
        for start in range(0, len(reply) or 1, 4096):
            send(number, 0, reply[start : start + 4096])


class Terraria:
    """The game's rules that bear on the evaluator mod, whose source says how it meets them."""

    def __init__(self, mods):
        self.evaluator = (mods / "BenchgridEvaluator.tmod").read_text()
        self.items = {name: {"damage": 5, "useTime": 13, "crit": 0} for name in ("CopperShortsword", "TinShortsword")}
        self.loaded, self.npc = [], None
        for name in json.loads((mods / "enabled.json").read_text()):
            self.load(name, (mods / f"{name}.tmod").read_text())

    def load(self, name, code):
        print("Loading...\n" * 20_000 * ("CHATTY" in code), end="")
        if "CRASH_AT_LOAD" in code:
            print(f"An error occurred while loading {name} v0.1")
            print("The mod(s) and any dependencies have been automatically disabled.")
            return
        self.loaded.append(name)
        for item, body in re.findall(r"item\.type == ItemID\.(\w+)\) \{(.*?)\}", code, re.DOTALL):
            self.items[item] |= {field: int(value) for field, value in re.findall(r"item\.(\w+) = (\d+)", body)}
        for item, damage in re.findall(r"class (\w+) : ModItem.*?Item\.damage = (\d+)", code, re.DOTALL):
            self.items[f"{name}/{item}"] = {"damage": int(damage)}

    def answer(self, words):
        match words:
            case ["item", name, field]:
                return self.items[name.replace(":", "/") if "Replace(':', '/')" in self.evaluator else name][field]
            case ["spawn", _]:
                self.npc = {"active": True}
                return True
            case ["tick", _]:
                # With no player near, an NPC despawns unless a mod's CheckActive says no.
                self.npc["active"] = "override bool CheckActive" in self.evaluator
                return None
            case ["npc", field]:
                return self.npc[field]
        listed = {name.replace("/", ":"): fields for name, fields in self.items.items()}
        return {"mods": self.loaded, "items": listed}.get(words[0], {})


def dotnet():
    mods = Path(sys.argv[sys.argv.index("-tmlsavedirectory") + 1], "Mods")
    if "-build" in sys.argv:
        source = Path(sys.argv[sys.argv.index("-build") + 1])
        mods.mkdir(parents=True)
        (mods / f"{source.name}.tmod").write_text("TMOD" + sources(source))
        return
    print("Finding Mods...")
    world = Terraria(mods)
    for step in range(30_000):
        print(f"{step / 300:.1f}% - Generating world terrain - {step % 1000 / 10:.1f}%")
    print("Server started", flush=True)
    for line in sys.stdin:
        words = (line if "IsCaseSensitive => true" in world.evaluator else line.lower()).split()
        if words[:1] != ["benchgrid"]:
            return
        try:
            reply = {"value": world.answer(words[2:])}
        except KeyError as error:
            reply = {"raised": f"The given key {error} was not present in the dictionary."}
        print(f"Saving world data: 100%\n: {words[1]}={json.dumps(reply)}", flush=True)


if __name__ == "__main__":
    {"gradle": gradle, "java": java, "dotnet": dotnet}[Path(sys.argv[0]).name]()
