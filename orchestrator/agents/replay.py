"""The `replay` agent, which delivers replies that were saved elsewhere."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Literal, NamedTuple

from pydantic import Field

from orchestrator.agents.canned import Canned
from orchestrator.agents.profile import AgentProfile, Replies, TasksOfEnvironment
from orchestrator.api import BadInput, InputPath, Outcome, Output, Task
from orchestrator.text.read_rows import read_rows

_Role = Literal["task", "question", "reply", "repeat", "environment"]


class _SavedReply(NamedTuple):
    place: str
    task: str
    question: str
    """The question with single spaces, if the file is to be matched by it."""
    repeat: int | None
    environment: str
    reply: str | None


def _with_single_spaces(text: object) -> str:
    return " ".join(text.split()) if isinstance(text, str) else ""


def _ids_by_question(tasks: Sequence[Task]) -> dict[str, str]:
    """Each task's id under its prompt and under its bare question, but for texts that several tasks share."""
    pairs = {
        (_with_single_spaces(text), task.id) for task in tasks for text in (task.prompt, task.hidden.get("question"))
    }
    uses = Counter(text for text, _ in pairs)
    return {text: task for text, task in pairs if text and uses[text] == 1}


class Replay(Canned):
    """The agent that delivers the replies saved in the table at `path`, or in a log of Inspect AI.

    A row without `repeat` serves every repeat that has no row of its own.
    """

    operational = frozenset({"path", "columns"})

    path: InputPath
    columns: dict[_Role, str] = Field(default_factory=dict)

    def profile(self) -> AgentProfile:
        return replace(super().profile(), unused_replies=self._rows_for_no_task)

    def _rows(self) -> Iterator[_SavedReply]:
        is_log = self.path.suffix.lower() == ".eval"
        roles: list[_Role] = ["task", "reply", "repeat", "environment"]
        names = {role: role for role in [*roles, *(["question"] if is_log else [])]} | self.columns
        found_by: _Role = "question" if "question" in self.columns else "task"
        required = [names[found_by], *([] if is_log else [names["reply"]])]
        required += [name for name in self.columns.values() if name not in required]
        for place, cells in read_rows(self.path, required, list(names.values())):
            task, question, repeat, environment = (
                cells.get(names.get(role, ""), "").strip() for role in ("task", "question", "repeat", "environment")
            )
            repeat = repeat.removesuffix(".0")
            if repeat and not (repeat.isdecimal() and len(repeat) < 10):
                raise BadInput(f'{place}: "repeat" is a whole number that counts from 0, not {repeat!r}')
            number = int(repeat) if repeat else None
            yield _SavedReply(
                place, task, _with_single_spaces(question), number, environment, cells.get(names["reply"])
            )

    def _rows_for_no_task(self, tasks: Mapping[str, TasksOfEnvironment], known: Set[str]) -> str | None:
        """A warning about the rows with an unknown task or environment, if there are any.

        `tasks` is by each environment that this agent runs in, and `known` names all the environments.
        """
        found = []
        questions: dict[str, dict[str, str]] = {}
        for row in self._rows():
            if row.environment and row.environment not in known:
                found.append(f'the environment "{row.environment}", at {row.place}')
            elif row.environment in ("", *tasks):
                names = [name for name in tasks if row.environment in ("", name)]
                if row.question and not questions:
                    questions = {name: _ids_by_question(each.chosen) for name, each in tasks.items()}
                if not any(
                    row.task in tasks[name].all_ids or row.question in questions.get(name, ()) for name in names
                ):
                    found.append(f'"{row.task or row.question[:60]}", at {row.place}')
        if not found:
            return None
        rows = f"{len(found):,} rows of {self.path.name} name" if len(found) > 1 else "1 row names"
        return f"{rows} no task, and so will not be used. The first is {found[0]}."

    def replies(self, environment: Sequence[str], tasks: Sequence[Task]) -> Replies:
        rows = [row for row in self._rows() if row.environment in ("", *environment)]
        by_question = _ids_by_question(tasks) if any(row.question for row in rows) else {}
        # Another tool may number the same questions differently, so its ids count only if no question is recognised.
        is_by_question = any(row.question in by_question for row in rows)
        saved: dict[tuple[str, int | None], str | None] = {}
        for row in rows:
            if task := by_question.get(row.question) if is_by_question else row.task:
                if (task, row.repeat) in saved:
                    raise BadInput(
                        f'{row.place}: a second reply to "{task}". Give each its own "repeat" or "environment".'
                    )
                saved[task, row.repeat] = row.reply
        if {task for task, _ in saved}.isdisjoint(task.id for task in tasks):
            raise BadInput(
                f'{self.path} has no reply to any task of "{environment[0]}", whose ids look like "{tasks[0].id}". '
                "Correct the ids, match by `columns: {question: ...}`, or limit this agent with `environments`."
            )

        def reply(task: Task, repeat: int) -> Output | Outcome:
            text = saved.get((task.id, repeat), saved.get((task.id, None)))
            if text is None:
                # Replay agents share this step, so the reason cannot name one's file.
                return Outcome.error("its file has no reply for this task and repeat", retry=False)
            return Output(text)

        return reply
