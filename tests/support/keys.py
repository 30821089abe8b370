"""The keys of an experiment's steps, which no public function gives."""

from orchestrator.experiment import load
from orchestrator.grid.trials import Grid


def reply_keys(experiment):
    """Every trial's agent key, in the grid's order."""
    grid = Grid(load(experiment))
    return [grid.trial(number).reply_key() for number in range(grid.size)]


def step_digests(experiment):
    """By its environment's name and its own, the digest of all that each step depends on besides its inputs."""
    return {
        f"{environment.name} {step.name}": step.digest
        for environment in Grid(load(experiment)).environments
        for step in environment.steps
    }


def step_code(experiment):
    """By step, the digest of each file that its key hashes."""
    return {
        step.name: step.parts["code"]
        for environment in Grid(load(experiment)).environments
        for step in environment.steps
    }
