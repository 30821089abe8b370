"""The costly steps: what a world does, with the mod and without it. Nothing here knows what is accepted."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from actors.games import CheckRaised, GameError, Killed, ModFault, ModRaised, Server, ServerDied, ServerHung
from environments.worlds.building import built_from, contents
from environments.worlds.draws import draws_for
from environments.worlds.evidence import Seen, write_evidence
from orchestrator import Inputs, Outcome, Output

MOST_STARTS = 3
"""How many servers must die at the same point before the mod is blamed. One may be ended from outside."""


class _World:
    """One evaluation's server, which is replaced if it hangs or dies, so that later checks still count."""

    def __init__(self, given: Inputs, built: Mapping[str, bytes]) -> None:
        self._limits = given.settings
        self._start = functools.partial(
            given.resource.serve, built, given.hidden["mod"], self._limits["seed"], self._limits["boot_limit"]
        )
        self._server: Server | None = None
        self.log = ""

    def _booted(self) -> Server:
        """The running server, which is started if there is none. Raises `ModFault` if the mod does not load."""
        if self._server:
            return self._server
        killed = False
        for _ in range(MOST_STARTS):
            try:
                server: Server = self._start()
                self._server = server
                return server
            except ServerHung as hang:
                raise ModFault(f"it takes more than {self._limits['boot_limit']:g} s to load", str(hang)) from None
            except ServerDied as death:
                killed, log = killed or isinstance(death, Killed), str(death)
        if killed:
            raise GameError("the server keeps being ended from outside")
        raise ModFault("it ends the server as it loads", log)

    def see(self, look: Callable[[Server], Any], seconds: float = 0) -> Seen:
        """Calls `look` with the server, and gives its result as `value`, or else the `problem` that stopped it.

        `look` gets `seconds` beyond the usual limit on a check, and is tried again on a new server if one dies. Raises
        `ModFault` if the mod does not load, and `GameError` if the game, the task or something outside is to blame.
        """
        killed, limit = False, self._limits["check_limit"] + seconds
        for _ in range(MOST_STARTS):
            server = self._booted()
            try:
                server.begin(limit)
                return {"value": look(server)}
            except CheckRaised as error:
                if isinstance(error, ModRaised):
                    self.stop()
                return {"problem": str(error)[:300]}
            except ServerHung:
                self.stop()
                return {"problem": f"the server hangs for more than {limit:g} s"}
            except ServerDied as death:
                self.stop()
                killed = killed or isinstance(death, Killed)
        if killed:
            raise GameError("the server keeps being ended from outside")
        return {"problem": "the server crashes or shuts down"}

    def stop(self) -> None:
        if server := self._server:
            self._server = None
            server.stop()
            self.log += server.log


def _run_probe(probe: Mapping[str, Any], server: Server) -> Any:
    server.act(probe["fixture"])
    if draws := probe["random"] and draws_for(**probe["random"]):
        return server.trials(probe["trigger"], probe["measure"], draws)
    server.act(probe["trigger"])
    if probe["wait"]:
        server.wait(probe["wait"])
    return server.query(probe["measure"])


def _watch(given: Inputs, built: Mapping[str, bytes], parts: Sequence[str]) -> tuple[dict[str, Any], Seen, str]:
    """Each part's observations by name, the registry, and the log. Raises `ModFault` if the mod does not load."""
    world = _World(given, built)
    try:
        observed = {
            part: {
                probe["name"]: world.see(functools.partial(_run_probe, probe), probe["wait"])
                for probe in given.hidden[part]
            }
            for part in parts
        }
        # Last, since a mod may change a definition long after it has loaded.
        registry = world.see(lambda server: server.registry())
    finally:
        world.stop()
    return observed, registry, world.log


def baseline(given: Inputs) -> Output | Outcome:
    """The step that observes the world with the bare scaffold.

    It comes before any build, so that a broken game is never an agent's fault.
    """
    try:
        built = built_from(given.hidden["scaffold"], given)
        observed, registry, log = _watch(given, built, ["regression"])
    except ModFault as fault:
        return Outcome.error(f"the task's own scaffold fails: {fault}", output=Output(transcript=fault.log))
    except (GameError, Killed) as fault:
        return Outcome.error("the build was ended from outside" if isinstance(fault, Killed) else str(fault))
    for name, seen in [*observed["regression"].items(), ("the registry", registry)]:
        if "problem" in seen:
            return Outcome.error(f"{name}, in the unmodded world: {seen['problem']}", output=Output(transcript=log))
    return write_evidence(observed, registry, log)


def control(given: Inputs) -> Output | Outcome:
    """The step that checks that each criterion can be measured with the reference mod.

    Without it, a slip in a check would be every agent's zero.
    """
    if not given.hidden["reference"]:
        return Output()
    try:
        built = built_from(given.hidden["scaffold"] | given.hidden["reference"], given)
        observed, _, log = _watch(given, built, ["criteria"])
    except ModFault as fault:
        return Outcome.error(f"the task's reference mod fails: {fault}", output=Output(transcript=fault.log))
    except (GameError, Killed) as fault:
        return Outcome.error("the build was ended from outside" if isinstance(fault, Killed) else str(fault))
    for name, seen in observed["criteria"].items():
        if "problem" in seen:
            return Outcome.error(f"{name}, with the reference mod: {seen['problem']}", output=Output(transcript=log))
    return Output()


def observe(given: Inputs) -> Output | Outcome:
    """The step that observes the world with the agent's mod."""
    try:
        # Regression checks run first, as they do in the unmodded world.
        return write_evidence(*_watch(given, contents(given.outputs["build"].files), ["regression", "criteria"]))
    except ModFault as fault:
        return Outcome.failed(str(fault), stage="load", output=Output(transcript=fault.log))
    except GameError as fault:
        return Outcome.error(str(fault))
