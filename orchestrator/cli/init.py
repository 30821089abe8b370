"""`benchgrid init`: writes the starter experiments."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from actors.folders import files_under
from orchestrator.api import BadInput
from orchestrator.plugins.imports import BENCHGRID
from orchestrator.text.terminal import say


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    # The wheel carries the checkout's experiments/ inside the package.
    packaged = BENCHGRID / "orchestrator" / "starters"
    source = packaged if packaged.is_dir() else BENCHGRID / "experiments"
    for name, starter in files_under(source).items():
        target = folder / name
        if target.exists():
            say(f"kept  {target} (it already exists)")
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(starter, target)
        except OSError as error:
            raise BadInput(f"cannot write {target}: {error.strerror}") from None
        say(f"wrote {target}")
    say(f"\nNext, with no key or network: benchgrid run {folder / 'quickstart.yaml'}")
