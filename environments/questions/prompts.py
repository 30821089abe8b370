"""Writes an item's prompt: worked examples, the question with its options, and the instructions.

Agents' keys hash the prompt, so the wording here must never change: users would pay again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from environments.graders import templates
from environments.questions import choices
from environments.questions.cells import Unusable, as_text, plain
from environments.questions.items import Columns, Item

GIVEN_NAMES = frozenset({"question", "answer", "id", "choices", "letters", "lettered_choices", "row"})
"""The variables that a template has even if the data has no such column."""
_ASK_FOR_A_LETTER = 'End your reply with "Answer:" and the letter of the right option.'


def variables(template: str, item: Item) -> dict[str, Any]:
    """The values of the variables that a template uses. A column goes before a part of the same name."""
    parts: dict[str, Any] = {"id": item.id, "question": item.question, "answer": next(iter(item.truths), "")}
    shown: dict[str, Any] = {}
    if item.options:
        letters = list(choices.LETTERS[: len(item.options)])
        shown = {"choices": item.options, "letters": letters, "lettered_choices": choices.lettered(item.options)}
    found = {}
    for name in templates.variables_of(template):
        if name in shown:
            found[name] = shown[name]
        elif (column := item.cells.column(name)) is not None:
            found[name] = plain(item.cells[column], floats_as_typed=True)
        elif name in parts:
            found[name] = parts[name]
        elif name == "row":
            found[name] = plain(item.cells, floats_as_typed=True)
    return found


@dataclass(frozen=True)
class PromptWriter:
    """How one data set's prompts are put together."""

    columns: Columns
    template: str | None
    instructions: str | None
    asks_for_a_letter: bool

    def shows_options_by_column(self) -> bool:
        """Whether the template takes the options straight from their columns, and so in the data's order."""
        used = {name.lower() for name in templates.columns_of(self.template or "")}
        columns = {name.lower().partition(".")[0] for name in self.columns.choices or ["options"]}
        if "choices" in templates.variables_of(self.template or ""):
            columns.discard("choices")
        return bool(used & {*columns, "row"})

    def _asked(self, item: Item) -> str:
        if self.template is None:
            text, shows_options = item.question, False
        else:
            try:
                text = templates.render(self.template, variables(self.template, item))
            except ValueError as problem:
                raise Unusable(f"the template fails: {problem}") from None
            used = templates.columns_of(self.template)
            shows_options = bool(used & {"choices", "lettered_choices"}) or self.shows_options_by_column()
        return text if shows_options or not item.options else f"{text}\n\n{choices.lettered(item.options)}"

    def _example(self, item: Item) -> str:
        """An item with its answer. That is the whole of the data's, since it often holds the working."""
        is_letter = item.options and self.asks_for_a_letter
        answer = item.truths[0] if is_letter else as_text(item.written_truths[0]).strip()
        asked = self._asked(item).rstrip()
        return f"{asked} {answer}" if self.template and asked.endswith(":") else f"{asked}\nAnswer: {answer}"

    def prompt(self, item: Item, examples: Sequence[Item]) -> str:
        """Raises `Unusable` if the template fails on the item."""
        instructions = self.instructions
        if instructions is None and self.template is None and item.options and self.asks_for_a_letter:
            instructions = _ASK_FOR_A_LETTER
        prompt = self._asked(item)
        if examples:
            prompt = "\n\n".join([*map(self._example, examples), prompt])
        return f"{prompt}\n\n{instructions}" if instructions else prompt
