"""Gives every agent and verifier step a lane, and every lane a pool of workers that suits the machine or cluster."""

import math
import os
import pickle
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import psutil

from actors.containers.engine import needs_of
from actors.resource import Resource
from actors.workers.build_id import build_id
from actors.workers.cluster import Node
from actors.workers.embedded import gpus_here
from orchestrator import keys
from orchestrator.experiment import Limits
from orchestrator.grid.agents import ResolvedAgent
from orchestrator.grid.steps import ResolvedStep
from orchestrator.grid.tasks import ResolvedEnvironment
from orchestrator.grid.trials import Grid
from orchestrator.models.endpoint import Endpoint
from orchestrator.placement import licence_needs, requirements
from orchestrator.placement.costs import endpoints
from orchestrator.placement.hidden_paths import hidden_paths
from orchestrator.placement.requirements import Requirement
from orchestrator.plugins import loading, objects
from orchestrator.plugins.imports import PACKAGES
from orchestrator.scheduler import LaneRule, PoolRule
from orchestrator.worker.file_transfer import FileBundle
from orchestrator.worker.setup import WorkerSetup

DEFAULT_CONCURRENCY = 8
_IDLE_SECONDS = 10
_CONTESTED_IDLE_SECONDS = 1
"""For pools that may be waiting for each other's GPUs."""
_SANDBOXES_PER_CPU = 4
_BATCH_CHECKS_BELOW = 0.05
_BATCH_AGENTS_BELOW = 0.002
"""Seconds. Quicker steps are sent several at a time, if they are free and take no seat."""
_CHECKS_QUEUED = 256
_TRIALS_PER_EAGER_WORKER = 30_000
_MOST_EAGER_WORKERS = 4
_ASYNC_POOL = PoolRule(2, shared=True)
"""One worker runs all the steps. The second only ever runs a step that is suspected of killing the first."""


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def agent_slots(agent: ResolvedAgent, limits: Limits) -> int:
    """How many of an agent's trials run at once."""
    usual = DEFAULT_CONCURRENCY if agent.profile.is_async else limits.workers or _cores()
    return agent.definition.concurrency or usual


def resource_slots(resource: Resource | None, limits: Limits) -> int:
    """How many copies of a resource run at once: `limits.workers`, or as many as fit this machine, and at least 1."""
    resource = resource or Resource()
    fit_in_memory = psutil.virtual_memory().total // resource.memory if resource.memory else math.inf
    return limits.workers or max(1, int(min(_cores() / resource.cpus, fit_in_memory)))


def _step_slots(step: ResolvedStep, grid: Grid) -> int:
    """How many of a verifier's steps run at once."""
    limits = grid.experiment.limits
    if step.model:
        # A judge keeps pace with the agents. Only `limits.endpoints` holds it back.
        return max(DEFAULT_CONCURRENCY, *(agent_slots(agent, limits) for agent in grid.agents))
    slots = resource_slots(step.definition.needs, limits)
    # Seats are scarcer than cores, so they are all kept busy unless the machine is far too small.
    if seats := licence_needs.most_at_once(licence_needs.of_step(step.definition, limits), limits):
        slots = min(seats, slots if limits.workers else 2 * slots)
    if step.gpus and not grid.cluster:
        return max(1, min(slots, _copies_on(gpus_here(), step.gpus)))
    return slots


def _copies_on(gpus: float, each_needs: float) -> int:
    """How many workers fit on that many GPUs. A fraction is never made up from two GPUs."""
    return int(gpus // each_needs if each_needs >= 1 else gpus * int(1 / each_needs))


def _is_plug_in(module: str) -> bool:
    return module.partition(".")[0] not in PACKAGES


@dataclass(frozen=True)
class WorkerSpec:
    """How to start one of a pool's workers, and what the worker reserves on a cluster."""

    setup: WorkerSetup
    start_limit: float
    cpus: float
    memory: int
    requirements: Sequence[Requirement]
    gpus: float = 0
    most_workers: float = 0
    """If set, the pool grows and shrinks with the cluster, up to this many workers."""

    def workers_for(self, nodes: Iterable[Node]) -> int:
        """The number of workers to ask for: 1.5 times those that fit on `nodes`, plus 2, but at most `most_workers`.

        The surplus lets the autoscaler see demand.
        """
        fit = sum(map(self._copies_on, nodes))
        return int(min(fit + fit // 2 + 2, self.most_workers))

    def _copies_on(self, node: Node) -> float:
        in_memory = node.memory // self.memory if self.memory else math.inf
        return min(node.cpus // self.cpus, in_memory, _copies_on(node.gpus, self.gpus) if self.gpus else math.inf)


class Placement:
    """The lanes and pools for a grid.

    Making one raises `BadInput` if an agent cannot attempt its tasks, or if a step needs more seats than the limits
    allow.
    """

    def __init__(self, grid: Grid, *, run_agents: bool) -> None:
        """Without `run_agents`, only canned agents (`replay`, `oracle` and `nothing`) get lanes."""
        self.lanes: dict[str, LaneRule] = {}
        self.pools: dict[str, PoolRule] = {}
        self.worker_specs: dict[str, WorkerSpec] = {}
        self.most_calling_steps: dict[str, int] = {}
        """For the lanes that keep spare steps ready in their workers, how many steps may call their model at once."""
        self.features_ahead: dict[str, set[str]] = defaultdict(set)
        """By verifier lane, the licence features that its own steps, or the steps just after them, will ask for."""
        self.pickled_agents: dict[str, bytes] = {}
        self._grid = grid
        self._limits = grid.experiment.limits
        # With no agents at work, a large grid's verifiers can have the cores from the start.
        self._eager_workers = 1 if run_agents else min(1 + grid.size // _TRIALS_PER_EAGER_WORKER, _MOST_EAGER_WORKERS)
        self._lanes_with_seats: set[str] = set()
        self._pools_with_sandboxes: set[str] = set()
        # Later steps come first, so that started trials finish before new ones begin.
        for environment in grid.environments:
            for step in reversed(environment.steps):
                with loading.blamed_on(environment.variant.place):
                    self._place_step(environment, step)
        for agent in grid.agents:
            if run_agents or agent.is_canned:
                with loading.blamed_on(agent.variant.place):
                    self._check_tasks(agent)
                    self._place_agent(agent)
        if grid.cluster:
            for pool in self.pools:
                self._fit_to_cluster(pool, grid.cluster.nodes.values())
        if len(with_gpus := [pool for pool, spec in self.worker_specs.items() if spec.gpus]) > 1:
            for pool in with_gpus:
                self.pools[pool] = replace(self.pools[pool], idle_seconds=_CONTESTED_IDLE_SECONDS)

    def _place_step(self, environment: ResolvedEnvironment, step: ResolvedStep) -> None:
        definition, slots = step.definition, _step_slots(step, self._grid)
        if seats := licence_needs.of_step(definition, self._limits):
            self._lanes_with_seats.add(step.lane)
            all_steps = (other for each in self._grid.environments for other in each.steps)
            for lane in (step.lane, *(other.lane for other in all_steps if other.name in step.after)):
                self.features_ahead[lane] |= set(seats)
        if step.model:
            pool = step.lane if self._grid.cluster else f"{step.module} with a model"
            self.pools[pool] = _ASYNC_POOL
            self.lanes[step.lane] = LaneRule(pool, slots)
        else:
            # Steps with equal resources share a pool, but a worker that waits for a seat must hold up no other lane.
            pool = f"{keys.digest(step.pickled_resource.hex())} {step.lane if seats else ''}"
            if step.gpus:
                pool += f" {step.gpus:g} GPU"
            self.pools[pool] = PoolRule(
                slots, eager=0 if seats or definition.needs or step.gpus else min(slots, self._eager_workers)
            )
            most = min(licence_needs.most_at_once(seats, self._limits) or math.inf, self._limits.workers or math.inf)
            self.lanes[step.lane] = LaneRule(pool, slots, 0 if seats else _BATCH_CHECKS_BELOW, _CHECKS_QUEUED, most)
        requirement = requirements.of_step(self._grid, environment, step)
        self._extend_worker_spec(pool, step.module, [step.model] if step.model else [], requirement, step)

    def _check_tasks(self, agent: ResolvedAgent) -> None:
        """Raises `BadInput` if the agent cannot attempt its first task, or any that comes with tools or a container."""
        tables = [environment.tasks for environment in self._grid.environments_of(agent)]
        special = (task for tasks in tables for task in tasks.whole.values() if task.tools or task.container)
        for task in [*(tasks[0].definition for tasks in tables[:1]), *special]:
            licence_needs.of_agent(agent, task, self._limits)
            agent.profile.check_task(task)

    def _works_in_containers(self, agent: ResolvedAgent) -> bool:
        return any(environment.containers for environment in self._grid.environments_of(agent))

    def _pool_for(self, agent: ResolvedAgent) -> str:
        module, is_async = agent.module, agent.profile.is_async
        if self._grid.cluster and (not agent.is_canned or self._works_in_containers(agent)):
            return f"agent {agent.variant.written_as} {is_async}"  # Each agent may need other nodes.
        # A plug-in gets workers of its own, so that its crash or blocking call cannot touch paid calls in flight.
        return "built-in agents" if module.startswith("orchestrator.") else f"{module} {is_async}"

    def _place_agent(self, agent: ResolvedAgent) -> None:
        definition, profile, pool = agent.definition, agent.profile, self._pool_for(agent)
        slots = agent_slots(agent, self._limits)
        if profile.hide:
            profile.hide(hidden_paths(self._grid))
        with loading.blamed_on(agent.variant.place):
            self.pickled_agents[agent.name] = objects.dumps(definition)
        in_containers = self._works_in_containers(agent)
        if profile.uses_sandbox or in_containers:
            self._pools_with_sandboxes.add(pool)
        if profile.is_async:
            self.pools[pool] = _ASYNC_POOL
        else:
            size = self.pools[pool].size if pool in self.pools else 0
            self.pools[pool] = PoolRule(size + slots if definition.concurrency else max(size, slots))
        if profile.makes_one_call and not definition.licences:
            # A quarter more steps wait in the worker, so that the next call leaves as soon as a result is committed.
            self.most_calling_steps[agent.lane] = slots
            slots += slots // 4
        is_costly = (profile.is_built_in and not agent.is_canned) or definition.licences or in_containers
        most = 0 if definition.concurrency or profile.is_async else self._limits.workers or math.inf
        self.lanes[agent.lane] = LaneRule(pool, slots, 0 if is_costly else _BATCH_AGENTS_BELOW, most_slots=most)
        requirement = requirements.of_agent(self._grid, agent)
        self._extend_worker_spec(pool, agent.module, profile.endpoints, requirement)

    def _extend_worker_spec(
        self,
        pool: str,
        module: str,
        models: Sequence[Endpoint],
        requirement: Requirement,
        step: ResolvedStep | None = None,
    ) -> None:
        """Makes a pool's workers able to run one more lane, whose code is in `module`."""
        earlier = self.worker_specs.get(pool)
        resource = (step and step.definition.needs) or Resource()
        secret_names = [name for agent in self._grid.agents for name in agent.profile.secret_names]
        secret_names += needs_of(each for one in self._grid.environments for each in one.containers).secrets
        setup = WorkerSetup(
            bundle=FileBundle.of(),
            modules=[(name, source.content) for name, source in loading.installed_sources.items()],
            secret_names=secret_names
            + [name for _, endpoint in endpoints(self._grid) for name in endpoint.secret_variables],
            pickled_resource=step.pickled_resource if step else pickle.dumps(None),
            versions=step.parts["tools"] if step else {},
            imports=[*(earlier.setup.imports if earlier else ()), module],
            models=[*(earlier.setup.models if earlier else ()), *(model.target for model in models)],
            runs_plugins=(
                _is_plug_in(module) or _is_plug_in(resource.__module__) or bool(earlier and earlier.setup.runs_plugins)
            ),
        )
        needed = [*(earlier.requirements if earlier else ()), requirement]
        self.worker_specs[pool] = WorkerSpec(
            setup, resource.start_limit, resource.cpus, resource.memory, needed, requirement.gpus
        )

    def _fit_to_cluster(self, pool: str, nodes: Iterable[Node]) -> None:
        """Turns a pool that was sized for this machine into one for the cluster, whose workers get the user's files."""
        spec, rule = self.worker_specs[pool], replace(self.pools[pool], idle_seconds=_IDLE_SECONDS, eager=0)
        setup = replace(
            spec.setup,
            bundle=FileBundle.of(path for requirement in spec.requirements for path in requirement.paths),
            pickled_requirements=objects.dumps(spec.requirements),
            build=build_id(),
        )
        spec = replace(spec, setup=setup)
        lanes = {name: lane for name, lane in self.lanes.items() if lane.pool == pool}
        if pool in self._pools_with_sandboxes:
            size = math.ceil(sum(lane.slots for lane in lanes.values()) / _SANDBOXES_PER_CPU) + 1
            rule = replace(rule, size=size, batches_per_worker=_SANDBOXES_PER_CPU)
        elif rule.shared:
            spec = replace(spec, cpus=0)
        elif most := max(lane.most_slots for lane in lanes.values()):
            # Seats are scarcer than cores, so two steps that hold seats may share a core.
            cpus = spec.cpus if self._lanes_with_seats.isdisjoint(lanes) else spec.cpus / 2
            spec = replace(spec, cpus=cpus, most_workers=max(most, rule.size))
            rule = replace(rule, size=spec.workers_for(nodes))
            for name, lane in lanes.items():
                if lane.most_slots:
                    self.lanes[name] = replace(lane, slots=int(min(rule.size, lane.most_slots)))
        self.worker_specs[pool], self.pools[pool] = spec, rule
