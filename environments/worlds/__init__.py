"""World editing, by the protocol of IGMWorld: an agent writes a mod, which is judged inside the running game."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, model_validator

from actors.games import GAMES, Game
from actors.sandbox import WITH_IMAGES, Kind, kind_of
from environments.taskfiles import Strict, task_folders
from environments.worlds import prompts
from environments.worlds.building import SCRIPT, build
from environments.worlds.folder import WorldFolder
from environments.worlds.headline import STAGES, TABLES, paper_tables
from environments.worlds.observation import MOST_STARTS, baseline, control, observe
from environments.worlds.scoring import score
from environments.worlds.similarity import Dino, Similarity
from environments.worlds.visuals import natives_of, visual
from orchestrator import AGENT, BadInput, Environment, File, InputPath, Output, Ratio, Step, Task

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["Similarity", "Worlds"]

BUNDLED = Path(__file__).parent / "bundled"
_DEBIAN_TEXTURES = Path("/usr/share/games/minetest/games/minetest_game/mods")
_CODE = (".lua", ".java", ".cs")
_Shown = Annotated[InputPath, PlainSerializer(str)]
"""A path that, unlike an environment's others, an agent's sandbox may show: its build script needs the game."""


class Install(Strict):
    """Where the user has one game."""

    folder: _Shown | None = None
    image: str | None = None
    release: str | None = None
    natives: InputPath | None = None


class Worlds(Environment):
    """Modding tasks: two gates, then state, behaviour and regression checks, all of which must pass.

    Visuals are reported apart.
    """

    gates = STAGES
    tables = TABLES

    path: InputPath | None = None
    games: dict[Literal["luanti", "minecraft", "terraria"], Install] = Field(default={"luanti": Install()})
    sandbox: Kind | None = None
    image: str | None = None
    mounts: list[_Shown] = Field(default_factory=list)
    world_seed: int = Field(1, ge=0, lt=2**31)
    build_limit: float = Field(900, gt=0)
    boot_limit: float | None = Field(None, gt=0)
    check_limit: float = Field(30, gt=0)
    false_failure: float = Field(1e-6, gt=0, lt=1)
    side_effects: Literal["fail", "report"] = "fail"
    visual: bool = False
    visual_model: str = "facebook/dinov2-small"
    solution: str = Field("reference", pattern=r"^\w[\w/-]*$")

    @model_validator(mode="after")
    def _images_are_used(self) -> Self:
        if self.sandbox not in (None, *WITH_IMAGES) and (self.image or any(each.image for each in self.games.values())):
            raise ValueError("an `image` is used only with `sandbox: docker` or `apptainer`")
        return self

    def similarity(self) -> Similarity:
        """The measure of likeness for the visual stage. A subclass can give another."""
        return Dino(self.visual_model)

    def _install(self, game: Any) -> Install:
        return self.games.get(game, Install())

    def _game(self, name: str) -> Game:
        install = self._install(name)
        image = install.image or self.image
        if self.sandbox in WITH_IMAGES and not image:
            raise BadInput(f"`sandbox: {self.sandbox}` needs an `image` with {name}. cluster/ has the Dockerfiles.")
        if (sandbox := kind_of(self.sandbox, image)) == "apptainer" and not Path(image or "").is_absolute():
            raise BadInput("image: give the absolute path that the Apptainer image has on every node")
        hidden = (self.path or BUNDLED, Path(__file__).parents[1])
        return GAMES[name](sandbox, image, install.folder, install.release, tuple(self.mounts), hidden)

    def tasks(self) -> Iterator[Task]:
        for root in [self.path] if self.path else [BUNDLED / game for game in self.games]:
            for name, path in task_folders(root):
                yield self._task(name, WorldFolder.read(path))

    def _task(self, name: str, folder: WorldFolder) -> Task:
        public, checks, solution = folder.public, folder.checks, folder.solution(self.solution)
        natives = self._install(public.game).natives or _DEBIAN_TEXTURES
        visuals = {asset.file: natives_of(asset, natives) for asset in checks.visuals if self.visual}
        counts = {"criteria": len(checks.criteria), "regression": len(checks.regression), "visuals": len(visuals)}
        return Task(
            name,
            prompts.render(public),
            files=folder.scaffold | {SCRIPT: File.of(GAMES[public.game].try_script.encode())},
            time_limit=public.time_limit,
            hidden={
                "game": public.game,
                "mod": public.mod,
                "scaffold": folder.scaffold,
                "reference": folder.solution("reference"),
                "protected": public.protected,
                "criteria": checks.probes("criteria"),
                "regression": checks.probes("regression"),
                "rules": checks.rules() | {"level": public.level},
                "visuals": visuals,
            },
            answer_files=sorted(folder.scaffold, key=lambda file: (file != "init.lua", not file.endswith(_CODE), file)),
            solution=Output(files=solution) if solution else None,
            tags={"game": public.game, "level": public.level, **counts},
        )

    def steps(self, task: Task) -> list[Step]:
        game, probes = self._game(task.hidden["game"]), [*task.hidden["criteria"], *task.hidden["regression"]]
        boot, building = self.boot_limit or game.boot_limit, {"build_limit": self.build_limit}
        serving = {"seed": self.world_seed, "boot_limit": boot, "check_limit": self.check_limit}
        # Builds, boots and checks have deadlines of their own. The step's limit only catches a worker that hangs.
        limit = 3 * self.build_limit + MOST_STARTS * sum(
            boot + self.check_limit + probe["wait"] + 60 for probe in probes * 2
        )
        in_game: dict[str, Any] = {"needs": game, "sources": game.sources, "time_limit": limit}
        both = building | serving
        judging = {"false_failure": self.false_failure, "side_effects": self.side_effects}
        looks = [Step(visual, needs=self.similarity(), reads=["visuals"])] if task.hidden["visuals"] else []
        return [
            Step(baseline, after=(), reads=["mod", "scaffold", "regression"], settings=both, **in_game),
            Step(control, after=(), reads=["mod", "scaffold", "reference", "criteria"], settings=both, **in_game),
            *looks,
            Step(build, after=[AGENT, baseline], reads=["mod", "scaffold", "protected"], settings=building, **in_game),
            Step(observe, after=build, reads=["mod", "criteria", "regression"], settings=serving, **in_game),
            Step(score, after=[baseline, control, observe], reads=["mod", "rules"], settings=judging),
        ]

    def headline(self, trials: "pa.Table") -> dict[str, Ratio]:
        return paper_tables(trials)
