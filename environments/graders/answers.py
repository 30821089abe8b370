"""Finds the answer in what an agent delivered."""

from orchestrator import Inputs


def delivered(given: Inputs) -> str:
    """The reply; or, if the step's settings name a `file`, that file's text, which is empty if there is none."""
    if not (name := given.settings.get("file")):
        return given.reply.text
    file = given.reply.files.get(name)
    return file.read_bytes().decode("utf-8-sig", errors="replace") if file else ""


def tagged(text: str) -> str | None:
    """What the last `<answer>` block holds, closed or not. None if there is no such tag in lower case."""
    _, tag, rest = text.rpartition("<answer>")
    return rest.partition("</answer>")[0].strip() if tag else None


def missing(given: Inputs) -> str:
    """The reason to give for a trial that delivered no answer."""
    name = given.settings.get("file")
    return f"{name} was not delivered, or is empty" if name else "no answer was delivered"
