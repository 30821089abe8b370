"""What a test may need of the machine."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
MCP_SERVER = Path(__file__).with_name("mcp_server.py")


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def outside_data(name):
    folder = CHECKOUT.parent / "shared" / "data" / name
    if not folder.is_dir():
        missing(f"the outside data set {name} is not beside this checkout")
    return folder


def unshared(*namespaces):
    """The words that run a command in new namespaces of those kinds."""
    words = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *(f"--{kind}" for kind in namespaces)]
    if subprocess.run([*words, "true"], capture_output=True).returncode:
        missing(f"this user cannot make a {' and '.join(namespaces)} namespace")
    return words


def from_conda(program):
    """Its path. `make test` installs it if the machine has micromamba."""
    return shutil.which(program, path=f"{CHECKOUT}/.tools/bin:{os.environ['PATH']}") or pytest.skip(f"needs {program}")
