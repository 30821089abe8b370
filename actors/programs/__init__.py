"""Runs other programs so that none outlives its time limit, its licence or the worker that started it.

Plug-ins may use the names in `__all__`, for programs that they trust. `actors.sandbox` runs the others.
"""

from actors.programs.run import Launch, run_program

__all__ = ["Launch", "run_program"]
