import json
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.machine import CHECKOUT

UV = str(Path(sys.executable).with_name("uv"))


@pytest.mark.slow
def test_the_wheel_runs_the_starters_under_uv_run_outside_the_checkout(lab):
    lab.environment |= {"UV_OFFLINE": "1", "UV_NO_CONFIG": "1"}
    build = "import os, sys, hatchling.build as b; os.chdir(sys.argv[1]); b.build_wheel(sys.argv[2])"
    lab.command("-c", build, CHECKOUT, lab.home, program=sys.executable)
    venv.create(lab.folder / ".venv", symlinks=True)
    lab.command("pip", "install", "--no-deps", "--compile-bytecode", *lab.home.glob("*.whl"), program=UV)
    # This lends the dependencies without the editable install, whose own .pth file is then not read.
    (site,) = lab.folder.glob(".venv/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    lab.write("pyproject.toml", '[project]\nname = "study"\nversion = "0"\nrequires-python = ">=3.11"\n')

    def uv_run(*words):
        return lab.command("run", "--no-sync", *words, program=UV).stdout

    assert uv_run("python", "-c", "import actors; print(actors.__file__)").startswith(str(site))
    uv_run("benchgrid", "init", "study")
    scores = {}
    for name in ("quickstart", "questions"):
        summary = json.loads(uv_run("benchgrid", "run", f"study/{name}.yaml", "mlflow.enabled=false", "--json"))
        scores |= {cell["agent"]: cell["score"] for cell in summary["cells"]}
    assert scores == {"nodal": 1, "dc-only": pytest.approx(11 / 25), "saved": 0.75, "oracle": 1, "nothing": 0}
