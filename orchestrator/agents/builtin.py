"""What the built-in agents can tell the orchestrator beyond `Agent`."""

from pathlib import Path
from typing import Any

from orchestrator.api import Agent, Task


class BuiltIn(Agent):
    """Its keys never hash its code, so that an upgrade repeats no run. Its defaults must never change.

    It keeps to `time_limit` itself, so that it can still report what it used and made.
    """

    def identity(self) -> dict[str, Any]:
        """What decides its replies besides its settings, or in place of those that are `operational`."""
        return {}

    @property
    def has_workspace(self) -> bool:
        """Whether it works in a folder, and delivers what it changes there."""
        return False

    def input_folders(self) -> list[Path]:
        """The folders whose content `identity` hashes."""
        return []

    def changed_by(self) -> tuple[str, ...]:
        """The names of the fixes that changed what it sends for the same settings."""
        return ()

    def secret_names(self) -> tuple[str, ...]:
        """The environment variables that hold secrets which it passes on."""
        return ()

    def check_task(self, task: Task) -> None:
        """Raises `BadInput` if it cannot attempt such a task."""

    def most_usd_for(self, task: Task) -> float:
        """The most that one attempt can cost, which may be infinite."""
        return 0
