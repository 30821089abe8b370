"""Where each step runs: the grid's lanes and pools, and the job that a step becomes."""

import inspect
import os
import pickle
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import psutil

from actors.resource import Resource
from actors.worker import Job
from orchestrator import jobs, keys, leases, licensing, plugins
from orchestrator.agents.builtin import BuiltIn
from orchestrator.agents.canned import Canned
from orchestrator.agents.chat import Chat
from orchestrator.agents.sandboxed import Sandboxed
from orchestrator.api import Agent, Brief, Inputs
from orchestrator.experiment import Limits
from orchestrator.grid import Contestant, Grid, Stop, Trial
from orchestrator.models.model import Model
from orchestrator.scheduler import LaneRule, PoolRule
from orchestrator.seclusion import secluded
from orchestrator.spending import endpoints
from orchestrator.store.steps import Store
from orchestrator.suites import Node, blamed_on

DEFAULT_TIME_LIMIT = 3600.0
DEFAULT_CONCURRENCY = 8
_WIND_DOWN = 60
"""Seconds past its limit that a built-in agent gets to collect its files and usage."""
_UNRESPONSIVE = 10
"""Seconds past a deadline after which an event loop that should have kept it counts as hung."""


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


def step_slots(node: Node, grid: Grid) -> int:
    """A step that asks a model keeps pace with the agents; only `limits.endpoints` holds it back."""
    limits = grid.experiment.limits
    if node.model:
        return max(DEFAULT_CONCURRENCY, *(slots_of(each.entry.value, limits) for each in grid.contestants))
    slots = slots_of(node.step.needs, limits)
    # Seats are scarcer than cores, so they are all kept busy unless the machine is far too small.
    if seats := licensing.most_at_once(licensing.of_step(node.step, limits), limits):
        return min(seats, slots if limits.workers else 2 * slots)
    return slots


@dataclass(frozen=True)
class Recipe:
    """How to start one of a pool's workers."""

    setup: jobs.Setup
    start_limit: float


class Placement:
    def __init__(self, grid: Grid, store: Store, *, agents: bool) -> None:
        self.lanes: dict[str, LaneRule] = {}
        self.pools: dict[str, PoolRule] = {}
        self.recipes: dict[str, Recipe] = {}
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
        # Later steps come first, so that started trials finish before new ones begin.
        for suite in grid.suites:
            for node in reversed(suite.nodes):
                with blamed_on(suite.entry.place):
                    self._place_step(node)
        for contestant in grid.contestants if agents else ():
            with blamed_on(contestant.entry.place):
                self._place_agent(contestant)

    def _add_pool(self, name: str, rule: PoolRule, user: Agent | Node) -> None:
        self.pools[name] = rule
        node = user if isinstance(user, Node) else None
        model = node.model if node else user
        imports = [
            *(self.recipes[name].setup.imports if name in self.recipes else ()),
            node.step.function.__module__ if node else type(user).__module__,
            *([model.route.provider] if isinstance(model, Model) else ()),
        ]
        agents = [contestant.entry.value for contestant in self._grid.contestants]
        setup = jobs.Setup(
            list(plugins.installed.values()),
            [(module, source.content) for module, source in plugins.installed_sources.items()],
            [name for agent in agents if isinstance(agent, BuiltIn) for name in agent.secret_names()]
            + [endpoint.key_name for _, endpoint in endpoints(self._grid)],
            node.resource if node else pickle.dumps(None),
            node.parts["tools"] if node else {},
            imports,
        )
        self.recipes[name] = Recipe(setup, ((node and node.step.needs) or Resource).start_limit)

    def _place_step(self, node: Node) -> None:
        if seats := licensing.of_step(node.step, self._limits):
            self.seated_lanes.add(node.lane)
            earlier = [other.lane for suite in self._grid.suites for other in suite.nodes if other.name in node.after]
            for lane in (node.lane, *earlier):
                self.before_seats[lane] |= set(seats)
        if node.model:
            pool = f"{node.step.function.__module__} with a model"
            self._add_pool(pool, PoolRule(2, shared=True), node)
            self.lanes[node.lane] = LaneRule(pool, step_slots(node, self._grid))
            return
        seated = node.lane in self.seated_lanes
        # A worker that waits for a seat must not be one that steps without seats need.
        pool = f"{keys.digest(node.resource.hex())} {node.lane * seated}"
        slots = step_slots(node, self._grid)
        self._add_pool(pool, PoolRule(slots, eager=not (seated or node.step.needs)), node)
        self.lanes[node.lane] = LaneRule(pool, slots, batch_below=0.05 * (not seated), ahead=256)

    def _place_agent(self, contestant: Contestant) -> None:
        agent = contestant.entry.value
        if isinstance(agent, Sandboxed):
            agent.hide(secluded(self._grid))
        self._pickled[contestant.name] = pickle.dumps(agent)
        # A plug-in gets workers of its own, so that its crash or blocking call cannot touch paid calls in flight.
        module = type(agent).__module__
        pool = "built-in agents" if module.startswith("orchestrator.") else f"{module} {_waits(agent)}"
        slots = slots_of(agent, self._limits)
        if _waits(agent):
            # The second worker only ever runs a step that is suspected of killing the first.
            self._add_pool(pool, PoolRule(2, shared=True), agent)
        else:
            earlier = self.pools[pool].size if pool in self.pools else 0
            self._add_pool(pool, PoolRule(earlier + slots if agent.concurrency else max(earlier, slots)), agent)
        tasks = [item.task for cell in self._grid.cells if cell.contestant is contestant for item in cell.suite.items]
        for task in [*tasks[:1], *(task for task in tasks if task.tools)]:
            licensing.of_agent(agent, task, self._limits)
            if isinstance(agent, BuiltIn):
                agent.check_task(task)
        costly = (isinstance(agent, BuiltIn) and not isinstance(agent, Canned)) or agent.licences
        if isinstance(agent, Chat) and not (agent.has_tools or agent.licences):
            # The next call can then leave as soon as a result is committed.
            self.callers[contestant.lane], slots = slots, slots + slots // 4
        self.lanes[contestant.lane] = LaneRule(pool, slots, batch_below=0 if costly else 0.002)

    def time_limit(self, trial: Trial, stop: Stop) -> float:
        if stop.node:
            return stop.node.step.time_limit
        return trial.cell.contestant.entry.value.time_limit or trial.item.task.time_limit or DEFAULT_TIME_LIMIT

    def job(self, trial: Trial, stop: Stop) -> tuple[Job, float]:
        """The job, and the seconds after which its worker has to be killed."""
        job, seconds = self._bare_job(trial, stop)
        agent, node = trial.cell.contestant.entry.value, stop.node
        if node and node.lane in self.seated_lanes:
            seats, own_code = licensing.of_step(node.step, self._limits), bool(node.step.licences)
        elif not node and (agent.licences or trial.item.task.tools):
            seats, own_code = licensing.of_agent(agent, trial.item.task, self._limits), not isinstance(agent, BuiltIn)
        else:
            return job, seconds
        shared = self.pools[self.lanes[(node or trial.cell.contestant).lane].pool].shared
        seated = leases.SeatedAsync if shared else leases.Seated
        return seated(job, leases.Want(seats, verifying=bool(node)), own_code) if seats else job, seconds

    def _bare_job(self, trial: Trial, stop: Stop) -> tuple[Job, float]:
        task, limit = trial.item.task, self.time_limit(trial, stop)
        if node := stop.node:
            outputs = dict(zip(node.after, map(self._store.output, stop.inputs), strict=True))
            hidden: Mapping[str, object] = {name: task.hidden[name] for name in node.step.reads}
            inputs = Inputs(outputs=outputs, hidden=hidden, settings=node.parts["settings"], model=node.model)
            if node.model:
                job = jobs.VerifyAsync(node.step.function, inputs, node.last, limit, self._limits.attempts)
                return job, limit + _WIND_DOWN
            return jobs.Verify(node.step.function, inputs, node.last), limit
        if trial.cell.replies:
            return jobs.Deliver(trial.cell.replies(task, trial.repeat)), DEFAULT_TIME_LIMIT
        contestant = trial.cell.contestant
        brief = Brief(
            id=task.id, prompt=task.prompt, files=task.files, repeat=trial.repeat, time_limit=limit, tools=task.tools
        )
        if not self.pools[self.lanes[contestant.lane].pool].shared:
            return jobs.Solve(self._pickled[contestant.name], brief), limit
        deadline = limit + _WIND_DOWN * isinstance(contestant.entry.value, BuiltIn)
        solve = jobs.SolveAsync(self._pickled[contestant.name], brief, deadline, self._limits.attempts)
        return solve, deadline + _UNRESPONSIVE
