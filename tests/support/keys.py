"""The keys of an experiment's steps, which no public function gives."""

from orchestrator.experiment import load
from orchestrator.grid.trials import Grid


def reply_keys(experiment):
    """Every trial's agent key, in the grid's order."""
    grid = Grid(load(experiment))
    return [grid.trial(number).reply_key() for number in range(grid.size)]


def step_digests(experiment):
    """By its environment's name and its own, the digest of all that each step depends on besides its inputs."""
    return {f"{suite.name} {node.name}": node.digest for suite in Grid(load(experiment)).suites for node in suite.nodes}


def step_code(experiment):
    """By step, the digest of each file that its key hashes."""
    return {node.name: node.parts["code"] for suite in Grid(load(experiment)).suites for node in suite.nodes}
