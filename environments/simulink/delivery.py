"""The first gate. It takes no seat, and passes on only the files, so that equal models are simulated once."""

from orchestrator import Inputs, Outcome, Output


def delivered(given: Inputs) -> Output | Outcome:
    name, files = given.hidden["model"], given.reply.files
    if name not in files or not files[name].read_bytes():
        return Outcome.failed(f"{name} was not delivered")
    return Output(files={**given.hidden["files"], **files})
