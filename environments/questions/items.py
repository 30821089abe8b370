"""Reads a data set's rows into items: a question, its options and pictures, and its acceptable truths."""

import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from environments.questions import choices
from environments.questions.cells import Cells, Unusable, as_list, as_picture, as_text
from environments.questions.choices import TruthForm
from environments.questions.sources import SourceRow
from orchestrator import BadInput, File, Skipped

_ID_DIGITS = 12
_USUAL_COLUMNS = {"id", "question", "answer"}
_Names = Annotated[list[str], BeforeValidator(lambda names: names if isinstance(names, list) else [names])]


class Columns(BaseModel):
    """Which of the data's columns hold each part of a question. One that is not named has its usual name."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    id: str = "id"
    question: str = "question"
    answer: _Names = Field(["answer"], min_length=1)
    choices: _Names = []
    images: _Names = []


@dataclass(slots=True)
class Item:
    """A row that can be asked."""

    place: str
    file: Path | None
    cells: Cells
    id: str
    question: str
    written_truths: list[Any]
    """The acceptable truths as the data has them."""
    options: list[str]
    pictures: dict[str, File]
    truths: Sequence[str] = ()
    """The acceptable truths as the grader gets them: taken out by `answer_pattern`, or as an option's letter."""

    def asks_the_same_as(self, other: "Item") -> bool:
        if not self.question:
            return self.cells == other.cells
        return self.question == other.question and sorted(self.options) == sorted(other.options)

    def left_out(self, problem: Unusable) -> Skipped:
        return Skipped(self.id, f"{_short(self.place)}: {problem}")


@dataclass(frozen=True)
class ItemReader:
    """How to read one data set's rows."""

    columns: Columns
    needs_question: bool
    needs_truth: bool
    shown_columns: Sequence[str]
    """The columns that a template shows. They make a task's id where there is neither an id nor a question."""
    other_columns: Sequence[str]
    """Further columns that have to exist."""
    answer_pattern: re.Pattern[str] | None
    answer_is: TruthForm | None
    is_multiple_choice: bool
    shuffles: bool
    instructions: str

    @property
    def required(self) -> list[str]:
        """The columns that the data has to have."""
        columns, named = self.columns, self.columns.model_fields_set
        return [
            *([columns.id] if "id" in named else []),
            *([columns.question] if self.needs_question or "question" in named else []),
            *(columns.answer if self.needs_truth or "answer" in named else []),
            *columns.choices,
            *columns.images,
        ]

    def read(self, rows: Iterable[SourceRow], source: str) -> Iterator[Item | Skipped]:
        """An item, or the reason why not, for each row that is not blank. Raises `BadInput` if a column is absent."""
        names, rows = self._look_ahead(iter(rows))
        if names:
            self._require_columns(names, source)
        has_ids = _is_among(self.columns.id, names)
        items = self._items(rows, has_ids=has_ids)
        return self._with_truths(_with_distinct_ids(items) if has_ids else _with_repeats_numbered(items))

    def _look_ahead(self, rows: Iterator[SourceRow]) -> tuple[list[str], Iterator[SourceRow]]:
        """The names of the columns, from as few rows as show all that are wanted; and all the rows again."""
        wanted = [self.columns.id, *self.required, *self.other_columns]
        names: dict[str, None] = {}
        seen = []
        for row in rows:
            seen.append(row)
            if new := [name.strip() for name, _ in row[1] if name.strip() not in names]:
                names |= dict.fromkeys(new)
                if all(_is_among(name, names) for name in wanted):
                    break
        return list(names), itertools.chain(seen, rows)

    def _items(self, rows: Iterable[SourceRow], *, has_ids: bool) -> Iterator[Item | Skipped]:
        is_usual = self.columns == Columns() and not (self.is_multiple_choice or self.answer_pattern)
        for place, pairs, problem, file in rows:
            if is_usual and (item := _usual_item(place, pairs, file)):
                yield item
                continue
            try:
                if problem:
                    raise Unusable(problem)
                cells = Cells.of(pairs)
            except Unusable as unusable:
                yield Skipped(_short(place), str(unusable))
                continue
            if any(not isinstance(value, str) or value.strip() for value in cells.values()):
                yield self._item(place, file, cells, has_ids=has_ids)

    def _require_columns(self, names: list[str], source: str) -> None:
        for name in (*self.required, *self.other_columns):
            if not _is_among(name, names):
                raise BadInput(
                    f'{source} has no column "{name}". Its columns are: {", ".join(names[:50])}. '
                    "Name the right ones under `columns`, or in the template."
                )

    def _item(self, place: str, file: Path | None, cells: Cells, *, has_ids: bool) -> Item | Skipped:
        columns, name = self.columns, ""
        try:
            name = _one_text(cells, columns.id, is_needed=True) if has_ids else ""
            if not name.isprintable():
                name = ""
                raise Unusable("its id is more than one line of text")
            question = _one_text(cells, columns.question, is_needed=self.needs_question)
            options, pictures = self._options(cells, question), self._pictures(cells, file)
            if not name:
                shown = question or [as_text(cells.value(column)) for column in self.shown_columns]
                name = _id_from([shown, sorted(options), [picture.digest for picture in pictures.values()]])
            values = [cells.value(column) for column in columns.answer]
            truths = [each for value in values for each in (value if isinstance(value, list | tuple) else [value])]
            if any(isinstance(truth, list | dict) for truth in truths):
                raise Unusable(f'"{columns.answer[0]}" must be text, a number or a list of those')
            truths = [truth for truth in truths if as_text(truth).strip()]
            if self.needs_truth and not truths:
                raise Unusable(f'"{columns.answer[0]}" is empty')
        except Unusable as problem:
            return Skipped(name or _short(place), f"{_short(place)}: {problem}" if name else str(problem))
        return Item(place, file, cells, name, question, truths, options, pictures)

    def _options(self, cells: Cells, question: str) -> list[str]:
        named = self.columns.choices
        if len(named) > 1:
            return choices.options_in([cells.value(column) for column in named])
        if named:
            if (listed := as_list(cells.value(named[0]))) is None:
                raise Unusable(f'"{named[0]}" must hold a list of options')
            return choices.options_in(listed)
        # With `choices: []`, the user says that there are no options to show.
        if not self.is_multiple_choice or "choices" in self.columns.model_fields_set:
            return []
        unnamed = cells.value("choices") or cells.value("options")
        lettered = list(itertools.takewhile(lambda value: value is not None, map(cells.get, choices.LETTERS)))
        if listed := as_list(unnamed) or (lettered if len(lettered) > 1 and not self.shown_columns else None):
            options = choices.options_in(listed)
            return [] if choices.are_shown_in(f"{question}\n{self.instructions}", options) else options
        if isinstance(unnamed, dict) and not self.shown_columns and not choices.has_letters(question):
            raise Unusable(
                "its options are in an object. Name their fields under `columns`, "
                "as in `choices: choices.text` or `choices: [options.A, options.B]`."
            )
        return []

    def _pictures(self, cells: Cells, file: Path | None) -> dict[str, File]:
        if not self.columns.images:
            return {}
        values = [cells.value(column) for column in self.columns.images]
        given = [each for value in values for each in as_list(value) or [value] if each not in (None, "", [])]
        pictures = [as_picture(each, file.parent if file else Path()) for each in given]
        return {f"image-{number}.{suffix}": picture for number, (suffix, picture) in enumerate(pictures, 1)}

    def _with_truths(self, items: Iterable[Item | Skipped]) -> Iterator[Item | Skipped]:
        """Fills in each item's `truths`. Which form a choice has is decided for the data set as a whole."""
        form = self.answer_is or "text"
        if self.is_multiple_choice and not self.answer_is:
            items = list(items)
            form = self.form_of_truths(items)
        for item in items:
            if isinstance(item, Item) and not item.truths:
                try:
                    self._fill_in_truths(item, form)
                except Unusable as problem:
                    yield item.left_out(problem)
                    continue
            yield item

    def form_of_truths(self, items: Sequence[Item | Skipped]) -> TruthForm:
        """How the items' truths name their options: as `answer_is` says, or else in the form that fits the most."""
        with_options = [item for item in items if isinstance(item, Item) and item.options]
        pairs = [(self._taken_out(truth), item.options) for item in with_options for truth in item.written_truths]
        return self.answer_is or choices.likeliest_form(pairs)

    def _taken_out(self, truth: Any) -> Any:
        """What `answer_pattern` last finds in a truth: its first group that took part, or else all of the match."""
        if not self.answer_pattern:
            return truth
        matches = list(self.answer_pattern.finditer(as_text(truth)))
        if not matches:
            return None
        return next((group for group in matches[-1].groups() if group is not None), matches[-1][0])

    def _fill_in_truths(self, item: Item, form: str) -> None:
        item.truths = [as_text(self._taken_out(truth)).strip() for truth in item.written_truths]
        if "" in item.truths:
            raise Unusable("answer_pattern finds nothing in its answer")
        if not item.options:
            return
        order = list(range(len(item.options)))
        order = choices.shuffled_order(item.question, item.options) if self.shuffles else order
        if self.is_multiple_choice:
            item.truths = [_as_letters(truth, item.options, form, order) for truth in item.truths]
        item.options = [item.options[position] for position in order]


def _usual_item(place: str, pairs: Sequence[tuple[str, Any]], file: Path | None) -> Item | None:
    """The item for a row with just an id, a question and an answer, all as text. None for any other row.

    `ItemReader._item` would give the same, but takes several times as long, which matters for a million rows.
    """
    if len(pairs) != len(_USUAL_COLUMNS) or (cells := Cells(pairs)).keys() != _USUAL_COLUMNS:
        return None
    try:
        name, question, answer = str.strip(cells["id"]), str.strip(cells["question"]), str.strip(cells["answer"])
    except TypeError:
        return None
    if not (name and question and answer and name.isprintable()):
        return None
    return Item(place, file, cells, name, question, [cells["answer"]], [], {}, [answer])


def _is_among(name: str, columns: Iterable[str]) -> bool:
    """Whether there is such a column, in any letter case; or for `a.b`, a column `a`."""
    return any(column.lower() in (name.lower(), name.lower().partition(".")[0]) for column in columns)


def _as_letters(truth: str, options: Sequence[str], form: str, order: list[int]) -> str:
    """The letter under which the option that a truth names is shown; or several, if they are right only together."""
    letters = truth.replace(" and ", ",")
    are_several = form == "letter" and re.fullmatch(r"[A-Z]([,; ]*[A-Z])+", letters)
    parts = re.findall("[A-Z]", letters) if are_several else [truth]
    positions = [choices.TRUTH_READERS[form](part, options) for part in parts]
    if not positions or None in positions:
        raise Unusable(f"its answer {truth[:50]!r} is not the {form} of exactly one of its {len(options)} options")
    return ", ".join(sorted(choices.LETTERS[order.index(position or 0)] for position in positions))


def _one_text(cells: Cells, column: str, *, is_needed: bool) -> str:
    if isinstance(value := cells.value(column), list | dict) and is_needed:
        raise Unusable(f'"{column}" must be text or a number, not a list or an object')
    if not isinstance(value, str | int | float | list | dict | None):
        # Released ids and prompts have JSON's quotes round a date or a decimal from Parquet.
        value = json.dumps(value, ensure_ascii=False, default=str)
    if not (text := as_text(value).strip()) and is_needed:
        raise Unusable(f'"{column}" is empty')
    return text


def _short(place: str) -> str:
    """A place without the folders of its file."""
    file, comma, line = place.rpartition(", ")
    return f"{Path(file).name}{comma}{line}"


def _id_from(content: list[Any]) -> str:
    """A task's id, from what it asks. Stores hold these ids, so this must never change: users would pay again."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:_ID_DIGITS]


def _with_distinct_ids(items: Iterable[Item | Skipped]) -> Iterator[Item | Skipped]:
    """Passes the items on, and raises `BadInput` at the second that has an id."""
    places: dict[str, str] = {}
    for item in items:
        if isinstance(item, Item) and (earlier := places.setdefault(item.id, item.place)) != item.place:
            file, _, line = earlier.rpartition(", ")
            other = line if item.place.startswith(f"{file}, ") else earlier
            raise BadInput(f'{item.place}: duplicate id "{item.id}"; it is also at {other}')
        yield item


def _with_repeats_numbered(items: Iterable[Item | Skipped]) -> Iterator[Item | Skipped]:
    """Tells apart the rows that ask the same, as some do in published benchmarks."""
    seen: Counter[str] = Counter()
    for item in items:
        seen[item.id] += 1
        if isinstance(item, Item) and seen[item.id] > 1:
            item.id = f"{item.id}-{seen[item.id]}"
        yield item
