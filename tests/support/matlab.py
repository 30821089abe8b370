import os
import shutil
from pathlib import Path


def install_standin(folder):
    """A MATLAB root in that folder. Gives the variables that make it the installed one, and its behaviour file."""
    root = Path(shutil.copytree(Path(__file__).with_name("matlab_standin"), folder / "MATLAB"))
    variables = {"PATH": f"{root}/bin:{os.environ['PATH']}", "PYTHONPATH": str(root / "python")}
    return variables, root / "python/matlab/behaviour"
