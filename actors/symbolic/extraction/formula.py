"""Reads the formula out of a reply's final answer. It looks at the reference's names and label, never at its value."""

import contextlib
import functools
import re
import string

from actors.symbolic.equivalence.reference import Reference
from actors.symbolic.extraction import cues, marks
from actors.symbolic.extraction.alternatives import (
    FinalAnswer,
    index,
    is_causal,
    objections,
    same_quantity,
    with_rivals,
)
from actors.symbolic.extraction.final import Passage, find_answer
from actors.symbolic.extraction.markup import plain_text
from actors.symbolic.extraction.remarks import set_aside
from actors.symbolic.extraction.statements import CONNECTIVES, LONE, Statement, is_target, statements
from actors.symbolic.parsing import labels, limits, names, units
from actors.symbolic.parsing.labels import Label
from actors.symbolic.parsing.limits import Unreadable

_OPTION_LETTER = re.compile(
    r"\\text(?:bf)?\{[A-Za-z :]{0,40}\([a-eA-E]\)[ :]*\}(?=.{0,20}\w)|^\([a-e]\)(?:\\[ ,;:]|\\q?quad)+", re.DOTALL
)
_UNIT_AFTER = re.compile(
    r"(?:[ $~]|\\[,;: )]){0,6}((?:\\(?:text|mathrm)\{[^{}]{1,20}\}|\\Omega|\\mu ?|[^\W\d_]|/(?=[\w\\])){1,12})(?![\w-])"
)
_LAST_WORD = re.compile(r"(?<![_^])\\text\{([a-z]{4,20})\}[. ]*\Z")
"""A word that ends a box, such as "hours". With a space before it, the scanner takes it for prose."""
_MORE_THAN_A_FORMULA = re.compile(
    r"\\(?:text|mbox|q?quad|\\|[lg]e|[RL]\w+arrow|implies|to\b)|(?<!\\)[,;:\n]|[<>≤≥⇒→]|\. "
    r"|(?<![\\\w{])(?:[A-Za-z]{3}|(?i:or|if|is|so)\b)"
)
_CLOSING_MARKS = "$.\\]) \n"
_LONGEST_TAIL = 9_000
"""The most characters after a box or a tag that are searched for formulas."""
_POLAR = re.compile(r"[|∠]|\\(?:angle|arg|lvert|left\|)")
_SHAPES = bytes.maketrans(string.ascii_letters.encode(), b"a" * 26 + b"A" * 26)
_HARMLESS_COMMANDS = ("\\frac{", "\\left(", "\\right)")
_FORMULA_CHARACTERS = re.compile(r"[-+(A-Za-z0-9{−][-+*/^()=A-Za-z0-9_{}. ·−₀-₉²³]*+")


def final_formula(reply: str, reference: Reference) -> FinalAnswer:
    """The formula that a reply gives as its final answer, with any alternatives offered beside it.

    Raises `Unreadable` if the reply gives none, withdraws it, puts part of it in words, or passes one of the `limits`.
    """
    if len(reply) > limits.REPLY_LENGTH:
        raise Unreadable(f"the reply is longer than {limits.REPLY_LENGTH:,} characters")

    @functools.cache
    def afterwards(answer: str, rest: str) -> list[Statement]:
        """The statements that follow an answer, with those that only comment on it set aside."""
        found = statements(rest[-_LONGEST_TAIL:], reference) if rest.strip(_CLOSING_MARKS) else []
        if found:
            with contextlib.suppress(Unreadable):
                set_aside(found, reference, _formula_in(answer, reference, enclosed=True).text)
        return found

    def fits(passage: Passage) -> bool:
        if not passage.replaces or passage.mark == "box":
            return True
        return bool(_replacement(afterwards(passage.replaces, passage.scope), reference))

    passage = find_answer(reply, fits)
    if passage.replaces and passage.mark != "box":
        return _replacement(afterwards(passage.replaces, passage.scope), reference) or FinalAnswer(passage.text)
    if passage.mark == "box":
        answer = _asked_for(passage, _boxed(passage.text + _unit_after(passage, reference), reference), reference)
    else:
        answer = _asked_for(passage, _formula_in(passage.scope, reference, enclosed=passage.tagged), reference)
    if passage.rest:
        later = afterwards(answer.text, passage.rest)
        answer.neighbours += objections(later, reference)
        answer.causal = answer.causal or is_causal(later[:2])
    return answer


def unqualified(reply: str) -> str | None:
    """The text of a reply's final answer, if that is all the reply, or its only box or tag with nothing after it."""
    if len(reply) > limits.REPLY_LENGTH:
        return None
    try:
        passage = find_answer(reply)
    except Unreadable:
        return None
    if passage.mark == "marker" or passage.replaces or passage.earlier or passage.rest.strip(_CLOSING_MARKS):
        return None
    return _undelimited(passage.text)


def _undelimited(text: str) -> str:
    """A formula without the delimiters of mathematics round it, or a full stop."""
    return text.removesuffix("\\]").rstrip("$. \n").removeprefix("\\[").lstrip("$").strip()


def _unit_after(passage: Passage, reference: Reference) -> str:
    """The unit that directly follows a box, as in `\\boxed{2.5} mA`, or nothing."""
    found = _UNIT_AFTER.match(passage.rest)
    unit = found and plain_text(found[1]).replace("\\Omega", "Ω").replace("\\mu", "μ").replace(" ", "")
    is_word = unit in ("A", "as", "am") and found and re.match(" [a-z]", passage.rest[found.end() :])
    return (
        f" {found[1]}" if found and unit and units.is_unit(unit) and unit not in reference.names and not is_word else ""
    )


def _boxed(content: str, reference: Reference) -> FinalAnswer:
    """The formula in a box, which may also hold words, definitions or further formulas."""
    if len(content) > limits.FORMULA_LENGTH:
        raise Unreadable(f"the formula is longer than {limits.FORMULA_LENGTH:,} characters")
    if alone := _alone(content):
        return FinalAnswer(alone)
    content = _LAST_WORD.sub(r"\\text{ \1}", _OPTION_LETTER.sub("", content))
    found = statements(f"\\boxed{{{content}}}", reference)
    if len(found) > 1 and not _MORE_THAN_A_FORMULA.search(content):
        # The scanner has taken a product, such as the `me` of `4 \pi me k`, for a word.
        return FinalAnswer(content)
    return _choose(set_aside(found, reference), reference, tagged=False)


def _formula_in(text: str, reference: Reference, *, enclosed: bool) -> FinalAnswer:
    """The final formula of a text, found from its prose. `enclosed` says that the text stood in a tag or a box."""
    if alone := _alone(text):
        return FinalAnswer(alone)
    return _choose(set_aside(statements(text, reference), reference), reference, tagged=enclosed)


def _asked_for(passage: Passage, answer: FinalAnswer, reference: Reference) -> FinalAnswer:
    """The `answer` of a passage with its alternatives; or an earlier box or tag, if only that names what was asked."""
    if not (passage.earlier or passage.alternatives):
        return answer
    label = labels.head(answer.text)
    elsewhere = (
        not is_target(label, reference) if label else bool(cues.OTHER_QUANTITY.search(passage.lead.rpartition("\n")[2]))
    )
    for text in reversed(passage.earlier):
        with contextlib.suppress(Unreadable):
            other = _formula_in(text, reference, enclosed=True)
            named = labels.head(other.text)
            if elsewhere:
                if is_target(named, reference) or (named is None and label and label.name in names.spell(other.text)):
                    return other
            elif label and named and same_quantity(named, label) and text not in passage.alternatives:
                answer.neighbours += (other.text,)
    if len(passage.alternatives) > limits.ALTERNATIVES:
        raise Unreadable(f"it lists more than {limits.ALTERNATIVES} answers")
    for text in passage.alternatives:
        other = _formula_in(text, reference, enclosed=True)
        if same_quantity(labels.head(other.text), label):
            answer.rivals += (other.text, *other.rivals)
    return answer


def _alone(text: str) -> str | None:
    """The text's formula, if the text is one simple formula.

    This is a short cut past the scanner. None means only that the text needs the full search.
    """
    body = bare = _undelimited(text)
    if "\\" in body:
        for command in _HARMLESS_COMMANDS:
            bare = bare.replace(command, command[-1])
    if (
        not _FORMULA_CHARACTERS.fullmatch(bare)
        or (bare[:2] == "- " and "=" in bare)
        or bare.count("{") != bare.count("}")
    ):
        return None
    shape = bare.encode().translate(_SHAPES)
    words = (
        b"aa" in shape or b"Aa " in shape or b". " in shape or b".." in shape or "OR" in bare or bare in ("N/A", "n/a")
    )
    proviso = " (" in bare and (bare.rfind("=") > bare.find(" (") or (shape.endswith((b"A)", b"a)")) and "." in bare))
    return None if words or proviso else body


def _replacement(afterwards: list[Statement], reference: Reference) -> FinalAnswer | None:
    """The new answer that the statements after a tagged or boxed answer put in its place, or None if they put none.

    A new answer must follow words of correction, or words such as "final answer".
    """
    for at, statement in enumerate(afterwards):
        if cues.CORRECTION.search(statement.gap) or cues.MARKER.search(statement.gap):
            claims = [
                later
                for later in afterwards[at:]
                if later.role == "claim"
                and not cues.OTHER_QUANTITY.search(later.sentence)
                and (later.label is None or reference.is_equation or _could_answer(later.label, reference))
            ]
            return with_rivals(_last(claims, reference), afterwards, tagged=False) if claims else None
    return None


def _could_answer(label: Label, reference: Reference) -> bool:
    """Whether a formula with that label may be what was asked for."""
    if reference.label:
        return is_target(label, reference) or label.transfer or not label.conflicts(reference.label)
    return label.transfer or label.argument is not None or "s" not in reference.names


def _choose(found: list[Statement], reference: Reference, *, tagged: bool) -> FinalAnswer:
    """Picks the final answer among statements, or raises `Unreadable` if none can be it.

    A claim comes first; then an aside; and then a formula that is only mentioned or defined. `tagged` says that the
    statements stood between answer tags.
    """
    marked = max((at for at, s in enumerate(found) if s.role != "remark" and cues.MARKER.search(s.gap)), default=0)
    for pool in (found[marked:], found):
        for role in ("claim", "aside"):
            if candidates := [s for s in pool if s.role == role]:
                chosen = _last(candidates, reference)
                if role == "aside" or not (chosen.label or cues.MARKER.search(chosen.gap)):
                    chosen = _closing(found[index(found, chosen) + 1 :]) or chosen
                return with_rivals(chosen, found, tagged=tagged)
    # With nothing better, a formula that prose merely surrounds is the answer, if it is the only one.
    left = [s for s in found if s.role in ("mention", "definition") or (s.role == "condition" and s.label)]
    solid = [s for s in left if not LONE.fullmatch(s.formula.text)] or [
        s for s in left if tagged or (not s.formula.gap and re.match(r"-?[0-9]", s.formula.text))
    ]
    if not solid:
        raise Unreadable("no formula is given as the answer")
    answer = with_rivals(solid[0], found, tagged=tagged)
    answer.neighbours += tuple(s.formula.text for s in solid[1 : limits.ALTERNATIVES] if s.role == "mention")
    return answer


def _closing(rest: list[Statement]) -> Statement | None:
    """The last of the statements `rest`, if it is a mention that ends the reply and seems to be its result; or None.

    This catches an answer that is introduced in words that `cues` does not list. It outranks unlabelled working.
    """
    if not rest or (last := rest[-1]).role != "mention" or LONE.fullmatch(last.formula.text):
        return None
    remark = any(
        cue.search(last.sentence) for cue in (cues.ASIDE, cues.OTHER_QUANTITY, cues.HYPOTHETICAL, cues.DEFINES)
    )
    return None if remark or len(last.formula.after) > 2 or labels.label(last.formula.text) else last


def _last(claims: list[Statement], reference: Reference) -> Statement:
    """The claim to take as the answer: the last one, apart from those that only add to an earlier answer.

    Those are remarks on another quantity, the gain of one stage, and definitions of the answer's symbols. If the
    reference is an equation, claims that are equations are preferred.
    """
    if reference.is_equation:
        claims = [s for s in claims if "=" in s.formula.text or "Eq(" in s.formula.text] or claims
        claims = [s for s in claims if s.formula.boxed or _mentions(s, reference)] or claims
    else:
        # A formula for one of the reference's own symbols explains the answer.
        claims = [
            s
            for s in claims
            if not s.label or s.label.per or s.label.name not in reference.names or is_target(s.label, reference)
        ] or claims
    chosen, settled = claims[0], False
    for claim in claims:
        target = is_target(claim.label, reference)
        marked = cues.MARKER.search(claim.gap)
        remark = settled and _is_remark(claim, chosen, reference)
        if settled and not marked and _is_part(claim, chosen):
            continue
        if claim is not chosen and not (target or marked) and (remark or _explains(claim, chosen)):
            continue
        chosen = claim
        stated = marked or re.search("(?i)transfer function (?:is|:)", claim.sentence)
        settled = settled or target or bool(stated and not claim.label) or (claim.formula.boxed and not claim.label)
    return chosen


def _mentions(claim: Statement, reference: Reference) -> bool:
    """Whether a claim uses one of the reference's names, or is announced as an answer or a correction."""
    spelled = names.spell(claim.formula.text[:2000])
    return bool(cues.MARKER.search(claim.gap) or cues.CORRECTION.search(claim.gap)) or any(
        name in spelled for name in reference.names
    )


def _is_part(claim: Statement, whole: Statement) -> bool:
    """Whether the words of `claim` give it as the gain of one stage or loop, and those of the earlier `whole` do not.

    False if the two have labels of the same name.
    """
    if claim.label and whole.label and claim.label.name == whole.label.name:
        return False
    since_last_clause = re.split("[,;]", claim.sentence)[-1]
    return bool(cues.PART.search(since_last_clause)) and not cues.PART.search(whole.sentence)


def _explains(claim: Statement, chosen: Statement) -> bool:
    """Whether `claim` defines a symbol of `chosen`, with only a comma or the like before it: `1/(1 + sτ), τ = RC`."""
    if claim.label is None or not CONNECTIVES.issuperset(claim.formula.gap):
        return False
    spelled = names.spell(labels.sides(chosen.formula.text)[0][-1][:2000])
    return claim.label.name in spelled and claim.label.name not in names.spell(
        chosen.formula.text.partition("=")[0][:99]
    )


def _is_remark(claim: Statement, settled: Statement, reference: Reference) -> bool:
    """Whether `claim` is about something other than the answer, which the earlier statement `settled` has given."""
    label, correcting = claim.label, cues.CORRECTION.search(claim.sentence)
    if label and not reference.is_equation:
        renamed = settled.label is not None and label.matches(settled.label) and not label.argument
        gain = label.transfer and label.argument in (None, "s") and reference.label is None
        return not (renamed or gain or (correcting and _could_answer(label, reference)))
    if correcting:
        return False
    text = claim.formula.text
    if "=" in text and _POLAR.match(text):
        return True
    foreign = text.isalpha() and not reference.names.issuperset(names.split(text[:99], reference.names))
    lone = LONE.fullmatch(text) and (foreign or not cues.CONCLUDES.search(claim.sentence))
    named = settled.label and settled.label.transfer and cues.NAMED_QUANTITY.search(claim.sentence)
    concludes = cues.CONCLUDES.search(claim.sentence) or cues.DERIVES.search(claim.sentence.replace("total", ""))
    return bool(lone or (named and not concludes) or cues.OTHER_QUANTITY.search(claim.sentence))


def definitions(reply: str, answer: str, reference: Reference) -> dict[str, str]:
    """The formulas with which a reply defines symbols, by name, as in `{"tau": "τ = RC"}`.

    `answer` is the text of the final answer. Of several definitions of one name, the first after the answer counts, or
    else the last before it.
    """
    found = statements(marks.TAG.sub("\n", marks.without_thinking(reply)), reference)
    squeezed = "".join(answer.split())
    at = max((at for at, s in enumerate(found) if "".join(s.formula.text.split()) == squeezed), default=None)
    ordered = found if at is None else found[:at] + found[:at:-1]
    return {
        s.label.name: s.formula.text
        for s in ordered
        if s.label and s.label.per is None and not s.label.particular
        if s.role == "definition"
        or (s.role in ("claim", "aside") and s.label.name not in ("s", "t", "omega"))
        or (s.role == "condition" and s.label.argument == "s")
    }
