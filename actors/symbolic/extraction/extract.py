"""Finds the final answer in a whole reply. It looks at the reference's names and label, never at its value."""

import contextlib
import re
import string

from actors.symbolic.equivalence.reference import Reference
from actors.symbolic.extraction import cues
from actors.symbolic.extraction.alternatives import (
    FinalAnswer,
    index,
    objections,
    same_quantity,
    with_rivals,
    withdraws,
)
from actors.symbolic.extraction.remarks import set_aside
from actors.symbolic.extraction.statements import CONNECTIVES, LONE, Statement, is_target, statements
from actors.symbolic.parsing import labels, limits, names
from actors.symbolic.parsing.labels import Label
from actors.symbolic.parsing.limits import Unreadable

_THINKING = re.compile(r"<(/?)(?:think|thinking|reasoning|scratchpad)>", re.IGNORECASE)
_TAG = re.compile(
    r"(?:<|&lt;|\[(?=/?(?-i:ANSWER)\]))(/|\|(?=end))?\s?(?:(?:final[_ ]?)?answer|\|?(?:begin|end)_of_box\|)\s?"
    r"(?:(?:\w{1,20}=\"[^\"<>]{0,40}\")?>|&gt;|\]|\Z)",
    re.IGNORECASE,
)
_POLAR = re.compile(r"[|∠]|\\(?:angle|arg|lvert|left\|)")
_SHAPES = bytes.maketrans(string.ascii_letters.encode(), b"a" * 26 + b"A" * 26)
_HARMLESS_COMMANDS = ("\\frac{", "\\left(", "\\right)")
_FORMULA_CHARACTERS = re.compile(r"[-+(A-Za-z0-9{−][-+*/^()=A-Za-z0-9_{}. ·−₀-₉²³]*+")


def visible(reply: str) -> str:
    """The reply without its thinking: usually what follows the last closing tag, such as `</think>`.

    If nothing follows, it is what came before the thinking. Thinking that is never closed is dropped too, unless it
    holds an answer tag.
    """
    if "<" not in reply or not (marks := list(_THINKING.finditer(reply))):
        return reply
    last = marks[-1]
    if not last[1]:
        # Thinking that never closes was cut off, unless an answer tag follows.
        tag = _TAG.search(reply, last.end())
        return reply[last.end() :] if tag else reply[: last.start()] if len(marks) == 1 else ""
    rest = reply[last.end() :]
    return rest if rest.strip() or marks[0][1] else reply[: marks[0].start()]


def final_answer(reply: str, reference: Reference) -> FinalAnswer:
    """Finds the final answer in a reply, with any alternatives offered beside it.

    Raises `Unreadable` if the reply gives none, withdraws it, puts part of it in words, or passes one of the `limits`.
    """
    if len(reply) > limits.REPLY_LENGTH:
        raise Unreadable(f"the reply is longer than {limits.REPLY_LENGTH:,} characters")
    text = visible(reply).strip()
    if ("<" in text or "&lt;" in text or "ANSWER]" in text) and _TAG.search(text):
        return _tagged(text, reference)
    return _untagged(text, reference, tagged=False)


def _untagged(text: str, reference: Reference, *, tagged: bool) -> FinalAnswer:
    """The final answer in a text that holds no answer tags. Raises `Unreadable` if there is none.

    `tagged` says that the text is what stood between such tags.
    """
    if not text:
        raise Unreadable("the answer is empty")
    if alone := _alone(text):
        return FinalAnswer(alone)
    if cues.UNFINISHED.search(text[-60:]) and "\\boxed" not in text:
        raise Unreadable("the reply stops before its answer")
    return _choose(set_aside(statements(text, reference), reference), reference, tagged=tagged)


def _alone(text: str) -> str | None:
    """The text's formula, if the text is one simple formula or ends in its only box with nothing to qualify it.

    This is a short cut past the scanner. None means only that the text needs the full search.
    """
    end = len(text.rstrip("$. \n"))
    if text.endswith("\\]"):
        end = len(text[:-2].rstrip())
    start = text.find("\\boxed{")
    if start >= 0:
        lead = text[max(0, start - 80) : start].rstrip().removesuffix("\\[").rstrip("$ \n")
        if text[end - 1 : end] != "}" or (start and lead and not lead.endswith((" is", ":"))) or cues.OR.search(lead):
            return None
        body = text[start + 7 : end - 1]
    else:
        body = text[:end].removeprefix("\\[").lstrip("$")
    body = bare = body.strip()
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


def _tagged(text: str, reference: Reference) -> FinalAnswer:
    """The final answer of a reply with answer tags: that in its last block, unless later text replaces it.

    An earlier block that is offered as an alternative becomes a rival, or becomes the answer if only it names what was
    asked for. Raises `Unreadable` if there is no answer, or if it is withdrawn.
    """
    blocks: list[tuple[int, int, int]] = []
    tags = list(_TAG.finditer(text))
    for tag, following in zip(tags, [*tags[1:], None], strict=True):
        if not tag[1] and not re.match(r"`? ?(?:tags?|block|and\b|\.\.\.)", text[tag.end() : tag.end() + 8]):
            end = following.start() if following else len(text)
            blocks.append((tag.start(), tag.end(), end))
    if len(blocks) > 1 and blocks[-2][2] == blocks[-1][0] and not text[blocks[-1][1] :].strip():
        # The closing tag lacks its slash.
        blocks.pop()
    if not blocks:
        return _untagged(_TAG.sub(" ", text).strip(), reference, tagged=False)
    opened, start, end = blocks[-1]
    tail = _TAG.sub(" ", text[end:])
    afterwards = statements(tail, reference) if tail.strip() else []
    if afterwards:
        with contextlib.suppress(Unreadable):
            set_aside(afterwards, reference, _untagged(text[start:end].strip(), reference, tagged=True).text)
    if replacement := _replacement(afterwards, reference):
        return replacement
    if withdraws(tail):
        raise Unreadable("the answer is withdrawn and nothing replaces it")
    answer = _untagged(text[start:end].strip(), reference, tagged=True)
    if afterwards and cues.OR.search(afterwards[0].gap) and afterwards[0].role in ("claim", "mention"):
        answer.rivals += (afterwards[0].formula.text,)
    answer.neighbours += objections(afterwards, reference)
    for earlier, start, end in reversed(blocks[-limits.ALTERNATIVES : -1]):
        between = _TAG.sub(" ", text[end:opened])
        offered = cues.OR.search(between[-200:]) or cues.IF.search(between[-200:]) or len(between.split()) < 2
        if cues.CORRECTION.search(between) or not offered or not text[start:end].strip():
            break
        other = _untagged(text[start:end].strip(), reference, tagged=True)
        if same_quantity(labels.head(other.text), labels.head(answer.text)):
            answer.rivals += (other.text, *other.rivals)
        elif is_target(labels.head(other.text), reference) and not is_target(labels.head(answer.text), reference):
            answer = other
        opened = earlier
    return answer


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

    A boxed statement comes first, unless later text corrects it; then a claim; then an aside; and then a formula that
    is only mentioned or defined. `tagged` says that the statements stood between answer tags.
    """
    boxed = [s for s in found if s.formula.boxed and s.role in ("claim", "aside")]
    if boxed:
        chosen = _last([s for s in boxed if s.role == "claim"] or boxed, reference)
        rest = found[index(found, boxed[-1]) + 1 :]
        if replacement := _replacement(rest, reference):
            return replacement
        answer = with_rivals(chosen, found, tagged=tagged)
        answer.neighbours += objections(rest, reference)
        return answer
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
    found = statements(_TAG.sub("\n", visible(reply)), reference)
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
