"""What agents and verifiers need of a machine, and why none could do their work: a missing key, program or sandbox."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from actors.resource import External, Resource
from actors.workers.cluster import Failure
from orchestrator import keys
from orchestrator.agents.canned import Canned
from orchestrator.agents.sandboxed import Sandboxed
from orchestrator.api import AGENT, Agent, BadInput, Settings
from orchestrator.grid.tasks import ResolvedEnvironment, ResolvedStep, blamed_on
from orchestrator.grid.trials import Grid, ResolvedAgent
from orchestrator.limits.permits import Route
from orchestrator.models.endpoint import Endpoint
from orchestrator.worker.file_transfer import RemoteCall

Due = Set[tuple[str, str, str]]
"""The steps that may have to run, each as its environment, its agent and its name."""
_NODES_NAMED = 5


@dataclass(frozen=True)
class Requirement:
    """All that one lane needs of one machine."""

    lane: str
    checks: Sequence[tuple[str, Callable[[], None]]]
    """Each with its place in the experiment file."""
    paths: Sequence[Path]
    """The user's files that it reads there."""

    def problems(self) -> list[str]:
        found = []
        for place, check in self.checks:
            try:
                with blamed_on(place):
                    check()
            except BadInput as problem:
                found.append(str(problem))
        return list(dict.fromkeys(found))


def _require_route(endpoint: Endpoint, route: Route) -> None:
    if endpoint.route != route:
        raise BadInput("the variable for the model's address differs from the driver's. Set `base_url`.")


def _require_mounts(agent: Sandboxed) -> None:
    if absent := [path for path in agent.mounts if not path.exists()]:
        raise BadInput(f"mounts: {absent[0]} does not exist. Mounts are not sent to nodes.")


def _require_versions(resource: Resource, keyed: Mapping[str, str]) -> None:
    if (found := dict(resource.versions())) != keyed:
        raise BadInput(f"it has {found}, and this run uses {dict(keyed)}")


def paths_of(settings: Settings, exclude: Set[str]) -> list[Path]:
    paths: list[Path] = []

    def note(path: Path) -> str:
        paths.append(path)
        return ""

    keys.settings_of(settings, exclude, note)
    return paths


def _agent_paths(agent: Agent) -> list[Path]:
    if isinstance(agent, Sandboxed):
        return [*agent.own_files(), *paths_of(agent, {"mounts"})]
    return [] if isinstance(agent, Canned) else paths_of(agent, set())


def of_agent(grid: Grid, contestant: ResolvedAgent) -> Requirement:
    place, agent = contestant.entry.place, contestant.entry.value
    checks: list[tuple[str, Callable[[], None]]] = [(place, agent.check)]
    if isinstance(agent, Endpoint):
        checks.append((place, functools.partial(_require_route, agent, agent.route)))
    if isinstance(agent, Sandboxed):
        checks.append((place, functools.partial(_require_mounts, agent)))
        for suite in (cell.suite for cell in grid.cells if cell.contestant is contestant):
            toolkits = {repr(toolkit): toolkit for item in suite.items for toolkit in item.task.tools.values()}
            checks += [(suite.entry.place, toolkit.require) for toolkit in toolkits.values()]
    return Requirement(contestant.lane, checks, _agent_paths(agent))


def of_step(grid: Grid, suite: ResolvedEnvironment, node: ResolvedStep) -> Requirement:
    checks: list[Callable[[], None]] = []
    if node.model:
        checks += [node.model.require_key, functools.partial(_require_route, node.model, node.model.route)]
    if isinstance(needs := node.step.needs, External):
        checks.append(needs.require)
    if needs and grid.cluster:
        checks.append(functools.partial(_require_versions, needs, node.parts["tools"]))
    return Requirement(node.lane, [(suite.entry.place, check) for check in checks], node.sources)


def _due(grid: Grid, due: Due) -> Iterator[Requirement]:
    agents = {agent for _, agent, step in due if step == AGENT}
    yield from (of_agent(grid, contestant) for contestant in grid.contestants if contestant.name in agents)
    for suite in grid.suites:
        steps = {step for environment, _, step in due if environment == suite.name}
        yield from {node.lane: of_step(grid, suite, node) for node in suite.nodes if node.name in steps}.values()


def _on_nodes(grid: Grid, requirement: Requirement) -> list[str]:
    """Also notes which nodes cannot meet it."""
    assert grid.cluster
    if requirement.lane not in grid.unfit:
        answers = grid.cluster.ask(RemoteCall.of(requirement.problems, requirement.paths))
        grid.unfit[requirement.lane] = {
            node: answer.reason if isinstance(answer, Failure) else answer[0]
            for node, answer in answers.items()
            if answer
        }
    unfit = grid.unfit[requirement.lane]
    if grid.cluster.nodes.keys() - unfit.keys():
        return []
    reasons = [*unfit.items(), *(entry for entry in grid.cluster.refused.items() if entry[1])]
    lines = [f"  {grid.cluster.addresses[node]}: {reason}" for node, reason in reasons[:_NODES_NAMED]]
    return ["\n".join([f"No node of the cluster can run {requirement.lane}:", *lines])]


def problems(grid: Grid, due: Due) -> list[str]:
    found = (_on_nodes(grid, each) if grid.cluster else each.problems() for each in _due(grid, due) if each.checks)
    return list(dict.fromkeys(problem for listed in found for problem in listed))
