"""The first gate: the model's file must have been delivered.

The step takes no seat, and passes on only the files, so that equal models are simulated once.
"""

from environments.simulink.layout import read_layout
from orchestrator import Inputs, Outcome, Output


def delivered(given: Inputs) -> Output | Outcome:
    name, files = given.hidden["model"], given.reply.files
    if name not in files or not (model := files[name].read_bytes()):
        return Outcome.failed(f"{name} was not delivered")
    layout = read_layout(model) if name.endswith(".slx") else None
    metrics = {f"layout_{figure}": count for figure, count in layout._asdict().items()} if layout else {}
    return Output(files=given.reply.applied_to(given.hidden["files"]), metrics=metrics)
