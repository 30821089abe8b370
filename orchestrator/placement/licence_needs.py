"""Which seats an agent's trial or a step takes."""

from collections import Counter
from collections.abc import Iterable, Mapping

from actors.licences import Licensed
from orchestrator.agents.sandboxed import Sandboxed
from orchestrator.api import Agent, BadInput, Step, Task
from orchestrator.experiment import Limits
from orchestrator.grid.tasks import ResolvedStep
from orchestrator.grid.trials import Trial
from orchestrator.text.suggest import suggest


def _added(named: Mapping[str, int], implied: Iterable[Mapping[str, int]], limits: Limits) -> dict[str, int]:
    seats: Counter[str] = Counter()
    for name, count in named.items():
        if name.lower() not in limits.caps and not limits.lmstat:
            hint = suggest(name, limits.licences) if limits.licences else "Say how many seats there are."
            raise BadInput(f'licences: limits.licences has no "{name}". {hint}')
        seats[name.lower()] += count
    for more in implied:
        seats.update(more)
    for name, count in seats.items():
        if count > limits.caps.get(name, count):
            raise BadInput(
                f"licences: it needs {count} seats of {name}, and limits.licences allows {limits.caps[name]}"
            )
    return dict(seats)


def of_step(step: Step, limits: Limits) -> dict[str, int]:
    implied = [step.needs.licences(set(limits.caps))] if isinstance(step.needs, Licensed) else []
    return _added(step.licences, implied, limits)


def of_agent(agent: Agent, task: Task, limits: Limits) -> dict[str, int]:
    tools = task.tools.values() if isinstance(agent, Sandboxed) else ()
    return _added(agent.licences, [toolkit.licences(set(limits.caps)) for toolkit in tools], limits)


def of_trial(trial: Trial, node: ResolvedStep | None, limits: Limits) -> dict[str, int]:
    """For one of its steps, which is the agent's if `node` is None."""
    if node:
        return of_step(node.step, limits) if node.step.licences or isinstance(node.step.needs, Licensed) else {}
    agent, task = trial.cell.contestant.entry.value, trial.item.task
    return of_agent(agent, task, limits) if agent.licences or task.tools else {}


def most_at_once(seats: Mapping[str, int], limits: Limits) -> int | None:
    """None if no cap holds it back."""
    return min((limits.caps[name] // count for name, count in seats.items() if name in limits.caps), default=None)
