"""Runs MATLAB, or GNU Octave in its place, for verifier steps and for agents. See docs/reference/matlab.md.

Plug-ins may use the names in `__all__`.
"""

from actors.matlab.engines import Engine
from actors.matlab.instance import StartFailed as StartFailed
from actors.matlab.instance import quoted
from actors.matlab.pooled import Matlab
from actors.matlab.tools import MatlabTools

__all__ = ["Engine", "Matlab", "MatlabTools", "quoted"]
