"""Runs untrusted programs in Docker, Apptainer or bubblewrap, through one interface. See docs/reference/sandboxes.md.

Plug-ins may use the names in `__all__`. The other names are for Benchgrid's own agents and resources.
"""

from actors.programs.run import Finished
from actors.sandbox.box import Sandbox as Sandbox
from actors.sandbox.box import require as require
from actors.sandbox.confinement import WITH_IMAGES, Kind, SandboxError, kind_of
from actors.sandbox.confinement import Confinement as Confinement
from actors.sandbox.files import Collected as Collected
from actors.sandbox.files import TooLarge as TooLarge
from actors.sandbox.installs import find as find_program
from actors.sandbox.runner import SandboxRunner

__all__ = ["WITH_IMAGES", "Finished", "Kind", "SandboxError", "SandboxRunner", "find_program", "kind_of"]
