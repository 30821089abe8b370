"""Agents whose replies exist before the run: `replay`, `oracle` and `nothing`."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from orchestrator.agents.builtin import BuiltIn
from orchestrator.agents.profile import AgentProfile, Replies
from orchestrator.api import BadInput, Brief, InputPath, Outcome, Output, Task
from orchestrator.text.read_rows import read_rows


class Canned(BuiltIn):
    """An agent whose replies exist before the run.

    The driver looks each reply up and hashes it into the key, so an edited reply redoes only its own trial.
    """

    def profile(self) -> AgentProfile:
        return replace(super().profile(), existing_replies=self.replies)

    @abstractmethod
    def replies(self, environment: Sequence[str], tasks: Sequence[Task]) -> Replies:
        """A function from task and repeat to the reply, or to an error `Outcome` if there is no such reply.

        `environment` holds the two names of the tasks' one environment: its variant's, and the one in the experiment
        file.
        """

    async def solve(self, task: Brief) -> Any:
        raise TypeError("a canned agent's replies come from `replies`")


class Nothing(Canned):
    """The agent that delivers an empty reply. Any score above 0 is a verifier's fault."""

    def replies(self, environment: Sequence[str], tasks: Sequence[Task]) -> Replies:
        empty = Output()
        return lambda task, repeat: empty


class Oracle(Canned):
    """The agent that delivers the reference solution. Any score below 1 is a verifier's or a task's fault."""

    def replies(self, environment: Sequence[str], tasks: Sequence[Task]) -> Replies:
        def solution(task: Task, repeat: int) -> Output | Outcome:
            if task.solution is None:
                return Outcome.error("the task has no reference solution", retry=False)
            return Output(task.solution) if isinstance(task.solution, str) else task.solution

        return solution


class Replay(Canned):
    """The agent that delivers the replies saved in the table at `path`.

    A row without `repeat` serves every repeat that has no row of its own.
    """

    operational = frozenset({"path"})

    path: InputPath

    def profile(self) -> AgentProfile:
        return replace(super().profile(), unused_replies=self._rows_for_no_task)

    def _rows_for_no_task(self, ids: Mapping[str, Set[str]], environments: Set[str]) -> str | None:
        """A warning about the rows with an unknown task or environment, if there are any.

        `ids` holds the task ids of each environment that this agent runs in, and `environments` names all of them.
        """
        found = []
        for place, cells in read_rows(self.path, ["task", "reply"], ["repeat", "environment"]):
            task, environment = cells["task"].strip(), cells.get("environment", "").strip()
            if environment and environment not in environments:
                found.append(f'the environment "{environment}", at {place}')
            elif environment in ("", *ids) and not any(task in ids[name] for name in ids if environment in ("", name)):
                found.append(f'"{task}", at {place}')
        if not found:
            return None
        rows = f"{len(found):,} rows of {self.path.name} name" if len(found) > 1 else "1 row names"
        return f"{rows} no task, and so will not be used. The first is {found[0]}."

    def replies(self, environment: Sequence[str], tasks: Sequence[Task]) -> Replies:
        saved: dict[tuple[str, int | None], str] = {}
        for place, cells in read_rows(self.path, ["task", "reply"], ["repeat", "environment"]):
            if cells.get("environment", "").strip() not in ("", *environment):
                continue
            task, repeat = cells["task"].strip(), cells.get("repeat", "").strip().removesuffix(".0")
            if repeat and not (repeat.isdecimal() and len(repeat) < 10):
                raise BadInput(f'{place}: "repeat" is a whole number that counts from 0, not {repeat!r}')
            task_and_repeat = task, int(repeat) if repeat else None
            if task_and_repeat in saved:
                raise BadInput(f'{place}: a second reply to "{task}". Give each its own "repeat" or "environment".')
            saved[task_and_repeat] = cells["reply"]
        if {task for task, _ in saved}.isdisjoint(task.id for task in tasks):
            raise BadInput(
                f'{self.path} has no reply to any task of "{environment[0]}", whose ids look like "{tasks[0].id}". '
                "Correct the ids, or limit this agent with `environments`."
            )

        def reply(task: Task, repeat: int) -> Output | Outcome:
            text = saved.get((task.id, repeat), saved.get((task.id, None)))
            if text is None:
                # Replay agents share this step, so the reason cannot name one's file.
                return Outcome.error("its file has no reply for this task and repeat", retry=False)
            return Output(text)

        return reply
