"""Runs untrusted programs in Docker or bubblewrap, through one interface. See docs/sandboxes.md."""

from actors.process import Finished
from actors.sandbox.box import Sandbox, require
from actors.sandbox.confinement import Confinement, SandboxError
from actors.sandbox.files import Collected, TooLarge

__all__ = ["Collected", "Confinement", "Finished", "Sandbox", "SandboxError", "TooLarge", "require"]
