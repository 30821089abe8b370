"""Why the agents and verifiers that have work to do could not do it: a missing key, program or sandbox."""

from collections.abc import Callable, Iterator, Set

from actors.resource import External
from orchestrator.agents.sandboxed import Sandboxed
from orchestrator.api import AGENT, BadInput
from orchestrator.grid import Cell, Grid
from orchestrator.suites import blamed_on

Due = Set[tuple[str, str, str]]
"""The steps that may have to run, each as its environment, its agent and its name."""


def _checks(cell: Cell, steps: Set[str]) -> Iterator[tuple[str, str, Callable[[], None]]]:
    """Each with its place in the file, and what it examines."""
    agent, place = cell.contestant.entry, cell.suite.entry.place
    if AGENT in steps:
        yield agent.place, agent.name, agent.value.check
        for item in cell.suite.items if isinstance(agent.value, Sandboxed) else ():
            yield from ((place, repr(toolkit), toolkit.require) for toolkit in item.task.tools.values())
    for node in cell.suite.nodes:
        if node.name in steps and node.model:
            yield place, node.lane, node.model.require_key
        if node.name in steps and isinstance(node.step.needs, External):
            yield place, node.lane, node.step.needs.require


def problems(grid: Grid, due: Due) -> list[str]:
    checks: dict[tuple[str, str], Callable[[], None]] = {}
    for cell in grid.cells:
        steps = {step for *names, step in due if names == [cell.suite.name, cell.contestant.name]}
        checks |= {(place, subject): check for place, subject, check in _checks(cell, steps)}
    found = []
    for (place, _), check in checks.items():
        try:
            with blamed_on(place):
                check()
        except BadInput as problem:
            found.append(str(problem))
    return list(dict.fromkeys(found))
