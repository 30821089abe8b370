"""Gives each formula in a reply its role, judged from its label and the words round it."""

import re
from dataclasses import dataclass
from typing import Literal

from actors.symbolic.equivalence.reference import Reference
from actors.symbolic.extraction import cues
from actors.symbolic.extraction.scan import PROVISO, ScannedFormula, scan
from actors.symbolic.parsing import labels, names
from actors.symbolic.parsing.labels import Label

Role = Literal["claim", "aside", "definition", "mention", "condition", "denied", "remark"]
"""What a formula is doing in a reply.

A `claim` is put forward as a result. An `aside` is a result for a special case or a check. A `definition` gives a
helper name its meaning. A `mention` is only spoken of. A `condition` is supposed, or is an inequality. A `denied`
formula is said to be wrong. A `remark` comments on an answer that is already stated.
"""
LONE = re.compile(r"[-\w\\{}.']*+(?:\(\w\))?")
CONNECTIVES = frozenset({",", ";", "and", "\n"})

_INEQUALITY = re.compile(r"[<>≤≥≠≪≫→∈]|!=|\\(?:[gl]eq?|gg|ll|neq?|to|rightarrow|in|geqslant)(?![A-Za-z])")
# A line break ends a sentence only where the next line starts one, since displays interrupt sentences.
_SENTENCE_END = re.compile(r"[.!?]\)?(?<!e\.g\.)(?<!i\.e\.)(?: |$)|(?<![:,] )\n (?=[A-Z])")
_IN_A_NAME = re.compile(r"_\{[^{}]{1,30}\}|(?<=\w)\([^()]{1,30}\)(?= ?=)")
_COUNTING = re.compile(r"(?:\\pm ?|±)?\d|\\[lc]?dots|…")
_BOUND = re.compile(r"(?:[<>≤≥]|\\[gl]eq?) ?[01]$")
_FREQUENCY = re.compile(r"s ?= ?[ji] ?\*?(?:ω|\\?omega|w)")
_SUBJECT = re.compile(r"[\w\\{}]*")
_NAMING = re.compile(r"\b(?:[Ww]here|[Ll]et|[Hh]ere|in which)\b[^.]*$")
_IS = re.compile(r"is(?: given by| defined as| equal to)?|equals|be|denotes?|stands for")
_MEASURED = re.compile(r"[0-9.]+(?:e-?[0-9]+)?(?:\\[, ]| )*(?:[pnuµμmkM]?[ΩFH]|\\(?:text|mathrm|mu|Omega).{0,24})")
_BEFORE_THE_START = re.compile(r"t ?(?:<|\\lt) ?0")
GAIN = re.compile(r"A(?:[0dv]|ol|OL)?|E(?:int)?[0-9]*|mu")


@dataclass(slots=True)
class Statement:
    """A formula of a reply, with its label, the prose before it, and its role."""

    formula: ScannedFormula
    label: Label | None
    gap: str
    """The prose since the formula before."""
    sentence: str
    """The prose of its sentence, up to itself."""
    role: Role = "claim"


def is_target(label: Label | None, reference: Reference) -> bool:
    """Whether a label names what was asked for, as far as the reference tells.

    It must match the reference's label or, if that has none, name a transfer function or "the answer". False for no
    label, for a value at one point such as H(0), for one in another domain than the reference's, and whenever the
    reference is an equation.
    """
    if label is None or label.particular or reference.is_equation:
        return False
    if label.argument in ("jomega", "jw", "j*omega") and "s" in reference.names:
        return False
    other_domain = {"s": "t", "t": "s"}.get(label.argument or "")
    if other_domain in reference.names and label.argument not in reference.names:
        return False
    return label.matches(reference.label) if reference.label else label.transfer


def statements(text: str, reference: Reference) -> list[Statement]:
    found: list[Statement] = []
    sentence, supposing = "", False
    answered: Label | None = None
    for formula in _joined(scan(text, reference.names)):
        gap = " ".join(formula.gap)
        *ended, rest = _SENTENCE_END.split(gap)
        if ended:
            sentence, supposing = "", False
        sentence = " ".join(f"{sentence[-200:]} {rest}".split())
        statement = Statement(formula, labels.head(formula.text), gap, sentence)
        if is_target(statement.label, reference):
            formula.text = _BOUND.sub("", formula.text)
        before = found[-1] if found and not ended else None
        statement.role = _role(statement, before, reference)
        if statement.role == "claim" and is_target(statement.label, reference):
            if answered and _names_a_block(statement, before, answered):
                statement.role = "definition"
            else:
                answered = statement.label
        if statement.role == "condition":
            supposing = supposing or _narrows(statement)
            if before and _BEFORE_THE_START.match(formula.text) and re.search(r"= ?0$", before.formula.text):
                before.role = "denied"
        elif statement.role == "claim" and _is_aside(statement, supposing):
            statement.role = "aside"
        found.append(statement)
    return found


def _joined(formulas: list[ScannedFormula]) -> list[ScannedFormula]:
    """The formulas, with each pair that reads `where τ is RC` merged into the one formula `τ = RC`."""
    found: list[ScannedFormula] = []
    defining = False
    for formula in formulas:
        if (
            defining
            and _IS.fullmatch(" ".join(formula.gap))
            and labels.label(found[-1].text)
            and "=" not in formula.text
        ):
            found[-1].text += f" = {formula.text}"
            found[-1].after = formula.after
        else:
            found.append(formula)
            gap = " ".join(formula.gap[-5:])
            defining = bool(_NAMING.search(gap)) or (defining and "." not in gap)
    return found


def _names_a_block(statement: Statement, before: Statement | None, answered: Label) -> bool:
    """Whether a statement defines a part of the answer, as it does H in `T(s) = G/(1 + GH), where H(s) = 1`.

    `answered` is the label of the answer so far, and `before` the statement before this one in its sentence, if any.
    """
    label, formula = statement.label, statement.formula
    if label is None or label.per or label.name == answered.name or formula.boxed:
        return False
    if before and before.role == "definition" and CONNECTIVES.issuperset(formula.gap):
        return True
    clause = re.split("[.,;]", statement.gap[-200:])[-1].rstrip(": \n")
    return bool(cues.EXPLAINS.search(clause)) and not cues.CONCLUDES.search(clause)


def _role(statement: Statement, before: Statement | None, reference: Reference) -> Role:
    formula, label = statement.formula, statement.label
    words = " ".join(statement.gap.split()[-12:]).replace("(", "")
    clause = re.split("[.,;]", words)[-1]
    listed = before.role if before and CONNECTIVES.issuperset(formula.gap) else None
    if _INEQUALITY.search(_IN_A_NAME.sub("", formula.text)):
        return "condition"
    if (
        before
        and before.label
        and before.label.name in ("n", "m", "l", "k", "j")
        and _COUNTING.fullmatch(formula.text)
        and formula.gap == [","]
    ):
        # The rest of `n = 0, 1, 2, ...`.
        statement.label = before.label
        return "condition"
    if cues.DENIED.search(clause) or cues.DISOWNED.match(" ".join(formula.after[:6])):
        return "denied"
    if not formula.boxed and (formula.parts[-1].endswith("?") or formula.after[:1] == ["?"]):
        return "mention"
    if _FREQUENCY.fullmatch(formula.text) and "s" not in reference.names:
        return "definition"
    if label is None and formula.gap[-1:] == [PROVISO]:
        return "aside"
    if label and not is_target(label, reference):
        given = label.name in reference.names
        if not given and words.lower().endswith("setting") and label.name not in ("s", "t", "omega"):
            return "definition"
        supposed = cues.SUPPOSES.search(words) and label.argument not in ("s", "t")
        if not formula.boxed and not reference.is_equation and (given or supposed):
            return "condition"
        defining = listed == "definition" or (cues.DEFINES.search(clause) and not cues.CONCLUDES.search(clause))
        if defining and label.per is None and not (reference.is_equation and given):
            return "definition"
    if formula.boxed:
        return "claim"
    members, _ = labels.sides(formula.text)
    if len(members) == 1 and not _is_put_forward(statement, words, listed == "claim"):
        return "mention"
    # `H(s) = Vout/Vin` and a bare `H(s)` only name the quantity.
    value = labels.label(members[-1])
    if value and value.name not in reference.names and not reference.is_equation:
        if len(members) == 1 and (value.transfer or value.argument):
            return "mention"
        if len(members) == 2 and label and value.transfer and (label.transfer or value.per):
            return "mention"
    return "claim"


def _is_put_forward(statement: Statement, words: str, follows_a_claim: bool) -> bool:
    """Whether a formula with no equals sign is offered as a result. False if it is only spoken of.

    `words` are the last few words before it, and `follows_a_claim` says that it is listed directly after a claim.
    """
    formula = statement.formula
    starts_line = not formula.gap or formula.gap[-1] == "\n"
    ends_line = not formula.after or formula.after[0] in ("\n", ".")
    if ends_line and (starts_line or follows_a_claim):
        return True
    if not (words.endswith(":") or cues.INTRODUCES.search(words)):
        return False
    if ends_line or formula.after[0] in (",", ";", "or") or not LONE.fullmatch(formula.text):
        return True
    return bool(cues.MARKER.search(statement.sentence) or re.match("-?[0-9]", formula.text))


def _narrows(condition: Statement) -> bool:
    """Whether a condition, such as `s = 0`, limits the rest of its sentence to a special case.

    A substitution, an ideal op-amp's infinite gain and a range such as `t > 0` do not: they are part of the working.
    """
    text = condition.formula.text
    match = _SUBJECT.match(text.lstrip("( "))
    subject = names.spell(match[0] if match else "").removesuffix("to").removesuffix("toinfty")
    if subject == "t":
        return bool(re.search("→|->|to|=", text.replace(">=", "")))
    if GAIN.fullmatch(subject) or subject[:1] in ("V", "v", "I", "i"):
        return False
    value = labels.sides(text)[0][-1].strip()
    return condition.label is None or subject == "s" or bool(LONE.fullmatch(value) or _MEASURED.fullmatch(value))


def _is_aside(statement: Statement, supposing: bool) -> bool:
    sentence = statement.sentence
    if statement.label and statement.label.particular:
        return True
    if cues.MARKER.search(" ".join(statement.gap.split()[-12:])) or cues.CORRECTION.search(sentence):
        return False
    if statement.formula.after[:1] == ["would"] or cues.HYPOTHETICAL.search(sentence):
        return supposing or not (cues.CONCLUDES.search(sentence) or cues.OR.search(sentence))
    return supposing or bool(cues.ASIDE.search(sentence))
