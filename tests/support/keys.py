"""The keys of an experiment's steps, which no public function gives."""

from orchestrator.experiment import load
from orchestrator.grid import Grid


def reply_keys(experiment):
    """Every trial's agent key, in the grid's order."""
    grid = Grid(load(experiment))
    return [grid.trial(number).reply_key() for number in range(grid.size)]
