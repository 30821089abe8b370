"""Runs untrusted programs in Docker, Apptainer or bubblewrap, through one interface. See docs/sandboxes.md."""

from actors.programs.run import Finished
from actors.sandbox.box import Sandbox, require
from actors.sandbox.confinement import WITH_IMAGES, Confinement, Kind, SandboxError, kind_of
from actors.sandbox.files import Collected, TooLarge

__all__ = [
    "WITH_IMAGES",
    "Collected",
    "Confinement",
    "Finished",
    "Kind",
    "Sandbox",
    "SandboxError",
    "TooLarge",
    "kind_of",
    "require",
]
