"""Reads an item's answer from its files, and decides from its form how a reply is to be graded."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from actors.symbolic import reference_problem
from environments.circuits.tree import ItemFiles, Unusable
from environments.graders import quantity
from environments.graders.amounts import spelt_plainly

Format = Literal["symbolic", "choice", "quantity", "judge", "design"]
NONE_OF_THE_ABOVE = "None of the above"
NOISE = 1e-10
"""The volts or amperes below which a simulated truth counts as zero."""
SYMBOLIC_QUESTION = re.compile(r"transfer function|s-domain|\(s\)", re.IGNORECASE)

_KEY = re.compile(r"(?i:(?:the )?(?:correct )?(?:answer|option|choice)(?: is)?[:\s]*)?[(\[]?([A-Ja-j])[.)\]]?\.?")
_OPTION = re.compile(r"(?:^|(?<=\s))[(\[]?([A-Ja-j])[.):\]]\s+|^[ \t]*[(\[]?([A-Ja-j])[)\]]", re.MULTILINE)
_LABEL = re.compile(r"[A-Za-zα-ω\\][\w{}\\]*\s*[=≈]\s*|≈\s*")
_NUMBER = r"[-+]?(?:\d[\d,]*\.?\d*|\.\d+)(?:[eE][-+]?\d+|\s*[×x*·]\s*10\^-?\d+|/\d+)?"
# Pint would also take the R of `2R`, the L of `3L` and the `/s` of `5/s` for units.
_PREFIX = r"[fpnuµμmkKMG]|[Kk]ilo|[Mm]illi|[Mm]icro|[Mm]ega"
_UNIT = rf"(?:{_PREFIX})?\s?(?:Hz|VA|[VAWFHJSsΩΩ]|(?i:ohms?|volts?|amp(?:ere)?s?|watts?|rad))"
_MEASURE = re.compile(rf"{_NUMBER}\s*(?P<unit>{_UNIT}(?:rms|/{_UNIT})?|dBm?|%|°|deg(?:rees?)?|[pnuµμm]C)?")
_MATHEMATICS = {
    *("exp", "sqrt", "log", "abs", "sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "arctan", "heaviside"),
    *("alpha", "beta", "gamma", "delta", "zeta", "theta", "lambda", "tau", "phi", "omega"),
}
_WORD = re.compile(r"(?<![\w\\{])(?![VIRCLZGA](?:in|out|eq|th|ref|sig|[bcdegs]{2})\b)[A-Za-z][a-z]{2,}(?![\w(])")
_SEVERAL = re.compile(r"[;\n]|,\s|=.*=|\([a-d]\)\s|\A(?i:no)\W*\Z")
# The checker would read these, but take a unit or an acronym for symbols, and compare rounded numbers digit for digit.
_NO_FORMULA = re.compile(rf"\d\.\d|√Hz|[\d)]\s+(?:{_UNIT}|{_PREFIX})\Z|Ω|\A[A-Z][A-Z\d]+\Z")


@dataclass(frozen=True)
class Truth:
    """An item's right answer, and the format that chooses its grader."""

    format: Format
    answer: str
    """The answer as text; for multiple choice, its letter."""
    options: Mapping[str, str] = field(default_factory=dict)
    text: str = ""
    """For multiple choice, the answer in full, if the item gives it."""


def options_in(text: str) -> dict[str, str]:
    """The options in a text, by letter from A on. Empty if it has no list of options.

    If the text has no letters, and has two to ten lines, each line is an option.
    """
    marks: list[re.Match[str]] = []
    for found in _OPTION.finditer(text):
        if (found[1] or found[2]).upper() == chr(ord("A") + len(marks)):
            marks.append(found)
    if len(marks) < 2:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        return dict(zip("ABCDEFGHIJ", lines, strict=False)) if 2 <= len(lines) <= 10 else {}
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    return {(mark[1] or mark[2]).upper(): text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True)}


def lettered(options: Mapping[str, str]) -> str:
    return "\n".join(f"{letter}) {text}" for letter, text in options.items())


def _bare(text: str) -> str:
    return "".join(text.split()).strip("$.")


def _choice(options: Mapping[str, str], answers: list[str]) -> Truth:
    """The truth of a multiple-choice item, from the texts of its answer files.

    Each of `answers` may be the letter, the option's text, or both. Raises `Unusable` unless they name just one option.
    """
    letters, texts = set[str](), []
    for answer in answers:
        quoted = {letter for letter, text in options.items() if _bare(text) == _bare(answer)}
        key, mark = _KEY.fullmatch(answer), _OPTION.match(answer)
        # The answer "C" may be the text of option A, once the other file has given that letter.
        if key and not (letters and letters == quoted):
            letters.add(key[1].upper())
        elif mark and not quoted:
            letters.add((mark[1] or mark[2]).upper())
            texts.append(answer[mark.end() :].strip())
        elif len(quoted) > 1:
            raise Unusable(f"its options {' and '.join(sorted(quoted))} are the same")
        else:
            letters |= quoted
            texts.append(answer)
    if len(letters) > 1:
        raise Unusable(f"its answer files disagree: {' and '.join(sorted(letters))}")
    if not letters or not letters <= options.keys():
        raise Unusable("its answer is not one of its options")
    return Truth("choice", letters.pop(), options, texts[-1] if texts else "")


def open_truth(answer: str, question: str) -> Truth:
    """The truth of an item without options: a measured number, a formula, or else words for a judge to grade.

    Raises `Unusable` if the question asks for a formula, and the answer is neither words nor a readable formula.
    """
    number = spelt_plainly(answer).removesuffix(".")
    if label := _LABEL.match(number):
        number = number[label.end() :]
    exact = SYMBOLIC_QUESTION.search(question)
    measure = _MEASURE.fullmatch(number)
    if measure and not (exact and measure["unit"] in (None, "s")) and not quantity.truth_problem(number):
        return Truth("quantity", number)
    words = {word.lower() for word in _WORD.findall(answer)} - _MATHEMATICS
    problem = reference_problem(answer)
    if words or _SEVERAL.search(answer) or (problem and not exact):
        return Truth("judge", answer)
    if problem:
        raise Unusable(f"its truth is not a formula: {problem}")
    return Truth("judge" if not exact and _NO_FORMULA.search(number) else "symbolic", answer)


def truth_of(item: ItemFiles, question: str) -> Truth:
    if item.find("spec.yaml"):
        return Truth("design", item.text("reference design", "ta.txt"))
    full = item.optional("truth", "ta_exact.txt", "ta_high.txt", "ta.txt")
    short = item.optional("answer", "a.txt")
    if not (full or short):
        present = item.find("ta_exact.txt", "ta_high.txt", "ta.txt", "a.txt")
        raise Unusable("its truth is empty" if present else "it has no truth (*_ta.txt or *_a.txt)")
    answers = [answer for answer in (short, full) if answer]
    if item.find("mc.txt"):
        if not (options := options_in(item.text("list of options", "mc.txt"))):
            raise Unusable("its options cannot be told apart; write one to a line, as in `A) 5 V`")
        return _choice(options, answers)
    if _KEY.fullmatch(answers[0]) and re.search(r"(?s)(?<!\w)A[.):\]].*(?<!\w)B[.):\]]", question, re.IGNORECASE):
        return Truth("choice", _choice(options_in(question), answers).answer)
    if _KEY.fullmatch(short) and short.isupper() and not full and not SYMBOLIC_QUESTION.search(question):
        # The options may be in the picture.
        return Truth("choice", _choice(dict.fromkeys("ABCDEFGHIJ", ""), [short]).answer)
    return open_truth(full or short, question)


def without_options(truth: Truth, question: str) -> Truth:
    """The truth of a multiple-choice item that is to be asked as an open question.

    Raises `Unusable` if the question or the answer refers to the options, as "none of the above" does.
    """
    answer = truth.text or truth.options[truth.answer]
    if re.search(r"(?i)of the above|of these", answer) or re.search(r"(?i)of the following|of these", question):
        raise Unusable("it cannot be asked without its options")
    return open_truth(answer, question)
