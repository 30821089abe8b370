"""`benchgrid status`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from actors.licences import default_folder, snapshot
from orchestrator.api import BadInput
from orchestrator.text.terminal import duration, say, show_table


def read(experiment: Path | None, ledger: Path | None) -> dict[str, Any]:
    from orchestrator.experiment import load

    if ledger and not ledger.is_dir():
        raise BadInput(f"--ledger: {ledger} is not a folder")
    folder = ledger or (experiment and load(experiment).limits.ledger) or default_folder()
    try:
        return {"ledger": str(folder), **snapshot(folder)}
    except OSError as error:
        raise BadInput(f"cannot read the ledger {folder}: {error.strerror or 'it is busy'}") from None


def show(found: Mapping[str, Any]) -> None:
    def who(entry: Mapping[str, Any]) -> str:
        return f"{entry['sweep']} ({entry['host']}, pid {entry['pid']})"

    def row(state: str, entry: Mapping[str, Any]) -> list[str]:
        seats = ", ".join(f"{count} {name}" for name, count in entry["features"].items())
        return [state, entry["sweep"], entry["purpose"], seats, duration(max(time.time() - entry["since"], 0))]

    if not found["sweeps"]:
        say(f"No sweep is running on the ledger {found['ledger']}.")
    for sweep in found["sweeps"]:
        say(f"{who(sweep)}: {sweep['progress'] or 'starting'}")
    if features := found["features"]:
        say()
        show_table(["feature", "held", "cap"], [[name, f["held"], f["cap"] or "-"] for name, f in features.items()])
    if rows := [row(state, entry) for state in ("holding", "waiting") for entry in found[state]]:
        say()
        show_table(["", "sweep", "step", "seats", "for"], rows, text_columns=4)
