"""Works out which licence seats a step needs, by feature, and checks that the experiment's limits allow as many."""

from collections import Counter
from collections.abc import Iterable, Mapping

from actors.licences import Licensed
from orchestrator.api import BadInput, Step, Task
from orchestrator.experiment import Limits
from orchestrator.grid.agents import ResolvedAgent
from orchestrator.grid.steps import ResolvedStep
from orchestrator.grid.trials import Trial
from orchestrator.text.suggest import suggest


def _checked_total(named: Mapping[str, int], implied: Iterable[Mapping[str, int]], limits: Limits) -> dict[str, int]:
    """By lower-case feature, the seats that a `licences` setting names, plus those that a resource or tools imply.

    Raises `BadInput` if a total is above its cap, or if a named feature has no cap and there is no `limits.lmstat`.
    """
    seats: Counter[str] = Counter()
    for name, count in named.items():
        if name.lower() not in limits.caps and not limits.lmstat:
            hint = suggest(name, limits.licences) if limits.licences else "Say how many seats there are."
            raise BadInput(f'licences: limits.licences has no "{name}". {hint}')
        seats[name.lower()] += int(count)
    for more in implied:
        seats.update(more)
    for name, count in seats.items():
        if count > limits.caps.get(name, count):
            raise BadInput(
                f"licences: it needs {count} seats of {name}, and limits.licences allows {limits.caps[name]}"
            )
    return dict(seats)


def of_step(step: Step, limits: Limits) -> dict[str, int]:
    if isinstance(step.needs, Licensed):
        return _checked_total(step.licences, [step.needs.licences(set(limits.caps))], limits)
    return _checked_total(step.licences, [], limits) if step.licences else {}


def of_agent(agent: ResolvedAgent, task: Task, limits: Limits) -> dict[str, int]:
    if not (agent.definition.licences or task.tools):
        return {}
    toolkits = task.tools.values() if agent.profile.uses_sandbox else ()
    implied = [toolkit.licences(set(limits.caps)) for toolkit in toolkits]
    return _checked_total(agent.definition.licences, implied, limits)


def of_trial(trial: Trial, step: ResolvedStep | None, limits: Limits) -> dict[str, int]:
    """The seats for one of a trial's verifier steps, or for its agent if `step` is None."""
    return of_step(step.definition, limits) if step else of_agent(trial.agent, trial.task.definition, limits)


def most_at_once(seats: Mapping[str, int], limits: Limits) -> int | None:
    """How many steps that each need these seats the caps allow at once. None if no cap applies."""
    return min((limits.caps[name] // count for name, count in seats.items() if name in limits.caps), default=None)
