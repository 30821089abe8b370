"""`benchgrid init`."""

import shutil
from pathlib import Path

from orchestrator.api import BadInput
from orchestrator.plugins.imports import BENCHGRID
from orchestrator.text import terminal


def write_starters(folder: Path) -> None:
    # The wheel carries the checkout's experiments/ inside the package.
    packaged = BENCHGRID / "orchestrator" / "starters"
    source = packaged if packaged.is_dir() else BENCHGRID / "experiments"
    for starter in sorted(path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts):
        target = folder / starter.relative_to(source)
        if target.exists():
            terminal.say(f"kept  {target} (it already exists)")
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(starter, target)
        except OSError as error:
            raise BadInput(f"cannot write {target}: {error.strerror}") from None
        terminal.say(f"wrote {target}")
    terminal.say(f"\nNext, with no key or network: benchgrid run {folder / 'quickstart.yaml'}")
