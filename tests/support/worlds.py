"""A world-editing task's steps run in this process, and the places where games are installed for tests."""

import sys
from pathlib import Path

from actors.sandbox import installs
from orchestrator import AGENT, File, Inputs, Outcome, Output

LUANTI = "/usr/lib/minetest/minetestserver"
LUANTI_DATA = ("/usr/share/games/minetest/builtin", "/usr/share/games/minetest/games/minetest_game")


class Judge:
    def __init__(self, environment):
        self.environment = environment
        self.tasks = {task.id: task for task in environment.tasks()}
        self._baselines = {}

    def __call__(self, name, changes=None, appended=""):
        """The verdict on the task's solution, with those files replaced or that text after its init.lua."""
        task = self.tasks[name]
        files = dict(task.solution.files) | {path: File.of(text.encode()) for path, text in (changes or {}).items()}
        if appended:
            files["init.lua"] = File.of(files["init.lua"].read_bytes() + appended.encode())
        self.outputs = {AGENT: Output(files=files), **self._baselines.get(name, {})}
        for step in self.environment.steps(task):
            if (called := step.function.__name__) not in self.outputs:
                given = Inputs(outputs=self.outputs, hidden=task.hidden, settings=step.settings, resource=step.needs)
                self.outputs[called] = result = step.function(given)
                if isinstance(result, Outcome):
                    return result if result.stage or result.status != "failed" else _staged(result, called)
                self._baselines[name] = {
                    step: self.outputs[step] for step in ("baseline", "control") if step in self.outputs
                }
        raise AssertionError("no step gave a verdict")


def _staged(outcome, stage):
    return Outcome.failed(outcome.reason, stage=stage, output=outcome.output)


def install_stand_in(game, folder):
    """The settings of an environment that uses it."""
    python = Path(sys.executable).resolve()
    program = f"#!{python} -I\n" + Path(__file__).with_name("game_standins.py").read_text()
    files = dict.fromkeys(("bin/java", "bin/gradle", "bin/dotnet"), program) | {"server/eula.txt": "eula=true\n"}
    empty = ("server/fabric-server-launch.jar", "server/mods/api.jar", "gradle-home/x", "tModLoader/tModLoader.dll")
    for name, text in (files | dict.fromkeys(empty, "")).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return {"games": {game: {"folder": folder}}, "mounts": [p for p in installs.needed_by(python) if p.exists()]}
