"""Finds ngspice, and reads what it prints."""

import functools
import re
import subprocess
from pathlib import Path

from actors.sandbox import find_program

_FLOAT = r"[-+]?\d+\.?\d*(?:e[-+]?\d{1,3})?"
_PRINTED = re.compile(rf"^(\w+) *= *({_FLOAT})(?:,({_FLOAT}))?(?!\S)", re.MULTILINE | re.IGNORECASE)


def program() -> Path:
    if found := find_program("ngspice"):
        return found
    raise OSError("ngspice is not installed. Run: sudo apt-get install ngspice")


@functools.cache
def version() -> str:
    said = subprocess.run([program(), "--version"], capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout
    if found := re.search(r"ngspice-(\S+)", said):
        return found[1]
    raise OSError(f"{program()} does not say which version it is")


def printed(output: str) -> dict[str, complex]:
    """The last value that `meas` or `print` gave for each name.

    A failed measurement shows only by its absence here: the exit status does not tell.
    """
    return {name: complex(float(real), float(imaginary or 0)) for name, real, imaginary in _PRINTED.findall(output)}
