"""MATLAB, or GNU Octave in its place, behind one interface. See docs/matlab.md."""

from actors.matlab.engines import Engine
from actors.matlab.instance import Instance, Ran, StartFailed, quoted
from actors.matlab.pooled import Matlab
from actors.matlab.tools import MatlabTools

__all__ = ["Engine", "Instance", "Matlab", "MatlabTools", "Ran", "StartFailed", "quoted"]
