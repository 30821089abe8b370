"""Where each step runs: the grid's lanes and pools, and the job that a step becomes."""

import inspect
import math
import os
import pickle
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import psutil

from actors.resource import Resource
from actors.workers import cluster
from actors.workers.build_id import build_id
from actors.workers.worker import Job
from orchestrator import keys
from orchestrator.agents.builtin import BuiltIn
from orchestrator.agents.canned import Canned
from orchestrator.agents.chat import Chat
from orchestrator.agents.sandboxed import Sandboxed
from orchestrator.api import Agent
from orchestrator.experiment import Limits
from orchestrator.grid.tasks import ResolvedEnvironment, ResolvedStep, blamed_on
from orchestrator.grid.trials import Grid, ResolvedAgent, StepState, Trial
from orchestrator.models.model import Model
from orchestrator.placement import licence_needs, requirements
from orchestrator.placement.costs import endpoints
from orchestrator.placement.hidden_paths import secluded
from orchestrator.plugins import loading
from orchestrator.plugins.imports import PACKAGES
from orchestrator.scheduler import LaneRule, PoolRule
from orchestrator.store.steps import Store
from orchestrator.worker import jobs, licensed_jobs
from orchestrator.worker.file_transfer import FileBundle

DEFAULT_TIME_LIMIT = 3600.0
DEFAULT_CONCURRENCY = 8
_WIND_DOWN = 60
"""Seconds past its limit that a built-in agent gets to collect its files and usage."""
_UNRESPONSIVE = 10
"""Seconds past a deadline after which a worker that should have kept it counts as hung."""
_IDLE_SECONDS = 10
_SANDBOXES_A_CPU = 4


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _waits(agent: Agent) -> bool:
    return inspect.iscoroutinefunction(agent.solve)


def slots_of(user: Agent | Resource | None, limits: Limits) -> int:
    """How many steps of an agent, or of one resource, run at once."""
    if isinstance(user, Agent):
        return user.concurrency or (DEFAULT_CONCURRENCY if _waits(user) else limits.workers or _cores())
    resource = user or Resource()
    fits = psutil.virtual_memory().total // resource.memory if resource.memory else float("inf")
    return limits.workers or max(1, int(min(_cores() / resource.cpus, fits)))


def step_slots(node: ResolvedStep, grid: Grid) -> int:
    """A step that asks a model keeps pace with the agents; only `limits.endpoints` holds it back."""
    limits = grid.experiment.limits
    if node.model:
        return max(DEFAULT_CONCURRENCY, *(slots_of(each.entry.value, limits) for each in grid.contestants))
    slots = slots_of(node.step.needs, limits)
    # Seats are scarcer than cores, so they are all kept busy unless the machine is far too small.
    if seats := licence_needs.most_at_once(licence_needs.of_step(node.step, limits), limits):
        return min(seats, slots if limits.workers else 2 * slots)
    return slots


@dataclass(frozen=True)
class WorkerSpec:
    """How to start one of a pool's workers, and what it reserves on a cluster."""

    setup: jobs.Setup
    start_limit: float
    cpus: float = 0
    memory: int = 0
    elastic: float = 0
    """If set, the pool's size follows the cluster's, up to this."""
    requirements: list[requirements.Requirement] = field(default_factory=list)

    def size_on(self, nodes: Iterable[cluster.Node]) -> int:
        """Over half as many again as there is room for. The rest wait, and so make the autoscaler add nodes."""
        room = sum(min(n.cpus // self.cpus, n.memory // self.memory if self.memory else math.inf) for n in nodes)
        return int(min(room + room // 2 + 2, self.elastic))


class Placement:
    def __init__(self, grid: Grid, store: Store, *, agents: bool) -> None:
        self.lanes: dict[str, LaneRule] = {}
        self.pools: dict[str, PoolRule] = {}
        self.recipes: dict[str, WorkerSpec] = {}
        self.callers: dict[str, int] = {}
        """The lanes that keep spare steps ready in their workers, with how many may call at once."""
        self._grid = grid
        self._store = store
        self._limits = grid.experiment.limits
        self.seated_lanes: set[str] = set()
        """The verifier steps that take licence seats."""
        self.before_seats: dict[str, set[str]] = defaultdict(set)
        """For those, and for the steps that they come after, the features that will be asked for."""
        self._pickled: dict[str, bytes] = {}
        self._sandboxing: set[str] = set()
        # Later steps come first, so that started trials finish before new ones begin.
        for suite in grid.suites:
            for node in reversed(suite.nodes):
                with blamed_on(suite.entry.place):
                    self._place_step(suite, node)
        for contestant in (each for each in grid.contestants if agents or each.is_canned):
            with blamed_on(contestant.entry.place):
                self._place_agent(contestant)
        for pool in self.pools if grid.cluster else ():
            self._spread(pool)

    def _add_pool(self, name: str, rule: PoolRule, user: Agent | ResolvedStep, needs: requirements.Requirement) -> None:
        self.pools[name] = rule
        node = user if isinstance(user, ResolvedStep) else None
        model = node.model if node else user
        imports = [
            *(self.recipes[name].setup.imports if name in self.recipes else ()),
            node.step.function.__module__ if node else type(user).__module__,
            *([model.route.provider] if isinstance(model, Model) else ()),
        ]
        code = [node.step.function, node.step.needs or Resource] if node else [user]
        runs_plugins = any(each.__module__.partition(".")[0] not in PACKAGES for each in code)
        runs_plugins |= name in self.recipes and self.recipes[name].setup.runs_plugins
        agents = [contestant.entry.value for contestant in self._grid.contestants]
        setup = jobs.Setup(
            FileBundle.of(),
            [(module, source.content) for module, source in loading.installed_sources.items()],
            [name for agent in agents if isinstance(agent, BuiltIn) for name in agent.secret_names()]
            + [endpoint.key_name for _, endpoint in endpoints(self._grid)],
            node.resource if node else pickle.dumps(None),
            node.parts["tools"] if node else {},
            imports,
            runs_plugins,
        )
        earlier = self.recipes[name].requirements if name in self.recipes else []
        resource = (node and node.step.needs) or Resource
        self.recipes[name] = WorkerSpec(
            setup, resource.start_limit, resource.cpus, resource.memory, 0, [*earlier, needs]
        )

    def _spread(self, pool: str) -> None:
        """Fits a pool that was made for one machine to the cluster."""
        assert self._grid.cluster
        recipe, rule = self.recipes[pool], replace(self.pools[pool], idle=_IDLE_SECONDS, eager=False)
        luggage = FileBundle.of(path for each in recipe.requirements for path in each.paths)
        setup = replace(recipe.setup, luggage=luggage, requirements=pickle.dumps(recipe.requirements), build=build_id())
        recipe = replace(recipe, setup=setup)
        lanes = {name: lane for name, lane in self.lanes.items() if lane.pool == pool}
        if pool in self._sandboxing:
            size = math.ceil(sum(lane.slots for lane in lanes.values()) / _SANDBOXES_A_CPU) + 1
            rule = replace(rule, size=size, load=_SANDBOXES_A_CPU)
        elif rule.shared:
            recipe = replace(recipe, cpus=0)
        elif most := max(lane.most for lane in lanes.values()):
            # Seats are scarcer than cores, so two may share one.
            cpus = recipe.cpus / (1 if self.seated_lanes.isdisjoint(lanes) else 2)
            recipe = replace(recipe, cpus=cpus, elastic=max(most, rule.size))
            rule = replace(rule, size=recipe.size_on(self._grid.cluster.nodes.values()))
            self.lanes |= {n: replace(e, slots=int(min(rule.size, e.most))) for n, e in lanes.items() if e.most}
        self.recipes[pool], self.pools[pool] = recipe, rule

    def _place_step(self, suite: ResolvedEnvironment, node: ResolvedStep) -> None:
        needs = requirements.of_step(self._grid, suite, node)
        if seats := licence_needs.of_step(node.step, self._limits):
            self.seated_lanes.add(node.lane)
            earlier = [other.lane for suite in self._grid.suites for other in suite.nodes if other.name in node.after]
            for lane in (node.lane, *earlier):
                self.before_seats[lane] |= set(seats)
        if node.model:
            pool = node.lane if self._grid.cluster else f"{node.step.function.__module__} with a model"
            self._add_pool(pool, PoolRule(2, shared=True), node, needs)
            self.lanes[node.lane] = LaneRule(pool, step_slots(node, self._grid))
            return
        seated = node.lane in self.seated_lanes
        # A worker that waits for a seat must not be one that steps without seats need.
        pool = f"{keys.digest(node.resource.hex())} {node.lane * seated}"
        slots = step_slots(node, self._grid)
        self._add_pool(pool, PoolRule(slots, eager=not (seated or node.step.needs)), node, needs)
        most = min(licence_needs.most_at_once(seats, self._limits) or math.inf, self._limits.workers or math.inf)
        self.lanes[node.lane] = LaneRule(pool, slots, 0.05 * (not seated), ahead=256, most=most)

    def _place_agent(self, contestant: ResolvedAgent) -> None:
        agent = contestant.entry.value
        if isinstance(agent, Sandboxed):
            agent.hide(secluded(self._grid))
        self._pickled[contestant.name] = pickle.dumps(agent)
        # A plug-in gets workers of its own, so that its crash or blocking call cannot touch paid calls in flight.
        module = type(agent).__module__
        pool = "built-in agents" if module.startswith("orchestrator.") else f"{module} {_waits(agent)}"
        if self._grid.cluster and not isinstance(agent, Canned):
            # Each agent may need other nodes.
            pool = f"agent {contestant.entry.written_as} {_waits(agent)}"
        if isinstance(agent, Sandboxed) and not (isinstance(agent, Chat) and not agent.has_tools):
            self._sandboxing.add(pool)
        slots, needs = slots_of(agent, self._limits), requirements.of_agent(self._grid, contestant)
        if _waits(agent):
            # The second worker only ever runs a step that is suspected of killing the first.
            self._add_pool(pool, PoolRule(2, shared=True), agent, needs)
        else:
            earlier = self.pools[pool].size if pool in self.pools else 0
            self._add_pool(pool, PoolRule(earlier + slots if agent.concurrency else max(earlier, slots)), agent, needs)
        tasks = [item.task for cell in self._grid.cells if cell.contestant is contestant for item in cell.suite.items]
        for task in [*tasks[:1], *(task for task in tasks if task.tools)]:
            licence_needs.of_agent(agent, task, self._limits)
            if isinstance(agent, BuiltIn):
                agent.check_task(task)
        costly = (isinstance(agent, BuiltIn) and not isinstance(agent, Canned)) or agent.licences
        if isinstance(agent, Chat) and not (agent.has_tools or agent.licences):
            # The next call can then leave as soon as a result is committed.
            self.callers[contestant.lane], slots = slots, slots + slots // 4
        most = 0 if agent.concurrency or _waits(agent) else self._limits.workers or math.inf
        self.lanes[contestant.lane] = LaneRule(pool, slots, batch_below=0 if costly else 0.002, most=most)

    def time_limit(self, trial: Trial, stop: StepState) -> float:
        if stop.node:
            return stop.node.step.time_limit
        return trial.cell.contestant.entry.value.time_limit or trial.item.task.time_limit or DEFAULT_TIME_LIMIT

    def job(self, trial: Trial, stop: StepState) -> tuple[Job, float]:
        """The job, and the seconds after which its worker has to be killed."""
        job, seconds = self._bare_job(trial, stop)
        agent, node = trial.cell.contestant.entry.value, stop.node
        if node and node.lane in self.seated_lanes:
            seats, own_code = licence_needs.of_step(node.step, self._limits), bool(node.step.licences)
        elif not node and (agent.licences or trial.item.task.tools):
            seats, own_code = (
                licence_needs.of_agent(agent, trial.item.task, self._limits),
                not isinstance(agent, BuiltIn),
            )
        else:
            return job, seconds
        shared = self.pools[self.lanes[(node or trial.cell.contestant).lane].pool].shared
        seated = licensed_jobs.SeatedAsync if shared else licensed_jobs.Seated
        want = licensed_jobs.SeatRequest(seats, verifying=bool(node))
        return seated(stop.name, job, want, own_code) if seats else job, seconds

    def _bare_job(self, trial: Trial, stop: StepState) -> tuple[Job, float]:
        task, limit = trial.item.task, self.time_limit(trial, stop)
        if node := stop.node:
            outputs = dict(zip(node.after, map(self._store.encoded, stop.inputs), strict=True))
            hidden = {name: task.hidden[name] for name in node.step.reads}
            fenced = task.answer_files if trial.answers_in_fences(node, stop.inputs) else ()
            job = jobs.Verify(node.step.function, outputs, hidden, node.parts["settings"], node.last, fenced)
            if node.step.model:
                return jobs.VerifyAsync(job, node.model, limit, self._limits.attempts), limit + _WIND_DOWN
            return job, limit
        if trial.cell.replies:
            return jobs.Deliver(trial.cell.replies(task, trial.repeat)), DEFAULT_TIME_LIMIT
        contestant = trial.cell.contestant
        brief: dict[str, Any] = {
            "id": task.id,
            "prompt": task.prompt,
            "files": task.files,
            "repeat": trial.repeat,
            "time_limit": limit,
            "tools": task.tools,
        }
        if not self.pools[self.lanes[contestant.lane].pool].shared:
            return jobs.Solve(self._pickled[contestant.name], brief), limit + _UNRESPONSIVE
        deadline = limit + _WIND_DOWN * isinstance(contestant.entry.value, BuiltIn)
        solve = jobs.SolveAsync(self._pickled[contestant.name], brief, deadline, self._limits.attempts)
        return solve, deadline + _UNRESPONSIVE
